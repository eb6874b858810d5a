"""Following a message's work. The rows are shaped as the real runtime writes them."""

import asyncio
import json

import pytest

from xmsg.bus.ports import Trace
from xmsg.core.addresses import Address
from xmsg.core.messages import Offer, Via
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.antigravity.transcript import transcript
from xmsg.harnesses.antigravity.work import TranscriptFollower

MESSAGE = "m-8f2c41d09a7b"


def message(sender, text):
    return {
        "source": "SYSTEM",
        "type": "SYSTEM_MESSAGE",
        "content": f"[Message] timestamp=T sender={sender} content={text}",
    }


def says(text):
    return {"source": "MODEL", "type": "PLANNER_RESPONSE", "content": text}


def calls(name, **args):
    return says("Let me see.") | {"tool_calls": [{"name": name, "args": args}]}


OURS = message("xmsg", f"[xmsg · from a · {MESSAGE}]")
OTHER = message("xmsg", "[xmsg · from b · m-000000000000]")
TYPED = {"source": "USER_EXPLICIT", "type": "USER_INPUT", "content": "mine"}
HELPER = [{"type": "INVOKE_SUBAGENT", "content": '{"conversationId":  "child"}'}, says("A helper is on it.")]
IDLE = message("system", "Subagent child has gone idle.")
SHELL = {
    "type": "RUN_COMMAND",
    "status": "RUNNING",
    "content": "Tool is running as a background task with task id: t-1",
}
CUT = {"source": "SYSTEM", "type": "ERROR_MESSAGE", "content": "max tokens limit reached"}
HOOK = {"source": "SYSTEM", "type": "SYSTEM_MESSAGE", "content": "Run the linter."}
SEEN = Trace(seen=True, text=OURS["content"])


def ended(answer, **fields):
    return SEEN._replace(ended=True, answer=answer, **fields)


def write(folder, *rows):
    transcript(folder).parent.mkdir(parents=True)
    transcript(folder).write_text("".join(json.dumps(row) + "\n" for row in rows))


def follow(tmp_path, *rows):
    write(
        tmp_path / "child", calls("send_message", Recipient="main"), calls("send_message", Recipient="main"), says("")
    )
    write(tmp_path / "main", OURS, *rows)
    return TranscriptFollower(MESSAGE, Offer(Via.TURN, Address("main")), tmp_path / "main", 0)


@pytest.mark.parametrize(
    ("rows", "trace"),
    [
        ([says("a"), HOOK, calls("lint"), says("b")], ended("a\n\nb")),
        ([says("a"), TYPED, says("private")], ended("a")),
        ([calls("x"), TYPED, says("private")], ended(None, typed=True)),
        ([*HELPER, OTHER, says("other")], SEEN._replace(awaited="a subagent")),
        ([*HELPER, OTHER, says("other"), IDLE, says("a")], ended("a")),
        ([*HELPER, OTHER, IDLE, says("other")], ended(None, joined=True)),
        ([*HELPER, TYPED, says("private"), IDLE, says("private")], ended(None, typed=True)),
        ([*HELPER, message("child", "half"), says("noted")], SEEN._replace(awaited="a subagent")),
        ([*HELPER, message("child", "half"), says("noted"), message("child", "all"), says("a")], ended("a")),
        ([HELPER[0], calls("manage_subagents", Action="kill", ConversationIds=["child"]), says("a")], ended("a")),
        ([SHELL, calls("manage_task", Action="kill", TaskId="t-1"), says("a")], ended("a")),
        ([SHELL, says("a"), OTHER, says("other")], ended("a", running="a background shell", expects_more=True)),
        ([SHELL, says("a"), TYPED, says("b"), message("t-1", ""), says("c")], ended("a", running="a background shell")),
    ],
)
def test_what_the_transcript_says_of_a_message(tmp_path, rows, trace):
    assert asyncio.run(follow(tmp_path, *rows).read()) == trace


@pytest.mark.parametrize(
    ("before", "has_joined"),
    [([TYPED], True), ([TYPED, calls("x")], True), ([IDLE, calls("x")], True), ([TYPED, calls("x"), says("b")], False)],
)
def test_a_turn_that_began_just_as_the_message_was_sent_is_not_its_own(tmp_path, before, has_joined):
    write(tmp_path, *before, OURS, says("a"))
    follower = TranscriptFollower(MESSAGE, Offer(Via.TURN, Address("main")), tmp_path, 0)
    assert asyncio.run(follower.read()) == ended("a", joined=has_joined)


def test_a_response_is_no_answer_while_the_turn_runs(tmp_path):
    assert asyncio.run(follow(tmp_path, says("half")).read(is_done=False)) == SEEN


def test_an_answer_that_never_gets_past_the_output_limit_is_unfinished(tmp_path):
    follower = follow(tmp_path, says("a"), CUT, says("b"), CUT)
    asyncio.run(follower.read())
    assert follower.cut_short(Failure(Outcome.ERROR)) == ended("ab", is_unfinished=True)
