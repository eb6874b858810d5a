"""The JavaScript client, through the example in docs/plugins.md."""

import json
import re
import shutil
import signal
import socket
from pathlib import Path

import psutil
import pytest

from tests.rig.node import only
from tests.rig.world import PATIENCE, alive, wait
from xmsg.harnesses import plugin

pytestmark = [pytest.mark.needs("node"), pytest.mark.settings(autostart=True)]


@pytest.fixture
def parrot(cold_node, world):
    page = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
    (world.work / "parrot.mjs").write_text(re.search(r"```js\n(.*?)```", page, re.DOTALL)[1])
    for name in ("client.mjs", "trace.mjs"):
        shutil.copy(Path(plugin.__file__).parent / name, world.work)
    process = world.spawn("node", "parrot.mjs")
    wait(cold_node.answers, what="the plugin to start the daemon")
    cold_node.wait_status("parrot", "idle")
    return process


def end_daemon(node, number):
    pid = node.call("status")["pid"]
    psutil.Process(pid).send_signal(number)
    wait(lambda: not alive(pid))


def test_it_answers_and_starts_a_daemon_again_that_died_with_mail_open(cold_node, parrot):
    node = cold_node
    asked = node.call("send", to="parrot", text="hello \u2028 there", wait=PATIENCE)
    assert re.fullmatch(r"\d+ characters", only(asked["replies"])["text"])

    parrot.send_signal(signal.SIGSTOP)
    waiting = [node.send("parrot", text) for text in ("one", "two")]
    end_daemon(node, signal.SIGKILL)
    parrot.send_signal(signal.SIGCONT)
    wait(node.answers, what="the plugin to start the daemon again")
    for message in waiting:
        node.wait_state(message, "answered")


def test_a_deliberate_end_stays_ended(cold_node, world, parrot):
    client = (world.work / "client.mjs").read_text()
    (world.work / "revive.mjs").write_text(f"""{client}
        const daemon = new Daemon(['xmsg'])
        daemon.socket = process.argv[2]
        daemon.revive()  // Node exits only after any command that this has run
    """)
    cold_node.send("user", "mail that stays open", from_="script")
    end_daemon(cold_node, signal.SIGTERM)
    world.run("node", "revive.mjs", str(cold_node.socket))
    assert not cold_node.answers()


def test_a_call_waits_across_restarts_that_are_far_apart(world):
    """The test plays the daemon, and moves the plugin's clock on by 18 s before each restart."""
    path, skipped = str(world.runtime / "mock.sock"), world.work / "skipped"
    skipped.write_text("0")
    shutil.copy(Path(plugin.__file__).parent / "client.mjs", world.work)
    (world.work / "asker.mjs").write_text("""
        import { readFileSync, writeFileSync } from 'node:fs'
        import { Client } from './client.mjs'
        const now = Date.now
        Date.now = () => now() + Number(readFileSync('skipped'))
        const command = ['sh', '-c', 'echo "$0"', process.argv[2]]
        const client = new Client({ hello: {}, sessions: () => [] }, { command })
        await client.ready
        writeFileSync('result', await client.call('xmsg_send', { wait: 300 }, 'asker').catch(String))
    """)
    keys = []
    with socket.create_server(path, family=socket.AF_UNIX) as server:
        server.settimeout(PATIENCE)
        asker = world.spawn("node", "asker.mjs", json.dumps({"socket": path}))
        while len(keys) < 3:
            with server.accept()[0] as link, link.makefile("rb") as lines:
                if (frame := json.loads(lines.readline()))["action"] != "send":
                    continue
                keys.append(frame["idempotency_key"])
                skipped.write_text(str(18_000 * len(keys)))
                if len(keys) == 3:
                    link.sendall(b'{"status": "ok", "ended": "reply"}\n')
    assert asker.wait(PATIENCE) == 0
    assert (json.loads((world.work / "result").read_text()), len(set(keys))) == ({"ended": "reply"}, 1)


def test_it_tells_only_what_changed(world):
    """The test plays the daemon, and each `deliver` brings the plugin its next sessions."""
    path = str(world.runtime / "mock.sock")
    shutil.copy(Path(plugin.__file__).parent / "client.mjs", world.work)
    (world.work / "flock.mjs").write_text("""
        import { Client } from './client.mjs'
        let sessions = []
        function deliver({ next }) {
          sessions = next
          client.announce()
        }
        const plugin = { hello: {}, sessions: () => sessions, deliver }
        const client = new Client(plugin, { command: ['sh', '-c', 'echo "$0"', process.argv[2]] })
        setInterval(() => {}, 60_000)
    """)
    with socket.create_server(path, family=socket.AF_UNIX) as server:
        server.settimeout(PATIENCE)
        world.spawn("node", "flock.mjs", json.dumps({"socket": path}))
        server.accept()[0].close()  # it asks for the tools
        link, _ = server.accept()
    link.settimeout(PATIENCE)

    def told(**statuses):
        sessions = [{"id": name, "status": status} for name, status in statuses.items()]
        link.sendall(json.dumps({"request": "deliver", "id": 1, "next": sessions}).encode() + b"\n")
        announcement, _ = next(frames), next(frames)
        return [announcement["event"], *(session["id"] for session in announcement["sessions"])]

    with link, link.makefile("rb") as lines:
        frames = map(json.loads, lines)
        assert next(frames)["action"] == "attach"
        link.sendall(b'{"status": "ok"}\n')
        assert told(kea="idle", tui="idle") == ["changed", "kea", "tui"]
        assert told(kea="idle", tui="busy") == ["changed", "tui"]
        assert told(tui="busy") == ["sessions", "tui"]
        link.sendall(b'{"status": "error"}\n')  # so the daemon may have missed a change
        assert told(tui="busy") == ["sessions", "tui"]


def test_a_question_that_nobody_answers_is_refused_after_five_minutes(world):
    """Two starts ask at once, and the test moves the plugin's clock."""
    shutil.copy(Path(plugin.__file__).parent / "client.mjs", world.work)
    (world.work / "worker.mjs").write_text("""
        import { once } from 'node:events'
        import { Client } from './client.mjs'
        const client = new Client({ hello: {}, sessions: () => [], warn() {} }, { command: ['false'] })
        await client.ready
        const timers = []
        globalThis.setTimeout = (ring, delay) => void timers.push({ ring, delay })
        let dialogs = 0
        const choose = (_choices, signal) => (dialogs++, once(signal, 'abort'))
        const refusals = [1, 2].map(() => client.getConsent('worker', choose).catch(({ message }) => message))
        setImmediate(() => timers.forEach(({ ring }) => ring()))
        console.log(JSON.stringify([await Promise.all(refusals), dialogs, timers.map(({ delay }) => delay)]))
    """)
    refusal = "Your user was asked, and did not answer. Go on without a new session."
    assert json.loads(world.run("node", "worker.mjs")) == [[refusal] * 2, 1, [300_000] * 2]
