"""Reading Codex's rollouts. The rows are shaped as Codex 0.177 writes them."""

import asyncio
import json
import os
import time
from datetime import UTC, date, datetime, timedelta

import pytest

from xmsg.bus.ports import Trace, Unreachable
from xmsg.core.addresses import Address
from xmsg.core.messages import Offer, Process, Via
from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.codex.follower import Mark, RolloutFollower
from xmsg.harnesses.codex.home import Holder, Home, Mode
from xmsg.harnesses.codex.rollout import UNKNOWN_FORMAT, Event, Header, RolloutTail, interpret, read_header
from xmsg.harnesses.codex.thread import Thread

THREAD = "0199c2f1-0000-7000-8000-000000000001"  # begun on 2025-10-08
MESSAGE = "m-8f2c41d09a7b"


def event(kind, **fields):
    return {"timestamp": "2025-10-08T12:00:00.000Z", "type": "event_msg", "payload": {"type": kind, **fields}}


def started(trigger="queue"):
    return event("task_started", turn_attribution={"turn_trigger": trigger})


def prompt(text, client):
    item = {"type": "UserMessage", "client_id": client, "content": [{"type": "text", "text": text}]}
    return event("item_completed", item=item)


def complete(answer, **fields):
    return event("task_complete", last_agent_message=answer, **fields)


def result(text):
    return {"type": "response_item", "payload": {"type": "function_call_output", "output": text}}


def meta(**fields):
    return {"type": "session_meta", "payload": {"id": THREAD, "session_id": THREAD, "cwd": "/a", **fields}}


OURS = prompt("the text", f"xmsg:{MESSAGE}")
ESC = event("turn_aborted", reason="interrupted")
LIMIT = "usage_limit_exceeded"
MALFORMED = [
    b"",
    b"not json",
    b"\xff\xfe\x00",
    b"[" * 100_000,
    b'"text"',
    {},
    {"type": "event_msg"},
    {"type": ["event_msg"], "payload": {"type": {}}},
    {"type": "event_msg", "payload": ["task_started"]},
    event("item_completed", item=None),
    event("item_completed", item={"type": "McpToolCall", "result": 5}),
    event("thread_settings_applied", thread_settings={"cwd": 5}),
    result({"content": [None]}),
]


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def write(home, *rows, revision="", day=None):
    file = home.day_folder(day or date.today()) / f"rollout-2025-10-08T12-00-00-{THREAD}{revision}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as record:
        record.writelines((row if isinstance(row, bytes) else json.dumps(row).encode()) + b"\n" for row in rows)
    return file


def follow(home, file=None, via=Via.TURN, loaded=None, **fields):
    mark = Mark(thread=THREAD, file=file, offset=file.stat().st_size if file else 0, day=date.today(), **fields)
    return RolloutFollower(home, MESSAGE, Offer(via, Address(THREAD), mark=mark.model_dump(mode="json")), loaded or {})


def read(follower):
    return asyncio.run(follower.read())


def ended(answer, *failure, **fields):
    return Trace(
        True, text="the text", ended=True, answer=answer, failure=Failure(*failure) if failure else None, **fields
    )


def failed(info):
    return complete(None, error={"message": "private words", "codex_error_info": info})


def limits(*used):
    windows = {
        name: {"used_percent": one, "resets_at": at}
        for name, one, at in zip(("primary", "secondary"), used, (100, 900), strict=True)
    }
    return event("token_count", rate_limits={"limit_id": "codex", "credits": None, **windows})


@pytest.mark.parametrize(
    ("rows", "trace"),
    [
        ([], Trace()),
        ([started(), OURS], Trace(seen=True, text="the text")),
        ([started(), OURS, complete("yes"), started("user"), prompt("hi", "a"), complete("no")], ended("yes")),
        ([started("user"), prompt("hi", "a"), complete("no"), started(), OURS, complete("yes")], ended("yes")),
        ([started(), *MALFORMED, OURS, *MALFORMED, complete("yes")], ended("yes")),
        (
            [started(), event("user_message", message="the text", client_id=f"xmsg:{MESSAGE}"), ESC],
            ended(None, Outcome.INTERRUPTED),
        ),
        ([started(), OURS, prompt("and my own question", "a"), complete("private")], ended(None, typed=True)),
        ([started(), OURS, prompt("urgent mail", "xmsg:m-0"), complete("yes")], ended("yes")),
        ([started(), OURS, complete("half", error={"message": "failed"})], ended(None, Outcome.ERROR)),
        ([started(), OURS, failed("server_overloaded")], ended(None, Outcome.ERROR, "server_overloaded")),
        ([started(), OURS, failed({"a": {"http_status_code": 401}})], ended(None, Outcome.ERROR, "a, HTTP 401")),
        ([started(), OURS, failed({"a": {"http_status_code": 429}})], ended(None, Outcome.LIMIT, "a, HTTP 429")),
        ([started(), OURS, limits(100.0, 5.0), failed(LIMIT)], ended(None, Outcome.LIMIT, LIMIT, 100)),
        ([started(), OURS, limits(100.0, 100), failed(LIMIT)], ended(None, Outcome.LIMIT, LIMIT, 900)),
        ([started(), OURS, limits(5.0, 5.0), failed(LIMIT)], ended(None, Outcome.LIMIT, LIMIT)),  # no credit
        ([started(), failed(LIMIT), started(), OURS, complete("yes")], ended("yes")),
        ([started(), OURS, complete(["no", "text"])], ended(None)),
        (
            [started(), OURS, started("user"), prompt("after a kill", "a"), complete("private")],
            ended(None, Outcome.EXITED),
        ),
        ([started("user"), prompt(f"what is xmsg:{MESSAGE}?", "a"), result(MESSAGE), complete("no")], Trace()),
    ],
)
def test_what_the_record_says_of_a_message(home, rows, trace):
    follower = follow(home, write(home, meta()))
    write(home, *rows)
    assert read(follower) == trace


def item(kind, /, **fields):
    return event("item_completed", item={"type": kind, **fields})


def words(text, phase="final_answer"):
    return item("AgentMessage", content=[{"type": "Text", "text": text}], phase=phase)


def response(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind, **fields}}


CALL, GOAL = response("function_call", name="exec_command"), response("function_call", name="create_goal")
HOOK = response("message", role="user", content=[{"text": "<hook_prompt>lint</hook_prompt>"}])
SHELL = result("Wall time: 0.3 seconds\nProcess running with session ID 7\n")
SCRIPTS_SHELL = result([{"text": '{"chunk_id":"5a","wall_time_seconds":0.3,"session_id":7}'}])
SCOUT = item("SubAgentActivity", kind="started", agent_thread_id="C")
HELPER = item("CollabAgentToolCall", tool="spawn_agent", receiver_agents=[{"thread_id": "C"}])
HELPED = response("message", role="user", content=[{"text": '<subagent_notification>\n{"agent_path":"C"}'}])
CUT = {"message": "Incomplete response returned, reason: max_output_tokens", "codex_error_info": "other"}


@pytest.mark.parametrize(
    ("rows", "trace"),
    [
        ([words("Let me look.", "commentary"), CALL, words("a"), HOOK, words("b"), complete("b")], ended("a\n\nb")),
        (
            [words("Let me look.", None), CALL, words("a", None), HOOK, CALL, words("b", None), complete("b")],
            ended("a\n\nb"),
        ),
        ([words("a", "partial_answer"), CALL, words("b"), complete("b")], ended("a\n\nb")),
        ([item("Plan", text="1. a\n"), words(""), complete(None)], ended("1. a")),
        ([words("half"), complete(None, error=CUT)], ended("half", is_unfinished=True)),
        ([complete(None, error=CUT)], ended(None, Outcome.ERROR, "other")),
        ([SHELL, complete("a")], ended("a", running="a background shell")),
        ([SCRIPTS_SHELL, SCOUT, complete("a")], ended("a", running="a subagent and a background shell")),
        ([SHELL, item("CommandExecution", process_id="7"), complete("a")], ended("a")),
        ([SCOUT, item("SubAgentActivity", kind="completed", agent_thread_id="C"), complete("a")], ended("a")),
        ([HELPER, complete("a"), HELPED], ended("a", running="a subagent")),
        ([HELPER, HELPED, complete("a")], ended("a")),
        ([HELPER, item("CollabAgentToolCall", agents_states={"C": {"completed": "x"}}), complete("a")], ended("a")),
        ([GOAL, words("on it"), complete("on it"), started("goal"), words("a"), complete("a")], ended("a")),
        ([GOAL, complete("on it"), started("goal"), ESC], ended(None, Outcome.INTERRUPTED)),
        ([GOAL, complete("a"), started("user"), prompt("hi", "a"), complete("private")], ended("a")),
        ([complete("a"), started("goal"), complete("towards the person's own goal")], ended("a")),
    ],
)
def test_the_answer_is_whole_and_names_what_runs_on(home, rows, trace):
    follower = follow(home, write(home, meta()))
    write(home, started(), OURS, *rows)
    assert read(follower) == trace


def test_a_goal_keeps_the_request_open_between_its_turns(home):
    follower = follow(home, write(home, meta()))
    not_long_ago = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    write(home, started(), OURS, GOAL, complete("on it") | {"timestamp": not_long_ago})
    assert read(follower) == Trace(seen=True, text="the text", awaited="its goal")


@pytest.mark.parametrize(
    ("rows", "joined"),
    [([], True), ([complete("no"), started()], False), ([complete("no"), started("user"), prompt("hi", "a")], True)],
)
def test_urgent_mail_joins_a_turn_or_begins_one(home, rows, joined):
    follower = follow(home, write(home, meta(), started("user")), is_in_turn=True)
    write(home, *rows, OURS, complete("yes"))
    assert read(follower) == ended("yes", joined=joined)


def test_a_rollout_that_was_replaced_after_the_mark(home):
    file = write(home, meta())
    follower = follow(home, file, inode=file.stat().st_ino)
    assert not follower.is_replaced
    (copy := home.path / "copy").write_bytes(file.read_bytes())
    copy.replace(file)
    assert follower.is_replaced


def test_a_rollout_that_does_not_exist_yet_and_a_row_half_written(home):
    follower = follow(home)
    assert read(follower) == Trace()
    file, row = write(home, meta(), started()), json.dumps(OURS).encode()
    file.write_bytes(file.read_bytes() + row[:40])
    assert read(follower) == Trace()
    write(home, row[40:], complete("yes"))
    assert read(follower) == ended("yes")


def test_it_follows_a_thread_into_its_next_rollout_and_the_archive(home):
    first = write(home, meta(), day=date(2025, 10, 8))
    marked = follow(home, first)
    second = write(home, meta(), started(), OURS, revision="_0199c2f2")
    later = follow(home, second)
    write(home, complete("yes"), revision="_0199c2f2")
    write(home, meta(), started("user"), prompt("hi", "a"), complete("no"), revision="_0199c2f3")
    assert read(marked) == ended("yes")
    assert read(later) == Trace()

    archived = follow(home, first)
    write(home, started(), OURS, complete("kept"), day=date(2025, 10, 8))
    (home.path / "archived_sessions").mkdir()
    first.rename(home.path / "archived_sessions" / first.name)
    assert read(archived) == ended("kept")


def test_mail_in_a_tool_result(home):
    follower = follow(home, write(home, meta()), Via.TOOL)
    write(home, result("timed out"))
    assert not read(follower).seen
    write(home, result([{"type": "input_text", "text": f'{{"message_id": "{MESSAGE}"}}'}]))
    assert read(follower).seen


def test_a_message_in_a_row_of_unknown_shape_is_not_taken_for_lost(home):
    thread = Thread(THREAD, home, Holder(Process(1, "1"), Mode.ALONE, "codex", "/"), 0)
    follower = follow(home, write(home, meta()), loaded={THREAD: thread})
    write(home, {"type": "prompt_v9", "payload": {"client": f"xmsg:{MESSAGE}"}})
    with pytest.raises(Unreachable, match="format"):
        read(follower)
    assert thread.info(thread.view, "").reason == UNKNOWN_FORMAT


def test_a_turn_from_the_queue_with_no_prompt(home):
    follower = follow(home, write(home, meta()))
    write(home, started(None), complete(None), started())  # the first is a shell escape
    read(follower)
    assert (follower.opening, follower.swallowed) == (True, False)
    write(home, complete(None))
    read(follower)
    assert (follower.opening, follower.swallowed) == (False, True)


def test_only_a_typed_prompt_moves_prompted_however_far_back_it_lies(home):
    def looks():
        tail.catch_up_all(home.rollouts(THREAD))
        (after_restart := RolloutTail()).catch_up_all(home.rollouts(THREAD))
        assert after_restart == tail
        return tail.turn, tail.prompted

    tail = RolloutTail()
    write(home, meta(), started("user"), prompt("hi", "first"))
    assert looks() == (Event.TURN_STARTED, "first")
    write(home, complete("ok"), started(), OURS, *[result("x" * 100_000)] * 50, ESC, *MALFORMED)
    assert looks() == (Event.TURN_INTERRUPTED, "first")
    write(home, meta(), started(), revision="_0199c2f2")
    assert looks() == (Event.TURN_STARTED, "first")
    write(home, prompt("again", "second"), complete("ok"), revision="_0199c2f2")
    assert looks() == (Event.TURN_COMPLETED, "second")


def test_malformed_rows_mean_nothing():
    rows = filter(None, map(interpret, (row for row in MALFORMED if isinstance(row, dict))))
    assert {(row.event, row.text) for row in rows} == {(Event.TOOL_RESULT, "")}


@pytest.mark.parametrize(
    ("rows", "header"),
    [
        ([], None),
        ([meta(source="cli")], Header("/a", session=THREAD)),
        ([meta(source={"subagent": {}}, session_id="P", agent_path="/root/scout")], Header("/a", True, "P", "scout")),
        ([meta(source={"subagent": {}}, session_id="P", agent_nickname="Ada")], Header("/a", True, "P", "Ada")),
        ([b"\x28\xb5\x2f\xfd"], Header(fault=UNKNOWN_FORMAT)),
        ([{"type": "session_meta", "payload": []}], Header(fault=UNKNOWN_FORMAT)),
    ],
)
def test_the_first_row(home, rows, header):
    assert read_header(write(home, *rows)) == header


def test_rollouts_are_found_whatever_codex_takes_the_date_to_be(home):
    files = [
        write(home, day=date(2025, 10, 7)),
        write(home, revision="_0199c2f2", day=date.today() + timedelta(days=1)),
        write(home, revision="_0199c2f3", day=date.today()),
    ]
    assert home.rollouts(THREAD) == files
    assert home.rollouts("ffffffff-ffff-7fff-8000-000000000001") == []


def test_the_last_name_counts(home):
    assert home.name_of(THREAD) == ""
    rows = [{"id": THREAD, "thread_name": name} for name in ("old", "new", None)]
    (home.path / "session_index.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in [*rows, [], {"id": {}}]))
    assert home.name_of(THREAD) == "new"


def test_of_the_index_of_names_only_what_is_new_is_read(home):
    def row(name):
        return json.dumps({"id": THREAD, "thread_name": name}) + "\n"

    (index := home.path / "session_index.jsonl").write_text(row("first"))
    assert home.name_of(THREAD) == "first"
    index.write_text(row("other") + row("second")[:20])  # a change that a read from the start would see
    assert home.name_of(THREAD) == "first"
    index.write_text(row("other") + row("second"))
    assert home.name_of(THREAD) == "second"
    index.write_text(row("cut"))
    assert home.name_of(THREAD) == "cut"


def test_a_folder_of_rollouts_is_listed_again_only_when_it_has_changed(home, monkeypatch):
    first, listed = write(home), []
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 60)
    monkeypatch.setattr(os, "listdir", lambda folder, listdir=os.listdir: listed.append(folder) or listdir(folder))
    assert [home.rollouts(THREAD) for _ in range(3)] == [[first]] * 3
    assert listed == [first.parent]

    before, second = first.parent.stat().st_ctime, write(home, revision="_0199c2f2")
    while first.parent.stat().st_ctime == before:
        first.parent.touch()
    assert home.rollouts(THREAD) == [first, second]
