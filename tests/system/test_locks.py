"""Finding who holds a file's lock."""

import os
import sys

from tests.rig.world import wait
from xmsg.system import locks

LOCK_AND_UNLOCK = """
import fcntl, sys
file = open(sys.argv[1], "w")
for _ in range(10**8):
    fcntl.flock(file, fcntl.LOCK_EX)
    fcntl.flock(file, fcntl.LOCK_UN)
"""


def test_no_holder_is_missed_among_many_locks_while_others_come_and_go(world):
    """Linux lists them a page at a time. A holder that was missed would pass for a session that has ended."""
    files = [world.work / str(number) for number in range(300)]
    handles = [locks.take(file) for file in files]
    (unheld := world.work / "unheld").touch()
    world.spawn(sys.executable, "-c", LOCK_AND_UNLOCK, str(restless := world.work / "restless"))
    wait(restless.exists)
    try:
        for _ in range(300):
            assert locks.holders([*files, unheld]) == dict.fromkeys(files, os.getpid())
    finally:
        for handle in handles:
            os.close(handle)
