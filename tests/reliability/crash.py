"""The crash run: `kill -9` at random under load, then an audit of what senders were told against what receivers have.

Four senders (two scripts on `xmsg.Client`, two harnesses on `xmsg mcp`) write flat out to two stand-in Claude Code
sessions and one `xmsg listen`. The sessions take mail both as turns and through their `inbox` tool.
"""

import json
import random
import re
import sqlite3
import sys
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from pathlib import Path

import psutil

from tests.reliability.crash_sender import text_of
from tests.rig import standin_claude
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, read_jsonl, wait

VICTIMS = ("daemon", "relay", "sender", "receiver")
FAULTS = ("lost", "doubled", "out of order", "cut", "refused yet arrived")
SENDERS = {"script1": "client", "script2": "client", "agent1": "relay", "agent2": "relay"}
LISTENER = "listener"
SETTINGS = {"passes": 0, "sends_per_minute": 0, "max_queue": 12}  # a short queue holds senders to the receivers' pace
_LETTER = re.compile(r"<(\w+) (\d+) [^>]*>[^\n\"]*")


def run(node, kills, seed):
    """Counts of what happened. Each of FAULTS must be zero."""
    node.configure(**SETTINGS)
    crash = CrashRun(node.start(), random.Random(seed))
    victims = [VICTIMS[number % len(VICTIMS)] for number in range(kills)]
    crash.random.shuffle(victims)
    for victim in victims:
        crash.kill(victim)
    crash.finish()
    return Counter(f"kills of a {victim}" for victim in victims) + crash.audit()


class CrashRun:
    def __init__(self, node, chance):
        self.node, self.world, self.random = node, node.world, chance
        self.folder = self.world.work
        self.world.model.scripts["inbox"] = [tool("inbox")]
        self.sessions = [standin_claude.start(node, hooks=False, lag=lag) for lag in (0, 0.05)]
        self.targets = [LISTENER, *(session.id for session in self.sessions)]
        self.heard: list[Path] = []  # a file for each process that `xmsg listen` has had
        self.programs, self.sizes = {}, {}
        node.call("inbox", from_=LISTENER)
        self._revive()

    def kill(self, victim):
        """At a random moment while that process is at work."""
        name = self.random.choice(
            {"relay": ["agent1", "agent2"], "receiver": [LISTENER, 0, 1]}.get(victim, list(SENDERS))
        )
        watched = name if name in self.programs else self.random.choice(list(SENDERS))
        self.sizes[watched] = self._output(watched).stat().st_size
        wait(lambda: self._has_worked(watched), 2 * PATIENCE, f"{watched} to get on")
        time.sleep(self.random.uniform(0, 0.3))
        if victim == "daemon":
            self.node.restart()
        elif victim == "relay":
            relay = wait(lambda: self._revive() or psutil.Process(self.programs[name].pid).children())[0]
            with suppress(psutil.NoSuchProcess):
                relay.kill()
        elif name in self.programs:
            self.programs[name].kill()
            self.programs[name].wait()
        else:
            self.sessions[name].kill()
            self.sessions[name] = self.sessions[name].resume()
        self.world.model.log.clear()  # each request holds a whole conversation
        self._revive()

    def finish(self):
        """Let the senders end, and wait until no message for a receiver is open."""
        (self.folder / "stop").touch()
        wait(lambda: self._revive() or all(self.programs[name].poll() == 0 for name in SENDERS), what="the senders")
        wait(lambda: self._revive() or not self._open(), 4 * PATIENCE, lambda: f"these to arrive: {self._open()}")

    def audit(self):
        counts = Counter()
        arrivals = {session.id: self._in_transcript(session) for session in self.sessions}
        arrivals[LISTENER] = self._heard_by_listener(counts)
        times, latest = Counter(), defaultdict(int)
        for target, texts in arrivals.items():
            for text in texts:
                sender, number = _LETTER.match(text)[1], int(_LETTER.match(text)[2])
                counts["cut"] += text != text_of(sender, number)
                counts["doubled"] += times[sender, number, target] > 0
                counts["out of order"] += number < latest[sender, target]
                times[sender, number, target] += 1
                latest[sender, target] = max(number, latest[sender, target])
            counts["arrived in a mailbox" if target == LISTENER else "arrived in a session"] += len(texts)
        for sender in SENDERS:
            told = [mail.get("about") for mail in self.node.call("inbox", from_=sender)["messages"]]
            for number, send in {line["number"]: line for line in read_jsonl(self._output(sender))}.items():
                has_arrived = times[sender, number, send["to"]] > 0
                if "refused" in send:
                    counts["refused yet arrived"] += has_arrived
                elif "message_id" not in send:
                    counts["cut off by a kill"] += 1
                else:
                    counts["accepted"] += 1
                    if not has_arrived:
                        counts["failed, with a notice" if send["message_id"] in told else "lost"] += 1
                        print("missing:", send, self.node.show(send["message_id"]), file=sys.stderr)
        return counts

    def _open(self):
        sql = "SELECT id, queue, delivery, obstacle FROM messages WHERE delivery IN ('waiting', 'offered')"
        with closing(sqlite3.connect(self.node.state / "xmsg.db")) as database:
            return [row for row in database.execute(sql) if row[1] in self.targets]

    def _in_transcript(self, session):
        texts = []
        for row in session.transcript():
            if row.get("origin", {}).get("kind") == "peer":
                texts += [match[0] for match in _LETTER.finditer(row["message"]["content"])]
            for result in row.get("toolUseResult", ()):
                texts += [mail["text"] for mail in json.loads(result["text"]).get("messages", ())]
        return list(filter(_LETTER.match, texts))

    def _heard_by_listener(self, counts):
        """What a killed listener printed and had not yet acked, the next prints again, under the same id."""
        texts, earlier = [], set()
        for file in self.heard:
            mail = read_jsonl(file)
            while mail and mail[0]["message_id"] in earlier:
                counts["repeated after a listener's kill"] += bool(mail.pop(0))
            earlier.update(one["message_id"] for one in mail)
            texts += [one["text"] for one in mail]
        return list(filter(_LETTER.match, texts))

    def _output(self, name):
        return self.heard[-1] if name == LISTENER else self.folder / f"{name}.journal"

    def _has_worked(self, name):
        self._revive()
        return self._output(name).stat().st_size > self.sizes[name]

    def _revive(self):
        """Start whatever has died. A sender that was told to stop, and has, stays stopped."""
        is_over = (self.folder / "stop").exists()
        for name in (LISTENER, *SENDERS):
            program = self.programs.get(name)
            if program and (program.poll() is None or (is_over and name != LISTENER and program.poll() == 0)):
                continue
            if name == LISTENER:
                self.heard.append(self.folder / self.world.unique("heard"))
                argv = "sh", "-c", f"exec xmsg listen {name} >> {self.heard[-1]}"
            else:
                argv = sys.executable, "-m", "tests.reliability.crash_sender", name, SENDERS[name], str(self.folder)
                argv += tuple(self.targets)
            self._output(name).touch()
            self.sizes[name] = self._output(name).stat().st_size
            self.programs[name] = self.world.spawn(*argv, log=self.node.log_path, cwd=Path(__file__).parents[2])
