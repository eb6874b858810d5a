"""The running daemon, from outside: whether it runs this code, replacing it, and ending it.

It is found by its lock and ended by a signal, since that works on a daemon of any release and in any state.
"""

import json
import os
import select
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import cast

import psutil

from xmsg import paths
from xmsg.client import autostart
from xmsg.client.connection import Connection
from xmsg.client.errors import Refused
from xmsg.client.shapes import DaemonStatus
from xmsg.core.errors import Code, Refusal
from xmsg.system import build, locks, processes

TIMEOUT = 30  # seconds; a Client would wait out minutes of silence, and start a daemon if this one went
_POLL = 0.1


def pid() -> int | None:
    lock = Path(paths.lock_file())
    return locks.holders([lock]).get(lock)


def status(connection: Connection) -> DaemonStatus:
    """Closes the connection. Raises Refused, OSError or ValueError."""
    with closing(connection):
        connection.socket.settimeout(TIMEOUT)
        connection.send({"action": "status"})
        answer = connection.receive()
    if answer["status"] != "ok":
        raise Refused(answer)
    return cast(DaemonStatus, answer)


def is_current(found: DaemonStatus | None) -> bool:
    return found is not None and found.get("build") == build.identity()


def is_on_demand() -> bool:
    """Only a client's start asks for JSON, to read why it failed."""
    return (launch := _launch()) is not None and "--json" in launch[0]


def environment() -> dict[str, str]:
    """Empty if there is no daemon."""
    return launch[1] if (launch := _launch()) else {}


def refresh(dry_run: bool = False) -> bool:
    """Replace a daemon that runs other code, and say whether there was one. Raises Refusal."""
    if not (launch := _launch()) or is_current(_status()):
        return False
    if dry_run:
        return True
    # The same daemon on new code: it keeps its flags and its variables, but for those that say where code is.
    flags = [flag for flag in launch[0] if flag not in ("--json", "--replace")]
    env = {name: value for name, value in launch[1].items() if not name.startswith("PYTHON")}
    env |= {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    said, deadline = None, time.monotonic() + TIMEOUT
    with autostart.spawn(env, [*flags, "--replace"]) as shell:
        assert shell.stdout
        while not is_current(_status()):
            if said is not None or time.monotonic() > deadline:
                raise _not_replaced(said or b"")
            if select.select([shell.stdout], [], [], _POLL)[0]:  # it has ended; under systemd, to leave it to the unit
                said = shell.stdout.read()
    return True


def shut_down() -> bool:
    """End the daemon, and say whether there was one. Raises Refusal."""
    with suppress(OSError):  # one that has just died is to stay down too
        os.unlink(paths.running_file(paths.recorded_socket_file() or paths.socket_file()))
    if not (process := processes.find(pid() or 0)):
        return False
    with suppress(psutil.NoSuchProcess):
        psutil.Process(process.pid).terminate()
    deadline = time.monotonic() + TIMEOUT
    while processes.is_alive(process):
        if time.monotonic() > deadline:
            remedy = f"End it with `kill -9 {process.pid}`. No mail is lost."
            raise Refusal(Code.UNAVAILABLE, "The daemon does not end.", remedy)
        time.sleep(_POLL)
    return True


def _launch() -> tuple[list[str], dict[str, str]] | None:
    """The daemon's flags and environment; None if there is no daemon."""
    with suppress(psutil.Error, ValueError):
        if found := pid():
            process = psutil.Process(found)
            words = process.cmdline()
            return words[words.index("serve") + 1 :], process.environ()
    return None


def _status() -> DaemonStatus | None:
    with suppress(Refused, OSError, ValueError):
        return status(Connection.open(autostart=False, socket=paths.recorded_socket_file()))
    return None


def _not_replaced(said: bytes) -> Refusal:
    detail = "The daemon runs other code than this command, and could not be replaced."
    with suppress(ValueError):
        if (refusal := json.loads(said))["error"] != Code.CONFLICT:
            return Refusal(Code.UNAVAILABLE, f"{detail} {refusal['detail']}", refusal["remedy"])
    remedy = f"If a service runs it, upgrade that. Otherwise see {paths.log_file()}, or run `xmsg doctor`."
    return Refusal(Code.UNAVAILABLE, detail, remedy)
