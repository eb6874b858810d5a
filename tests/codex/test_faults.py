"""A Codex that is absent, or is not as xmsg knows it. A process that holds a thread's lock stands in for it."""

import json
from datetime import date
from pathlib import Path

import pytest

from tests.rig import standin_claude
from tests.rig.node import refused

THREAD = "0199c2f1-0000-7000-8000-000000000001"
FIRST_ROW = json.dumps({"type": "session_meta", "payload": {"id": THREAD, "cwd": "/a"}})
HOLD_LOCK = "import fcntl, signal, sys; fcntl.flock(lock := open(sys.argv[1], 'w'), fcntl.LOCK_EX); signal.pause()"


def load_thread(world, first_row):
    rollout = world.home / f".codex/sessions/{date.today():%Y/%m/%d}/rollout-2025-10-08T12-00-00-{THREAD}.jsonl"
    lock = world.home / f".codex/thread-writer-locks/{THREAD}.lock"
    for file in (rollout, lock):
        file.parent.mkdir(parents=True)
    rollout.write_text(first_row + "\n")
    world.spawn("python3", "-c", HOLD_LOCK, str(lock))


def test_without_codex_its_libraries_are_not_loaded_and_its_folder_is_not_made(world, node):
    node.call("list")
    assert "aiohttp" not in Path(f"/proc/{node.process.pid}/maps").read_text()
    assert not (world.home / ".codex").exists()


@pytest.mark.parametrize(
    ("first_row", "reason"), [('{"version": 9}', "format"), (FIRST_ROW, "app-server` does not answer")]
)
def test_it_is_unreachable_with_the_reason_and_its_mail_waits(world, node, first_row, reason):
    other = standin_claude.start(node)
    load_thread(world, first_row)
    node.wait_status(THREAD)
    message = node.send(THREAD, "hello")

    node.wait_status(THREAD, "unreachable", reason=reason)
    node.wait_state(message, "queued")
    node.wait_state(node.send(other.id, "meanwhile"))


def test_a_command_from_a_thread_that_xmsg_cannot_see_does_not_pass_for_the_person(world, node):
    with refused("unknown_caller"):
        node.cli("resume", env={"CODEX_THREAD_ID": THREAD})

    load_thread(world, FIRST_ROW)
    node.wait_status(THREAD, "idle")
    assert node.address(THREAD) in node.run("whoami", env={"CODEX_THREAD_ID": THREAD}).stdout


@pytest.mark.settings(max_text_bytes=1_048_576)
def test_text_that_is_too_long_for_codex_is_refused(world, node):
    load_thread(world, FIRST_ROW)
    node.wait_status(THREAD)
    with refused("too_large"):
        node.send(THREAD, "$a " * 340_000)
