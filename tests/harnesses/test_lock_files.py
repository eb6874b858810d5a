"""The harnesses whose sessions are found by the files that they lock."""

import pytest

SESSION = "0199c2f1-0000-7000-8000-000000000001"
LOCK_SLOWLY = """
import fcntl, signal, sys, time
lock = open(sys.argv[1], "w")
time.sleep(1)
fcntl.flock(lock, fcntl.LOCK_EX)
signal.pause()
"""


@pytest.mark.parametrize("folder", [".codex/thread-writer-locks", ".gemini/antigravity-cli/presence"])
def test_a_session_that_locks_its_file_late_is_found_without_anyone_asking(world, cold_node, folder):
    (world.home / folder).mkdir(parents=True)
    node = cold_node.start()
    with node.connect() as events:
        events.call("events")
        events.socket.settimeout(20)  # before the daemon's own round of all sessions, after 30 s
        world.spawn("python3", "-c", LOCK_SLOWLY, str(world.home / folder / f"{SESSION}.lock"))
        assert events.read()["recipient"]["address"] == node.address(SESSION)
