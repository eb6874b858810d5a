"""Reading Gemini CLI's record. The rows are shaped as Gemini CLI 0.72 writes them."""

import asyncio
import json

import pytest

from xmsg.bus.ports import Trace
from xmsg.core.addresses import Address
from xmsg.core.messages import Offer, Via
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.gemini.hooked import AGENT

MESSAGE = "m-8f2c41d09a7b"
TEXT = f"[xmsg]\n\n/xmsg-mail\n[xmsg · from a@b · {MESSAGE}]\nReview it.\n[xmsg · the end]"


def user(text, **fields):
    return {"type": "user", "content": [{"text": text}], **fields}


def model(text, **fields):
    return {"id": text, "type": "gemini", "content": text, "model": "m", **fields}


def remark(kind, text):
    return {"type": kind, "content": text}


def calling(output="a listing"):
    result = {"type": "user", "content": [{"functionResponse": {"response": {"output": output}}}]}
    return [model("Let me look."), model("Let me look.", toolCalls=[{}]), result]


BLOCKED = remark("warning", "Agent execution blocked: lint")
HOOK = [BLOCKED, remark("info", "This request failed."), user("lint", displayContent=[{"text": TEXT}])]
CUT = remark("info", "⚠️  Response truncated due to token limits.")
RESUMED = {"$set": {"sessionId": "S"}}
COMPRESSED = [
    RESUMED,
    user("A summary"),
    remark("gemini", [{"text": "Got it."}]),
    user(TEXT),
    {"$patch": {"removeIds": ["a"]}},
]
PRIVATE = [user("my own question"), model("private")]
RUNNING = Trace(seen=True, text=TEXT)


def ended(answer, *failure, **fields):
    return RUNNING._replace(ended=True, answer=answer, failure=Failure(*failure) if failure else None, **fields)


def write(file, *rows):
    with file.open("a") as record:
        record.writelines(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("rows", "is_done", "trace"),
    [
        ([model("a")], False, RUNNING),  # a hook may yet make it go on
        ([*calling(), model("a")], True, ended("a")),
        (calling(), True, RUNNING),
        ([model("a"), *PRIVATE], False, ended("a")),
        ([model("a"), *COMPRESSED, *PRIVATE], True, ended("a")),
        ([model("a"), BLOCKED, *PRIVATE], True, ended("a")),  # it was a prompt of the person's that the hook blocked
        ([*calling(), RESUMED, *PRIVATE], True, ended(None, Outcome.INTERRUPTED)),
        ([model("a"), *HOOK, *calling(), model("b")], True, ended("a\n\nb")),
        ([CUT, model("a"), user("Please continue."), model("b")], True, ended("a\n\nb")),
        ([*calling(), *COMPRESSED, user("System: Potential loop detected."), model("a")], True, ended("a")),
        ([CUT, model("a")], True, ended("a", is_unfinished=True)),
        (
            [*calling("Command moved to background (PID: 7)."), model("a")],
            True,
            ended("a", running="a background shell"),
        ),
        ([remark("error", "[API Error: 500]"), model("a")], True, ended("a")),
        ([remark("error", "[API Error: 500]"), *PRIVATE], True, ended(None, Outcome.ERROR)),
        ([remark("error", "[API Error: RESOURCE_EXHAUSTED]")], True, ended(None, Outcome.LIMIT)),
        ([model("half"), remark("info", "Request cancelled.")], False, ended(None, Outcome.INTERRUPTED)),
        (
            [[], {"type": "user", "content": 5}, {"$patch": 1}, {"$patch": {"removeIds": [1]}}, model("a")],
            True,
            ended("a"),
        ),
    ],
)
def test_what_the_record_says_of_a_message(tmp_path, rows, is_done, trace):
    write(old := tmp_path / "session-2026-01-01T10-00-0a1b2c3d.jsonl", *PRIVATE)
    mark = AGENT.mark(tmp_path / "session-2026-01-02T10-00-0a1b2c3d.jsonl")  # as the hooks name it after a resume
    write(old, user(TEXT), *rows)
    follower = AGENT.follow(MESSAGE, Offer(Via.TURN, Address("S"), mark=mark))
    assert asyncio.run(follower.read(is_done=is_done)) == trace


BEFORE, SUBMITTED, AFTER = (f"2026-01-01T10:00:0{second}.000Z" for second in range(3))


@pytest.mark.parametrize(
    ("prompt", "rows", "prompted"),
    [("hello", [model("a")], SUBMITTED), (TEXT, [], ""), ("lint", [model("a"), *HOOK[:2]], "")],
)
def test_only_the_persons_prompt_counts_as_typed_however_late_its_hook_is_read(tmp_path, prompt, rows, prompted):
    write(record := tmp_path / "record", *(row | {"timestamp": BEFORE} for row in rows))
    write(record, user(prompt, timestamp=AFTER), model("b", timestamp=AFTER))
    payload = {"hook_event_name": "BeforeAgent", "prompt": prompt, "transcript_path": str(record)}
    assert AGENT.read_hook(payload | {"timestamp": SUBMITTED}).prompted == prompted
