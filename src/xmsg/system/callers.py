"""What the process table tells of a caller that is no known agent."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from xmsg.core.messages import Process


def is_foreign(ancestry: Sequence[Process]) -> bool:
    """Whether the caller is in another pid namespace, as in a container. The kernel hides some such callers."""
    return not ancestry or (sys.platform == "linux" and _is_nested(ancestry[0]))


@lru_cache(maxsize=1024)
def _is_nested(process: Process) -> bool:
    try:
        status = Path(f"/proc/{process.pid}/status").read_bytes()
    except (FileNotFoundError, ProcessLookupError):  # it ended before its first call was read, so nothing shows
        return True
    # NSpid has one pid for each namespace, from this one down to the caller's.
    return any(len(line.split()) > 2 for line in status.splitlines() if line.startswith(b"NSpid:"))
