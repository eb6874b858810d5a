"""Costs that must not grow: with sessions, with history, with transcripts."""

import json
import sqlite3
import time
import uuid
from contextlib import ExitStack, closing
from functools import partial

import psutil

from bench.speed.kit import TEXT, Row, machine, medians, ms, timed
from bench.speed.processes import hook_call
from tests.rig import standin_claude
from tests.rig.model import say
from tests.rig.world import wait

SESSIONS, IDLE_SECONDS = 100, 60


def idle():
    with machine() as node:
        node.start()
        sessions = [standin_claude.start(node) for _ in range(SESSIONS)]  # each with its own `xmsg mcp`
        node.call("send", to="all", text=TEXT, wait=60)
        assert all(session.mail() for session in sessions)
        time.sleep(10)
        daemon = psutil.Process(node.process.pid)
        before = sum(daemon.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        cpu = (sum(daemon.cpu_times()[:2]) - before) / IDLE_SECONDS
        memory = daemon.memory_info().rss / 1e6
    yield Row(f"Daemon with {SESSIONS} live sessions, memory", "resident", memory, " MB", 100)
    yield Row("The same, idle CPU", f"over {IDLE_SECONDS} s", cpu * 100, "% of a core", 0.5)


def seed(node, count):
    """Copy the record of one real, delivered message, with new ids and keys, among a thousand parties."""
    session = standin_claude.start(node.start())
    node.wait_state(node.send(session.id, TEXT, idempotency_key="key", fyi=True))
    session.settle()
    session.stop()
    node.stop()
    fresh = {
        "seq": "NULL",
        "id": "'m-' || lower(hex(randomblob(6)))",
        "idempotency_key": "hex(randomblob(12))",
        "sender": "'sender' || (n % 1000)",
        "expires_at": "expires_at - 3600 + n / 1000.0",
    }
    with closing(sqlite3.connect(node.state / "xmsg.db")) as database, database:
        columns = [fresh.get(row[1], f'"{row[1]}"') for row in database.execute("PRAGMA table_info(messages)")]
        database.execute("PRAGMA cache_size = -500000")
        database.execute(
            f"""WITH RECURSIVE numbers (n) AS (SELECT 1 WHERE ?1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
                INSERT OR IGNORE INTO messages SELECT {", ".join(columns)} FROM numbers, messages WHERE seq = 1""",
            [count],
        )


def call(connection, action, **fields):
    key = uuid.uuid4().hex
    return timed(lambda: connection.call(action, **fields, idempotency_key=key))


def history():
    sizes = (0, 100_000, 1_000_000)
    with ExitStack() as stack:
        calls = {"List": [], "Hook": [], "Send": []}  # the sends last, or `list` would show them as unread
        for size in sizes:
            node = stack.enter_context(machine())
            seed(node, size)
            session, connection = standin_claude.start(node.start()), stack.enter_context(node.connect())

            calls["Send"].append(partial(call, connection, "send", to="user", text=TEXT, from_="script"))
            calls["List"].append(partial(call, connection, "list"))
            calls["Hook"].append(partial(call, connection, "hook", harness="claude", payload=hook_call(session)))
        for name, actions in calls.items():
            times = medians(actions, 1000)
            measured = ", ".join(map(ms, times))
            yield Row(f"{name} with 0, 100,000 and 1,000,000 records", measured, max(times[1:]) / times[0], "×", 1.2)


def transcripts():
    with machine() as node:
        node.start()
        script = node.world.script(say("the answer"))
        sessions = [standin_claude.start(node) for _ in range(2)]
        for session, megabytes in zip(sessions, (1, 200), strict=True):
            session.prompt()
            row = json.dumps({"type": "assistant", "message": {"content": [{"type": "text", "text": "x" * 950}]}})
            with session.transcript_path().open("a") as transcript:
                for _ in range(megabytes):
                    transcript.write(f"{row}\n" * 1000)

        def ask(session):
            wait(lambda: node.wait_status(session.id)["status"] == "idle")
            began = time.perf_counter()
            result = node.call("send", to=session.id, text=f"{script} {uuid.uuid4()}", wait=30)
            assert result["replies"][0]["text"] == "the answer", result
            return time.perf_counter() - began

        small, large = medians([partial(ask, session) for session in sessions], 24)
    yield Row("Send to answer read, transcripts of 1 and 200 MB", f"{ms(small)}, {ms(large)}", large / small, "×", 1.5)
