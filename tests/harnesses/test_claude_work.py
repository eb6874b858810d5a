"""Which words of a Claude Code transcript answer a message. The rows have the shapes that 2.1.358 writes."""

import asyncio
import json
import uuid

import pytest

from xmsg.bus.ports import Trace, Unreachable
from xmsg.core.addresses import Address
from xmsg.core.messages import Offer, Via
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.claude import inbox, transcript

ID = "m-0123456789ab"


def prompt(text, **fields):
    return {"type": "user", "message": {"content": text}, **fields}


def said(text, stop_reason="end_turn"):
    message = {"id": str(uuid.uuid4()), "stop_reason": stop_reason, "content": [{"type": "text", "text": text}]}
    return {"type": "assistant", "message": message}


def used(result):
    return [said("Let me see.", "tool_use"), prompt([{"type": "tool_result", "content": ""}], toolUseResult=result)]


def notification(task, about="<status>completed</status>"):
    text = f"<task-notification>\n<task-id>{task}</task-id>\n{about}\n</task-notification>"
    return prompt(text, origin={"kind": "task-notification"})


def in_mid_turn(row):
    return {"type": "attachment", "attachment": {"prompt": row["message"]["content"], "origin": row["origin"]}}


def error(code, **fields):
    return {"type": "assistant", "message": {"model": "<synthetic>"}, "isApiErrorMessage": True, "error": code} | fields


def teammate(words):
    return prompt(f'Another Claude session sent a message:\n<teammate-message teammate_id="t" color="blue">\n{words}')


ASKED = prompt("the question", origin={"kind": "peer", "msg_id": inbox.to_uuid(ID, 1)})
OTHER_MAIL = prompt("something else", origin={"kind": "peer"})
TYPED = prompt("something private", origin={"kind": "human"})
END = {"type": "system", "subtype": "turn_duration"}
RESUME = prompt("Output token limit hit. Resume directly — no apology.", ownNote=True)
HOOK = prompt("Stop hook feedback:\ncheck the tests", hookFeedback={"event": "Stop"})
SUBAGENT = used({"isAsync": True, "status": "async_launched", "agentId": "t"})
SHELL = used({"backgroundTaskId": "s"})
MOVED = 'MCP tool "a/b" is still running after 120s. It was moved to the background as task t and keeps running'
ON_IT = [*SUBAGENT, said("A helper is on it."), END]
SEEN = Trace(seen=True, text="the question")
OVER = SEEN._replace(ended=True)


@pytest.fixture
def follow(tmp_path):
    """Adds rows to a transcript, and returns the trace."""
    (file := tmp_path / "a.jsonl").touch()
    mark, written, followers = transcript.Mark.of(file, 0, tmp_path)._asdict(), [None], {}

    def follow(*rows, via=Via.TURN):
        with file.open("a") as record:
            for row in rows:
                written.append(str(uuid.uuid4()))
                print(json.dumps({"parentUuid": written[-2], "uuid": written[-1], **row}), file=record)
        afresh = transcript.TranscriptFollower(ID, Offer(via, Address("a"), mark=mark), lambda _: None)
        trace = asyncio.run(followers.setdefault(via, afresh).read())
        assert asyncio.run(afresh.read()) == trace, "a restarted daemon would read it otherwise"
        return trace

    return follow


@pytest.mark.parametrize(
    ("begun", "awaited"),
    [
        (SUBAGENT, "a subagent"),
        (used({"success": True, "resumedAgentId": "t"}), "a subagent"),
        (used({"status": "async_launched", "taskId": "t", "taskType": "local_workflow"}), "a workflow"),
        (used([{"type": "text", "text": MOVED}]), "a tool call"),
    ],
)
def test_work_that_is_sure_to_end_keeps_a_request_open(follow, begun, awaited):
    assert follow(ASKED, *begun, said("It is under way."), END) == SEEN._replace(awaited=awaited)
    assert follow(OTHER_MAIL, said("for another sender"), END) == SEEN._replace(awaited=awaited)
    assert follow(notification("other"), said("about another task"), END) == SEEN._replace(awaited=awaited)
    assert follow(notification("t")) == SEEN._replace(awaited=awaited)
    assert follow(said("the result"), END) == OVER._replace(answer="the result")


@pytest.mark.parametrize(
    "rows",
    [
        [
            *ON_IT,
            notification("t"),
            *used({"isAsync": True, "agentId": "u"}),
            said("Now more."),
            END,
            notification("u"),
        ],
        [*SUBAGENT, in_mid_turn(notification("t"))],
        [*SHELL, *used({"task_id": "s", "task_type": "local_bash"})],
        used({"status": "completed", "agentId": "t"}),
        used({"success": True, "taskId": "1", "updatedFields": []}),
        [*SUBAGENT, said("A helper is on it."), notification("t")],
        [
            *used({"status": "teammate_spawned", "agentId": "at-1", "name": "t"}),
            *(said("On it."), teammate("halfway"), said("Good."), teammate('{"type":"idle_notification"}')),
        ],
        [said("a stream that bro", None)],
        [
            error("invalid_request", apiErrorParams={"context_full": "prompt_too_long"}),
            prompt("a summary", isCompactSummary=True, turnOrigin="peer"),
        ],
    ],
    ids=["chain", "joined", "stopped", "foreground", "to-do", "no end row", "teammate", "retry", "compaction"],
)
def test_the_answer_is_that_of_the_last_turn(follow, rows):
    assert follow(ASKED, *rows, said("the result"), END) == OVER._replace(answer="the result")


@pytest.mark.parametrize(
    ("rows", "ending"),
    [
        ([TYPED, said("private"), END, notification("t")], {"typed": True}),
        ([prompt("<bash-stdout>private</bash-stdout>", turnOrigin="human"), notification("t")], {"typed": True}),
        ([notification("t"), said("", "tool_use"), in_mid_turn(TYPED)], {"typed": True}),
        ([notification("t") | {"parentUuid": "before a rewind"}], {"typed": True}),
        ([OTHER_MAIL, said("", "tool_use"), in_mid_turn(notification("t"))], {"is_displaced": True}),
        ([notification("t"), OTHER_MAIL], {"is_displaced": True}),
        ([notification("t"), prompt("[Request interrupted by user]")], {"failure": Failure(Outcome.INTERRUPTED)}),
    ],
)
def test_no_words_cross_from_a_turn_that_is_someone_else_s(follow, rows, ending):
    assert follow(ASKED, *ON_IT, *rows, said("private"), END) == OVER._replace(**ending)


def test_an_error_in_the_woken_turn_is_the_outcome(follow):
    trace = follow(ASKED, *ON_IT, notification("t"), error("server_error"))
    assert trace == SEEN._replace(failure=Failure(Outcome.ERROR, "server_error"))


@pytest.mark.parametrize(
    ("begun", "running", "news"),
    [
        (SHELL, "a background shell", notification("s")),
        (used({"taskId": "s", "timeoutMs": 0}), "a monitor", notification("s")),
        (used({"id": "s", "nextFireAt": 1}), "a scheduled prompt", {"scheduledTaskId": "s"}),
        (used({"scheduledFor": 1}), "a scheduled prompt", {"wakeupSource": "loop_wakeup"}),
    ],
)
def test_what_may_never_end_is_named_and_its_turn_follows(follow, begun, running, news):
    first = OVER._replace(answer="Started.", running=running)
    assert follow(ASKED, *begun, said("Started."), END) == first._replace(expects_more=True)
    assert follow(OTHER_MAIL, said("for another sender"), END) == first._replace(expects_more=True)
    woken = prompt("check", turnOrigin="scheduled") | news
    assert follow(woken, said("Two fail."), END) == first._replace(later=("Two fail.",))


def test_each_event_of_a_monitor_follows_until_the_person_types(follow):
    event = notification("s", "<summary>Monitor event</summary>\n<event><status>down</status></event>")
    trace = follow(ASKED, *used({"taskId": "s", "timeoutMs": 0}), said("Watching."), END, event, said("one"), END)
    assert (trace.later, trace.expects_more) == (("one",), True)
    trace = follow(TYPED, said("private"), END, event, said("two"), END)
    assert (trace.answer, trace.later, trace.expects_more) == ("Watching.", ("one",), False)


def test_a_subagent_that_leaves_a_shell_running_may_never_end(follow):
    note = "<status>completed</status>\n<note>This agent stopped with background work of its own still running.</note>"
    trace = follow(ASKED, *ON_IT, notification("t", note), said("The server is up."), END)
    assert (trace.answer, trace.running) == ("The server is up.", "a subagent's background work")
    assert follow(notification("t"), said("It has ended."), END).later == ("It has ended.",)


@pytest.mark.parametrize(
    ("rows", "answer"),
    [
        ([said("the first ha", "max_tokens"), RESUME, said("lf, and more")], "the first half, and more"),
        ([said("a bro", None), RESUME, said("ken stream")], "a broken stream"),
        ([said("a", "max_tokens"), RESUME, said("b", "tool_use"), said("c")], "ab\n\nc"),
        ([said("the review"), HOOK, *used({}), said("Checked.")], "the review\n\nChecked."),
        ([said("the review"), HOOK, said("")], "the review"),
    ],
)
def test_an_answer_is_whole(follow, rows, answer):
    assert follow(ASKED, *rows, END) == OVER._replace(answer=answer)


def test_an_answer_that_a_hook_objects_to_is_none_yet(follow):
    assert follow(ASKED, said("the review"), HOOK) == SEEN


def test_an_answer_that_the_model_left_unfinished_says_so(follow):
    rows = said("one ", "max_tokens"), RESUME, said("tw", "max_tokens"), error("max_output_tokens")
    assert follow(ASKED, *rows) == SEEN._replace(answer="one tw", is_unfinished=True)


def test_mail_arrives_in_the_result_of_a_call_that_was_moved_to_the_background(follow):
    news = notification("t", f'<result>\n{{"message_id":"{ID}","text":"a &lt; b"}}\n</result>')
    assert not follow(*used([{"type": "text", "text": MOVED}]), said("I will wait."), END, via=Via.TOOL).seen
    with pytest.raises(Unreachable):  # so it is not taken for lost
        follow({"type": "queue-operation", "operation": "enqueue", "content": news["message"]["content"]}, via=Via.TOOL)
    assert '"text":"a < b"' in follow(news, via=Via.TOOL).text


@pytest.mark.parametrize(
    ("milliseconds", "seconds", "may_be_moved"),
    [
        (None, 100, False),
        (None, 119, True),
        ("soon", 119, True),
        ("1500", 0, True),  # it may have been moved before a busy daemon saw it
        ("2e4", 19, True),
        ("3600000", 200, False),
        ("0", 200, False),
    ],
)
def test_a_call_may_be_moved_before_its_transcript_says_so(tmp_path, milliseconds, seconds, may_be_moved):
    mark = transcript.Mark.of(tmp_path / "a.jsonl", 0, tmp_path)
    env = {"CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": milliseconds} if milliseconds else {}
    assert transcript.may_be_moved(mark, "call", seconds, env) is may_be_moved


def test_a_call_is_moved_whenever_its_transcript_says_so(tmp_path):
    mark = transcript.Mark.of(file := tmp_path / "a.jsonl", 0, tmp_path)
    row = prompt([{"type": "tool_result", "tool_use_id": "call"}], toolUseResult=[{"type": "text", "text": MOVED}])
    file.write_text(json.dumps(row) + "\n")
    assert transcript.may_be_moved(mark, "call", 1, {})
    assert not transcript.may_be_moved(mark, "another call", 1, {})
