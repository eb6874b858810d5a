"""The daemon, its socket, and the sessions that it sees."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from xmsg import __version__, paths
from xmsg.client.calls import Client
from xmsg.client.connection import Connection
from xmsg.client.errors import Refused
from xmsg.client.shapes import DaemonStatus, Session
from xmsg.core.addresses import Status
from xmsg.doctor import loading
from xmsg.doctor.check import Check
from xmsg.install import Description, daemon, descriptions
from xmsg.settings import Settings
from xmsg.system import build

_TIME_TO_CONNECT = 3  # seconds for the relays and plugins to find a daemon that has only just started


def examine(settings: Settings, harnesses: Sequence[Description]) -> Iterator[Check]:
    """`harnesses` are those that should have xmsg in their sessions."""
    try:
        status = daemon.status(Connection.open())
        if any(map(_lacks_tools, status["sessions"])) or not all(check.ok for check in _loading(status, harnesses)):
            time.sleep(_TIME_TO_CONNECT)
            status = daemon.status(Connection.open())
    except Refused as refusal:
        yield Check("daemon", refusal.detail, refusal.remedy)
        return
    except (OSError, ValueError) as error:
        pid = daemon.pid()
        fix = f"End it with `kill -9 {pid}`. No mail is lost." if pid else "End whatever listens on its socket."
        yield Check("daemon", f"it takes connections but does not answer ({error})", fix)
        return

    yield from list(_faults(status)) or [Check("daemon", f"xmsg {_name(status)}, pid {status['pid']}")]
    yield from _namespace()
    yield _socket(Path(status["socket"]))
    for part, fault in status["faults"].items():
        fix = "Restart it. If it has been updated, update xmsg too." if part in descriptions() else "Correct that."
        yield Check(part, fault, fix)
    yield from _loading(status, harnesses)
    for session in status["sessions"]:
        yield _session(session, settings, status["stopped"])


def _loading(status: DaemonStatus, harnesses: Sequence[Description]) -> Iterator[Check]:
    """A daemon that runs other code has a fault of its own, which comes first."""
    if daemon.is_current(status):
        yield from loading.examine(harnesses, status["harness_pids"])


def _faults(status: DaemonStatus) -> Iterator[Check]:
    if not daemon.is_current(status):
        detail = (
            f"it runs other code (xmsg {_name(status)}) than this command ({__version__}, build {build.identity()})"
        )
        yield Check("daemon", detail, "Run `xmsg refresh`. Open sessions carry on, and no mail is lost.")
    if status["settings_fault"]:
        yield Check("daemon", f"it keeps its old settings. {status['settings_fault']}", "Correct that file.")
    if not status["enabled"]:
        yield Check("daemon", "xmsg is switched off", f"Remove `enabled = false` from {paths.config_file()}.")
    if status["stopped"]:
        yield Check("daemon", f"agent traffic is stopped, by {status['stopped_by']}", "Run `xmsg resume`.")


def _namespace() -> Iterator[Check]:
    try:
        with Client(autostart=False, timeout=daemon.TIMEOUT) as client:
            client.call("whoami", context={})  # with this shell's variables, the daemon would watch more folders
    except Refused as refusal:
        if refusal.frame.get("cause") == "pid_namespace":
            yield Check("caller", refusal.detail, refusal.remedy)


def _name(status: DaemonStatus) -> str:
    return f"{status['version']}, build {status.get('build', 'unknown')}"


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
        return Check(subject, f"{who} cannot take mail: {reason}", "Correct that, or reopen it. Its mail waits.")
    if session["held"] and not is_stopped:
        return Check(subject, f"{who} holds mail: {'; '.join(session['held'])}", "Go to that session and release it.")
    if _lacks_tools(session) and not is_by_design:
        fix = f"Run `xmsg install {session['harness']}` where that session was started, then reopen it."
        return Check(subject, f"{who} takes mail, but has not got xmsg's tools", fix)
    remarks = (f"{who} is {session['status']}", reason, "" if session["has_tools"] else "it has not got xmsg's tools")
    return Check(subject, "; ".join(filter(None, remarks)))


def _lacks_tools(session: Session) -> bool:
    """Only where `install` could give them."""
    return not session["has_tools"] and session["harness"] in descriptions()
