"""The daemon, its socket, and the sessions that it sees."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import cast

from xmsg import __version__, paths
from xmsg.client.connection import Connection
from xmsg.client.errors import Refused
from xmsg.client.shapes import DaemonStatus, Session
from xmsg.core.addresses import Status
from xmsg.doctor.check import Check
from xmsg.install import descriptions
from xmsg.settings import Settings
from xmsg.system import locks

PATIENCE = 20  # seconds; a Client would wait out minutes of silence, and silence is what this looks for
_RESTART = "Restart it: `kill {pid}`, and the next client starts another. No mail is lost."


def examine(settings: Settings) -> Iterator[Check]:
    try:
        status = _status()
    except Refused as refusal:
        yield Check("daemon", refusal.detail, refusal.remedy)
        return
    except (OSError, ValueError) as error:
        lock = Path(paths.lock_file())
        pid = locks.holders([lock]).get(lock)
        fix = f"End it with `kill -9 {pid}`. No mail is lost." if pid else "End whatever listens on its socket."
        yield Check("daemon", f"it takes connections but does not answer ({error})", fix)
        return

    yield from list(_faults(status)) or [Check("daemon", f"xmsg {status['version']}, pid {status['pid']}")]
    yield _socket(Path(status["socket"]))
    for part, fault in status["faults"].items():
        fix = "Restart it. If it has been updated, update xmsg too." if part in descriptions() else "Put that right."
        yield Check(part, fault, fix)
    for session in status["sessions"]:
        yield _session(session, settings, status["stopped"])


def _status() -> DaemonStatus:
    with closing(Connection.open()) as connection:
        connection.socket.settimeout(PATIENCE)
        connection.send({"action": "status"})
        answer = connection.receive()
    if answer["status"] != "ok":
        raise Refused(answer)
    return cast(DaemonStatus, answer)


def _faults(status: DaemonStatus) -> Iterator[Check]:
    if status["version"] != __version__:
        detail = f"it is xmsg {status['version']}, and this command is {__version__}"
        yield Check("daemon", detail, _RESTART.format(pid=status["pid"]))
    if status["settings_fault"]:
        yield Check("daemon", f"it keeps its old settings. {status['settings_fault']}", "Correct that file.")
    if not status["enabled"]:
        yield Check("daemon", "xmsg is switched off", f"Remove `enabled = false` from {paths.config_file()}.")
    if status["stopped"]:
        yield Check("daemon", f"agent traffic is stopped, by {status['stopped_by']}", "Run `xmsg resume`.")


def _socket(path: Path) -> Check:
    """A folder that the user chose may be open, but not so open that another user could swap the socket."""
    for place, forbidden, mode in ((path, 0o077, "600"), (path.parent, 0o022, "700")):
        with suppress(OSError):
            if (bits := os.stat(place).st_mode) & forbidden and not bits & 0o1000:
                return Check("socket", f"{place} is open to other users", f"Run `chmod {mode} {place}`.")
    return Check("socket", str(path))


def _session(session: Session, settings: Settings, is_stopped: bool) -> Check:
    subject, reason = session["address"], session.get("reason", "")
    who = " ".join(filter(None, (session["harness"], session["title"] and repr(session["title"]))))
    is_by_design = session.get("one_shot") or not settings.receives(session["harness"] or "")
    if session["status"] == Status.UNREACHABLE and not is_by_design:
        return Check(subject, f"{who} cannot take mail: {reason}", "Put that right, or reopen it. Its mail waits.")
    if session["held"] and not is_stopped:
        return Check(subject, f"{who} holds mail: {'; '.join(session['held'])}", "Go to that session and release it.")
    remarks = (f"{who} is {session['status']}", reason, "" if session["has_tools"] else "it has not got xmsg's tools")
    return Check(subject, "; ".join(filter(None, remarks)))
