"""Who is on the other end of a Unix socket, by the kernel's word."""

import asyncio
import os
import socket
import struct
import sys
from contextlib import suppress

_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2  # macOS's <sys/un.h>


def peer_pid(writer: asyncio.StreamWriter) -> int | None:
    """The peer's pid (0 if it is in another pid namespace, or on macOS has hung up); None if it is another user's."""
    connection = writer.get_extra_info("socket")
    try:
        if sys.platform == "linux":
            pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        else:
            _, uid = struct.unpack_from("II", connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, 128))
            pid = 0
            with suppress(OSError):  # once the peer has closed; what it wrote can still be read
                pid = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
    except OSError:
        return None
    return int(pid) if uid == os.getuid() else None
