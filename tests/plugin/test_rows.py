"""What trace.mjs makes of rows, and the rows that harnesses' records give, in the variations that real/ leaves out."""

import json
from pathlib import Path

import pytest

from xmsg import harnesses

pytestmark = pytest.mark.needs("node")

FOLDER = Path(harnesses.__file__).parent
MAIL, OTHER_MAIL = {"kind": "mail", "id": "m-1"}, {"kind": "mail", "id": "m-2"}
TYPED, END = {"kind": "typed"}, {"kind": "end"}
HELPER = {"kind": "task", "id": "a", "text": "a subagent"}
SHELL = {"kind": "task", "id": "a", "text": "a background shell", "isEndless": True}
WOKEN, DONE = {"kind": "woken", "id": "a"}, {"kind": "done", "id": "a"}
INTERRUPTED = {"outcome": "interrupted"}
REST = "\n\n[Cut here by xmsg, at 1,000,000 characters. The rest is in the receiver's own transcript.]"


def said(text, **fields):
    return {"kind": "answer", "text": text, **fields}


def ended(**fields):
    return {"state": "ended", **fields}


@pytest.fixture
def trace(world):
    """What is said of m-1, without its text and the fields that are empty. `rows` is JavaScript that reads `record`."""

    def run(record, module="plugin/trace.mjs", rows="record"):
        (world.work / "record.json").write_text(json.dumps(record))
        (world.work / "run.mjs").write_text(f"""
            import {{ readFileSync }} from 'node:fs'
            import {{ traceRows }} from '{FOLDER}/plugin/trace.mjs'
            import * as harness from '{FOLDER}/{module}'
            const record = JSON.parse(readFileSync('record.json'))
            console.log(JSON.stringify(traceRows({rows}, {{ message_id: 'm-1', via: 'turn' }}, false)))
        """)
        found = json.loads(world.run("node", "run.mjs"))
        return {name: value for name, value in found.items() if value and name != "text"}

    return run


WAITING = [HELPER, said("On it."), END]
RUNNING = [SHELL, said("Running."), END]
LEFT_RUNNING = ended(answer="Running.", running="a background shell")
CASES = {
    "across the output limit": ([said("hal", isCut=True), said("ves"), END], ended(answer="halves")),
    "past a hook": ([said("Review."), {"kind": "result"}, said("Done."), END], ended(answer="Review.\n\nDone.")),
    "left unfinished": ([said("hal", isCut=True), END], ended(answer="hal", unfinished=True)),
    "no words before the limit": (
        [said("", isCut=True), END],
        ended(failure={"outcome": "error", "detail": "the output limit"}),
    ),
    "too long for a frame": ([said("a" * 1_000_001), END], ended(answer="a" * 1_000_000 + REST)),
    "a subagent runs": (WAITING, {"state": "seen", "awaited": "a subagent"}),
    "its news is on the way": ([*WAITING, DONE], {"state": "seen", "awaited": "a subagent"}),
    "it reports and goes on": ([*WAITING, WOKEN, said("Half way."), END], {"state": "seen", "awaited": "a subagent"}),
    "it ends": ([*WAITING, WOKEN, DONE, said("Result."), END], ended(answer="Result.")),
    "it ends within the turn": ([HELPER, said("On it."), WOKEN, DONE, said("Result."), END], ended(answer="Result.")),
    "other mail in between": (
        [*WAITING, OTHER_MAIL, said("Other."), END, WOKEN, DONE, said("Result."), END],
        ended(answer="Result."),
    ),
    "its news enters another's turn": ([*WAITING, OTHER_MAIL, WOKEN, DONE, said("Other."), END], ended(joined=True)),
    "the person types in between": ([*WAITING, TYPED, END, WOKEN, DONE, said("Private."), END], ended(typed=True)),
    "it is cancelled": ([*WAITING, DONE | {"isCancelled": True}], ended(failure=INTERRUPTED)),
    "the harness exits": ([*WAITING, END | {"failure": {"outcome": "exited"}}], ended(failure={"outcome": "exited"})),
    "a shell runs": (RUNNING, LEFT_RUNNING | {"expects_more": True}),
    "it wakes a turn": ([*RUNNING, DONE, WOKEN, DONE, said("Two fail."), END], LEFT_RUNNING | {"later": ["Two fail."]}),
    "after the person has typed": ([*RUNNING, TYPED, END, WOKEN, DONE, said("Private."), END], LEFT_RUNNING),
    "the person types in that turn": ([*RUNNING, WOKEN, DONE, TYPED, said("Private."), END], LEFT_RUNNING),
    "another's shell wakes a turn": (
        [*RUNNING, WOKEN | {"id": "b"}, said("Private."), END],
        LEFT_RUNNING | {"expects_more": True},
    ),
    "a shell that the model waited for": ([SHELL, DONE, said("All pass."), END], ended(answer="All pass.")),
}


@pytest.mark.parametrize("case", CASES)
def test_a_messages_work_is_followed_to_its_end(trace, case):
    rows, expected = CASES[case]
    assert trace([MAIL, *rows]) == expected


def event(kind, **data):
    return {"type": kind, "data": data}


def message(content, **data):
    return event("assistant.message", content=content, **data)


RATE_LIMIT = event("session.error", errorType="rate_limit", eligibleForAutoSwitch=True)
STEP = event("assistant.turn_start"), event("assistant.turn_end")
PART = event("session.info", message='xmsg keeps this part of an answer: {"step": "s", "text": "First, "}')
COPILOT_CASES = {
    "chunks": ([message("One."), message("Two.")], ended(answer="One.\n\nTwo.")),
    "chunks that call a tool": (
        [
            message("Let me look."),
            message("", toolRequests=[{"name": "view"}]),
            message("It is running."),
            STEP[0],
            message("Fine."),
        ],
        ended(answer="Fine."),
    ),
    "another model after a rate limit": ([RATE_LIMIT, message("Fine.")], ended(answer="Fine.")),
    "no other model": ([RATE_LIMIT], ended(failure={"outcome": "limit", "detail": "rate_limit"})),
    "a completion that is turned down": (
        [
            event("session.task_complete", summary="Too soon.", success=False, outcome="continue"),
            event("session.task_complete", summary="Done.", success=True),
        ],
        ended(answer="Done."),
    ),
    "a part whose entry comes after the rest": (
        [STEP[0] | {"id": "s"}, STEP[1], STEP[0], message("the rest."), STEP[1], PART],
        ended(answer="First, the rest."),
    ),
    "a part that went by while no extension ran": (
        [*STEP, STEP[0], message("the rest."), STEP[1]],
        ended(answer="[Copilot's record may lack an earlier part of this answer.]\n\nthe rest."),
    ),
}


@pytest.mark.parametrize("case", COPILOT_CASES)
def test_copilots_record(trace, case):
    events, expected = COPILOT_CASES[case]
    mail = event("user.message", source="agent-xmsg-m-1", content="Review.")
    assert trace([mail, *events], "copilot/record.mjs", "new harness.Record(record).rows(false)") == expected


def pi_says(entry_id, stop_reason, text, *blocks):
    content = [{"type": "text", "text": text}, *blocks]
    said = {"role": "assistant", "stopReason": stop_reason, "content": content}
    return {"id": entry_id, "type": "message", "message": said}


DISCARD = {"type": "context_edit", "targetId": "1", "replacement": None}
SETTLED = {"type": "custom", "customType": "xmsg-settled", "data": {"aborted": False}}
PI_CASES = {
    "a tool call with the reason `stop`": (
        [pi_says("1", "stop", "Let me look.", {"type": "toolCall"}), pi_says("2", "stop", "Fine.")],
        ended(answer="Fine."),
    ),
    "a new try after compacting": (
        [pi_says("1", "length", "Fi"), DISCARD, {"type": "compaction"}, pi_says("2", "stop", "Fine.")],
        ended(answer="Fine."),
    ),
    "no new try": ([pi_says("1", "length", "Fi"), DISCARD], ended(answer="Fi", unfinished=True)),
    "a new try after an error": ([pi_says("1", "error", "Fi"), pi_says("2", "stop", "Fine.")], ended(answer="Fine.")),
    "a later run that an extension begins": (
        [pi_says("1", "stop", "Fine."), SETTLED, pi_says("2", "stop", "Private.")],
        ended(answer="Fine."),
    ),
}


@pytest.mark.parametrize("case", PI_CASES)
def test_pis_record(trace, case):
    entries, expected = PI_CASES[case]
    mail = {"type": "custom_message", "customType": "xmsg", "details": {"id": "m-1"}, "content": "Review."}
    assert trace([mail, *entries], "pi/record.mjs", "harness.rowsOf(record, false)") == expected
