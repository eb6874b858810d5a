"""Makes this release's fixture of stored files, once for each format. Those of a released format never change.

    tests/rig/sandbox python3 -m tests.reliability.releases.make_files

N.files.json holds, by their paths, what the release left in a home: a key, install receipts with the files that
they are about, the adapters' files, and a database with an open offer for each adapter, beside the receivers' records.
"""

import json
import re
import sqlite3
from contextlib import closing

from tests.conformance.subject import Promise
from tests.conformance.subjects.antigravity import StandInAntigravity
from tests.conformance.subjects.claude import StandInClaude
from tests.conformance.subjects.codex import RealCodex
from tests.conformance.subjects.terminal import TerminalInTmux, TerminalUnderRun
from tests.plugin.conftest import Plugin
from tests.reliability.releases.make import FOLDER, SETTINGS
from tests.rig import terminal
from tests.rig.node import Node
from tests.rig.world import World, contents, wait

ROOT = "/tmp/w--------"  # stands for the World's folder. It is as long as any, so offsets into records stay right
HARNESSES = ("antigravity", "claude", "codex", "dsh")  # that the first release could wire
THEIR_SETTINGS = {"permissions": {"allow": ["mcp__xmsg__reply"]}}  # only the receipt tells this rule from xmsg's own
SUBJECTS = {
    "claude": StandInClaude,
    "codex": RealCodex,
    "antigravity": StandInAntigravity,
    "tmux": TerminalInTmux,
    "run": TerminalUnderRun,
}
RECORDS = (".claude/projects/*/*.jsonl", ".codex/sessions/**/*.jsonl", ".gemini/*/brain/**/transcript_full.jsonl")


def texts(world, files):
    return {str(file.relative_to(world.root)): file.read_text() for file in sorted(files)}


def installed(world):
    node = Node(world)
    (world.home / ".claude").mkdir()
    (world.home / ".claude/settings.json").write_text(json.dumps(THEIR_SETTINGS))
    node.cli("install", *HARNESSES, "--reply-only")
    return texts(world, contents(world.home))


def key_and_card(world):
    node = Node(world, federation={"listen": "0.0.0.0:7777", "address": "laptop.example.org:7777"})
    return {"card": node.cli("peer", "card"), "files": texts(world, [node.state / "node.key"])}


def open_offers(world):
    """As if the daemon had died just after making each offer: too short a moment to hit with a signal."""
    node = Node(world, **SETTINGS)
    subjects = {name: kind(node) for name, kind in SUBJECTS.items()}
    for subject in subjects.values():
        subject.install()
    node.start()
    offers = {}
    for name, subject in subjects.items():
        agent = terminal.InTmux(node, "In a pane") if name == "tmux" else subject.start()
        node.wait_status(agent.id, "idle")
        answers = Promise.ANSWERS in subject.promises
        offers[name] = node.send(
            agent.id, f"only once {agent.answering('forty-two') if answers else ''}", from_="script"
        )
        node.wait_state(offers[name], "answered" if answers else "delivered")
    plugin = Plugin(node)
    plugin.attach({"id": "polly", "status": "idle", "mark": "7"})
    node.wait_status("polly", "idle")
    offers["plugin"] = node.send("polly", "hello", from_="script")
    plugin.expect("deliver")
    wait(lambda: (node.state / "antigravity.json").exists())
    node.kill()

    files = [node.state / "antigravity.json", *node.state.glob("terminal/*")]
    files += (file for pattern in RECORDS for file in world.home.glob(pattern))
    found = {path: _without_prose(text) for path, text in texts(world, files).items()}
    with closing(sqlite3.connect(node.state / "xmsg.db")) as database:
        ((version,),) = database.execute("PRAGMA user_version")
        database.execute("DELETE FROM messages WHERE purpose = 'notice'")
        database.execute("UPDATE messages SET state = 'offered', reason = '', confirmed = 0, turn = 'none'")
        if version > 1:
            database.execute("UPDATE messages SET outcome = NULL")
        sql = [*database.iterdump(), f"PRAGMA user_version = {version};"]
        sql.append("PRAGMA application_id = {};".format(*database.execute("PRAGMA application_id").fetchone()))
    return version, {"messages": offers, "database": sql, "files": found}


def _without_prose(record):
    """Blanks a harness's own instructions to its model, and keeps every row's length."""

    def blanked(string):
        is_prose = len(string[0]) > 200 and "only once" not in string[0]
        return '""'.ljust(len(string[0].encode())) if is_prose else string[0]

    return re.sub(r'"(?:[^"\\]|\\.)*"', blanked, record)


def main():
    parts = {}
    for make in (installed, key_and_card, open_offers):
        with World() as world:
            parts[make.__name__] = json.loads(json.dumps(make(world)).replace(str(world.root), ROOT))
    version, parts["open_offers"] = parts["open_offers"]
    with (FOLDER / f"{version}.files.json").open("x") as file:
        print(json.dumps(parts, indent=1), file=file)


if __name__ == "__main__":
    main()
