"""A wait that outlasts the moment at which the real Claude Code moves a call to the background."""

import pytest

from tests.real.claude.observing import mail
from tests.rig import standin_claude
from tests.rig.model import Gate, say
from tests.rig.node import only
from tests.rig.steps import reply, tool
from tests.rig.world import merge_json, wait

pytestmark = pytest.mark.real


def test_the_answer_arrives_once_and_with_no_dialog(world, node, start):
    """Mail from outside needs the person's approval here, as in bypass mode, which Claude Code denies to root."""
    merge_json(world.home / ".claude/settings.json", {"crossSessionInbound": "hold"})
    asker = start("Asker", env={"CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "1500"})
    standin_claude.start(node, "Reviewer")

    def ask(words, *steps):
        answering, moved = Gate(), Gate(say("I will wait."))
        question = world.script(lambda request: answering(request) and steps[0](request), *steps[1:])
        asker.type(world.script(tool("send", to="reviewer", text=question, wait=3000), moved))
        asker.wait(moved.reached.is_set, what="the call to be moved")
        moved.open()
        node.wait_status(asker.id, "idle")
        answering.open()
        asker.saw(words)
        wait(lambda: not node.recipients()[node.address(asker.id)]["queued"], what="the proof of its arrival")
        node.wait_status(asker.id, "idle")
        assert "<task-notification>" in only(asker.requests(words)).new_text

    ask("a plain review", lambda _: say("a plain review"))
    ask("a replied review", reply("a replied review"), say("sent"))
    ask("a long review", lambda _: say("a long review " + "word " * 12_000))  # shown as a preview and a file
    assert mail(asker) == []
    assert node.call("needs")["needs"] == []
