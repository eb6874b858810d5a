"""The hook that adds notes to a prompt."""

import json

import pytest

from tests.rig import claude
from tests.rig.model import say

pytestmark = pytest.mark.real


def test_only_a_waiting_note_runs_xmsg_and_only_the_person_s_setting_keeps_it_out(node, world, bypass):
    calls, file = world.work / "calls", world.home / ".claude/settings.json"
    settings = json.loads(file.read_text())
    (hook,) = settings["hooks"]["UserPromptSubmit"][0]["hooks"]
    hook["command"] = hook["command"].replace("then\n", f"then\ntee -a {calls} |")
    file.write_text(json.dumps(settings))
    calls.touch()
    session = claude.start(world, **bypass)
    node.wait_status(session.id, "idle")

    def prompt():
        """What the model is given with it, and whether xmsg was run for it."""
        session.type(script := world.script(say("ok")))
        given = session.saw(script).new_text
        node.wait_status(session.id, "idle")
        return given, script in calls.read_text()

    assert prompt()[1] is False
    note = node.send(session.id, "main has moved", quiet=True)
    given, has_run = prompt()
    assert ("main has moved" in given, has_run) == (True, True)
    assert node.wait_state(note)["confirmed"]
    assert prompt()[1] is False

    file.write_text(json.dumps(json.loads(file.read_text()) | {"crossSessionInbound": "hold"}))
    unwanted = node.send(session.id, "not wanted", quiet=True)
    assert "crossSessionInbound" in node.wait_state(unwanted, "failed")["reason"]
    assert "not wanted" not in prompt()[0]
