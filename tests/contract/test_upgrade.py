"""Today's xmsg carries on from what a release left on disk: marks, the adapters' state files and install receipts."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.conformance.subject import Promise
from tests.conformance.subjects.antigravity import StandInAntigravity
from tests.conformance.subjects.claude import StandInClaude
from tests.conformance.subjects.codex import RealCodex
from tests.conformance.subjects.terminal import TerminalInTmux, TerminalUnderRun
from tests.contract import releases
from tests.plugin.conftest import Plugin
from tests.rig.node import only
from tests.rig.world import contents, wait

SUBJECTS = StandInClaude, RealCodex, StandInAntigravity, TerminalInTmux, TerminalUnderRun


def upgrade(node):
    releases.install(node.world)
    node.start()


def reopen(node, message):
    """As if the daemon had died just after making the offer: too short a moment to hit with a signal."""
    with closing(sqlite3.connect(node.state / "xmsg.db")) as database, database:
        change = "UPDATE messages SET state = 'offered', confirmed = 0, turn = 'none' WHERE id = ?"
        assert database.execute(change, [message]).rowcount == 1


@pytest.mark.parametrize("kind", [pytest.param(one, id=one.__name__, marks=one.marks) for one in SUBJECTS])
def test_an_open_offer_is_settled_and_the_session_still_takes_mail(released_node, kind):
    """The offer needs its mark, or a terminal's ticket. Later mail needs Antigravity's token or the registration."""
    node, subject, answers = released_node, kind(released_node), Promise.ANSWERS in kind.promises
    node.configure(keep_text=True)
    subject.install()
    node.start()
    agent = subject.start()
    node.wait_status(agent.id, "idle")
    arrived = "answered" if answers else "delivered"
    message = node.send(agent.id, f"only once {agent.answering('forty-two') if answers else ''}", from_="script")
    node.wait_state(message, arrived)
    node.kill()
    reopen(node, message)

    upgrade(node)
    assert node.wait_state(message, arrived)["confirmed"] is answers
    if answers:
        assert only(node.call("replies", message_id=message, from_="script")["replies"])["text"] == "forty-two"
    node.wait_status(agent.id, "idle")
    node.send(agent.id, "after the upgrade", from_="script")
    wait(lambda: "after the upgrade" in "".join(agent.inputs()), what=lambda: f"later mail in {agent.inputs()}")
    assert "".join(agent.inputs()).count("only once") == 1


def test_a_plugin_is_asked_about_an_open_offer_from_the_mark_it_gave(released_node):
    node = released_node.start()
    plugin, polly = Plugin(node), {"id": "polly", "status": "idle"}
    plugin.attach({**polly, "mark": "7"})
    node.wait_status("polly", "idle")
    message = node.send("polly", "hello", from_="script")
    plugin.expect("deliver")
    node.kill()

    upgrade(node)
    plugin.attach({**polly, "mark": "9"})
    trace = plugin.link.read()
    asked = {"request": "trace", "session": "polly", "subagent": "", "message_id": message, "via": "turn", "mark": "7"}
    assert trace.items() >= asked.items()
    plugin.answer(trace, state="seen")
    wait(lambda: only(node.call("log")["messages"])["confirmed"], what="the offer to be confirmed")
    for connection in plugin.connections:
        connection.close()


def test_install_receipts_still_say_what_was_chosen_and_what_to_take_back(release, released_node):
    node, home = released_node, released_node.world.home
    harnesses = list(releases.recorded(release, "examples")["programs.xmsg"]["harnesses"])
    settings = home / ".claude/settings.json"
    node.cli("install", "claude", "--reply-only")
    theirs = {"permissions": {"allow": json.loads(settings.read_text())["permissions"]["allow"][:1]}}
    node.cli("uninstall", "claude")
    settings.parent.mkdir(exist_ok=True)
    settings.write_text(json.dumps(theirs))  # only the receipt tells this rule from xmsg's own
    before = set(contents(home)), set(home.iterdir())
    node.cli("install", *harnesses, "--reply-only")

    releases.install(node.world)
    node.cli("install", *harnesses)
    assert "--reply-only" in json.loads((home / ".claude.json").read_text())["mcpServers"]["xmsg"]["args"]
    node.cli("uninstall", *harnesses)
    assert json.loads(settings.read_text()) == theirs
    assert (set(contents(home)), set(home.iterdir())) == before
