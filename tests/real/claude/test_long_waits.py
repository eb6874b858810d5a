"""A wait that outlasts the moment at which the real Claude Code moves a call to the background."""

import json
import re

import pytest

from tests.real.claude.observing import mail
from tests.rig import standin_claude
from tests.rig.model import Gate, say
from tests.rig.node import only
from tests.rig.steps import reply, tool
from tests.rig.world import merge_json, wait

pytestmark = pytest.mark.real

CODE = 'if (a < b && c > d) return <p title="&amp;">\\u003c</p>;'


def test_in_bypass_mode_the_answer_arrives_as_written_once_and_with_no_dialog(world, node, start, bypass):
    merge_json(world.home / ".claude/settings.json", {"env": {"CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "1500"}})
    asker = start("Asker", **bypass)
    standin_claude.start(node, "Reviewer")

    def ask(words, *steps):
        """What the asker's model gets when the call has ended."""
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
        return only(re.findall(r"(?s)<task-notification>.*<result>(.*)</result>", only(asker.requests(words)).new_text))

    plain = only(json.loads(ask("a plain review", lambda _: say(f"a plain review: {CODE}")))["replies"])
    assert plain["text"] == f"a plain review: {CODE}"
    replied = only(json.loads(ask("a replied review", reply(f"a replied review: {CODE}"), say("sent")))["replies"])
    assert replied["text"] == node.show(replied["message_id"])["text"] == f"a replied review: {CODE}"

    long = "a long review: " + CODE * 1200
    preview = ask("a long review", lambda _: say(long))
    with open(only(set(re.findall(r"/\S+/tool-results/\S+\.\w+", preview)))) as file:
        assert only(json.load(file)["replies"])["text"] == long
    assert mail(asker) == []
    assert node.call("needs")["needs"] == []
