"""`xmsg peer pipe`: the far end of a link over a command. It joins its standard input and output to the daemon."""

import json
import os
import sys
import threading
from contextlib import suppress

from xmsg.client.connection import READ_SIZE, Connection
from xmsg.client.context import surroundings
from xmsg.client.errors import Refused, refused

# Begins the first line that is xmsg's. The rest of it is the daemon's answer, which may be a refusal.
OPENING = "xmsg-pipe-1 "


def run() -> None:
    try:
        daemon = _connect()
    except Refused as refusal:
        _open_with(refusal.frame)
        sys.exit(1)
    _open_with({"status": "ok"})
    # A thread for each direction, so that neither waits for the other when both buffers are full.
    threading.Thread(target=_copy_to, args=(daemon,), daemon=True).start()
    with suppress(OSError), open(1, "wb", closefd=False) as output:
        while data := daemon.socket.recv(READ_SIZE):
            output.write(data)
            output.flush()


def _connect() -> Connection:
    """Raises Refused."""
    if os.isatty(0) or os.isatty(1):
        remedy = "It is for `xmsg peer add --via` to run. Take `-t` out of that command."
        raise refused("bad_request", "`xmsg peer pipe` was given a terminal, which would garble the mail.", remedy)
    daemon = Connection.open()
    try:
        daemon.send({"action": "peer_pipe", "context": surroundings()})
        answer = daemon.receive()
    except OSError:
        raise refused("unavailable", "The daemon hung up.", "Run `xmsg doctor`.") from None
    if answer["status"] != "ok":
        raise Refused(answer)
    return daemon


def _open_with(answer: dict[str, object]) -> None:
    """On a line of its own, whatever a login script has printed."""
    print(f"\n{OPENING}{json.dumps(answer)}", flush=True)


def _copy_to(daemon: Connection) -> None:
    with suppress(OSError):
        while data := os.read(0, READ_SIZE):
            daemon.socket.sendall(data)
    os._exit(0)  # the near end has gone, and the main thread may be stuck writing to it
