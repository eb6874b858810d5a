"""Once, whatever happens to the real Claude Code's transcript, and whichever conversation its process moves to."""

import os
import re
import shutil

import pytest

from tests.real.claude.observing import mail, outcome, settle
from tests.rig import claude
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only, refused
from tests.rig.world import PATIENCE, merge_json

pytestmark = pytest.mark.real


def test_a_transcript_that_is_copied_replaced_or_never_written(node, world):
    def answer(text):
        asked = node.call("send", to=session.id, text=(script := world.script(say(text))), wait=PATIENCE)
        assert len(session.requests(f"{script}\n")) == 1
        return only(asked["replies"])["text"]

    (project := world.root / "old").mkdir()
    session = claude.start(world, cwd=project)
    node.wait_status(session.id)
    assert answer("first") == "first"
    session.stop()

    project = project.rename(world.root / "new")
    old = only(list(session.home.glob(f"projects/*/{session.id}.jsonl"))).parent
    new = shutil.copytree(old, old.with_name(re.sub(r"\W|_", "-", str(project))))
    session = claude.start(world, "--resume", session.id, cwd=project)
    node.wait_status(session.id)
    assert answer("renamed") == "renamed"

    file, draft = new / f"{session.id}.jsonl", world.root / "draft"
    synced = node.send(session.id, world.script(gate := Gate(say("synced"))))
    node.wait_state(synced)
    shutil.copy(file, draft).replace(file)
    gate.open()
    assert outcome(node, synced)[0] == "answered"

    draft.symlink_to(os.devnull)
    draft.replace(file)
    unrecorded = [node.send(session.id, f"unrecorded {number}.") for number in range(2)]
    assert [outcome(node, message)[0] for message in unrecorded] == ["unknown"] * 2
    assert [(shown["state"], shown["confirmed"]) for shown in map(node.show, unrecorded)] == [("delivered", False)] * 2
    assert [len(session.requests(f"unrecorded {number}.")) for number in range(2)] == [1, 1]


@pytest.mark.parametrize("goes_back", [True, False])
def test_a_held_message_outlives_clear(node, world, goes_back):
    merge_json(settings := world.home / ".claude/settings.json", {"crossSessionInbound": "hold"})
    session = claude.start(world)
    session.type("hello")
    session.saw("hello")
    node.wait_status(first := session.id, "idle")
    held = message_id(node.call("send", to=first, text=world.script(say("once")) + " held", wait=PATIENCE))

    session.type("/clear")
    node.wait_status(first, "parked")
    node.restart()  # which forgets the receipt
    with refused("conflict"):
        node.call("cancel", message_id=held)
    if goes_back:
        session.type(f"/resume {first}")
        node.wait_status(first, "idle")
    assert node.show(held)["state"] == "held"

    merge_json(settings, {"crossSessionInbound": "accept"})
    if not goes_back:
        session.wait(lambda: "meant for another conversation" in session.screen())
        node.wait_state(held, "queued")
        assert world.model.requests(held) == []
        session.type(f"/resume {first}")
    assert outcome(node, held)[0] == "answered"
    assert session.id == first
    settle(node, session)
    assert len(world.model.requests(held)) == len(mail(session, held)) == 1


@pytest.mark.settings(max_text_bytes=1_048_576)
def test_the_size_limit_is_on_the_escaped_line(node, world):
    session, line = claude.start(world), '{"a":"b"}\n'
    node.wait_status(session.id)
    with refused("too_large"):
        node.send(session.id, line * 75_000)
    largest = line * 66_000 + "é" * 7000  # 997,000 characters once escaped
    assert node.wait_state(node.send(session.id, largest, fyi=True))["confirmed"]
    assert largest in only(mail(session))
