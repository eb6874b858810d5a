"""Starting the daemon on demand: the user's service if there is one, else a process that is nobody's child."""

import _socket
import json
import os
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from xmsg import paths
from xmsg.client import shipped, sockets
from xmsg.client.errors import NoDaemon, no_daemon

_TIMEOUT = 30.0
_LOG_LIMIT = 1024 * 1024
_LAUNCHD_LABEL = "org.nix-community.home.xmsg"

# The caller may be an agent, with its session and its keys in the environment. The daemon gets only these,
# and the variables that move a harness's folder.
_KEPT = frozenset(
    {"HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG", "TZ", "TMPDIR", "TMUX_TMPDIR", "LD_LIBRARY_PATH"}
    | {"DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK"}
)
_KEPT_PREFIXES = ("XMSG_", "XDG_", "LC_", "PYTHON", "SSL_CERT_", "NIX_SSL_CERT_", "LOCALE_ARCHIVE")


def own_command() -> list[str]:
    """What runs this xmsg. Under Nix only the `xmsg` script can: the bare interpreter has no packages."""
    script = sys.argv[0] if sys.argv else ""
    if os.path.basename(script) in ("xmsg", ".xmsg-wrapped") and os.access(script, os.X_OK):
        return [os.path.abspath(script)]
    return [sys.executable, "-m", "xmsg"]


def start_daemon() -> _socket.socket:
    """A connection to a daemon that is now running. Raises NoDaemon, with the daemon's own words if it had any."""
    try:
        if _start_service():
            return _await_daemon(None)
        with spawn(os.environ) as shell:
            assert shell.stdout
            return _await_daemon(shell.stdout.fileno())
    except OSError as error:
        raise no_daemon(f"The daemon cannot be started: {error}.", "Run `xmsg serve` to see more.") from None


def _start_service() -> bool:
    if os.environ.get("XMSG_SOCKET") or os.environ.get("XMSG_STATE_DIR"):
        return False  # the service would serve somewhere else
    if shutil.which("systemctl"):
        # `start` also succeeds when a condition keeps the unit from running.
        return all(_succeeds("systemctl", "--user", verb, "xmsg.service") for verb in ("start", "is-active"))
    return bool(shutil.which("launchctl")) and _succeeds(
        "launchctl", "kickstart", f"gui/{os.getuid()}/{_LAUNCHD_LABEL}"
    )


def _succeeds(*argv: str) -> bool:
    with suppress(subprocess.TimeoutExpired):
        return not subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=10).returncode
    return False


def spawn(environment: Mapping[str, str], flags: Sequence[str] = ()) -> "subprocess.Popen[bytes]":
    """The shell exits at once, which leaves the daemon an orphan in a session of its own."""
    os.makedirs(paths.state_dir(), 0o700, exist_ok=True)
    kept = _KEPT.union(shipped.values("variable"))
    env = {name: value for name, value in environment.items() if name in kept or name.startswith(_KEPT_PREFIXES)}
    for name in env.keys() & {"XMSG_SOCKET", "XMSG_STATE_DIR", "XMSG_CONFIG", "XMSG_SYSTEM_CONFIG"}:
        env[name] = env[name] and os.path.abspath(env[name])
    log = os.open(paths.log_file(), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        if os.fstat(log).st_size > _LOG_LIMIT:
            os.ftruncate(log, 0)
        argv = ["/bin/sh", "-c", '"$@" &', "sh", *own_command(), "serve", *flags, "--json"]
        return subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, env=env, cwd="/", start_new_session=True
        )
    finally:
        os.close(log)


def _await_daemon(output: int | None) -> _socket.socket:
    """`output` is the new daemon's stdout, where it says nothing unless it cannot start."""
    deadline = time.monotonic() + _TIMEOUT
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError, ConnectionRefusedError):
            return sockets.find_daemon()
        if select.select([] if output is None else [output], [], [], 0.02)[0]:
            assert output is not None
            try:
                refusal = json.loads(os.read(output, 65536))
            except ValueError:
                break
            if refusal["error"] != "conflict":
                raise NoDaemon(refusal)
            output, deadline = None, time.monotonic() + 5  # another client's daemon got there first
    raise no_daemon("The daemon was started, but does not answer.", f"See {paths.log_file()}, or run `xmsg doctor`.")
