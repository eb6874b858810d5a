"""Where things live. Every hook call imports this, so paths are plain strings and platformdirs loads only if needed."""

import os
import sys

SOCKET_NAME = "agent.sock"


def state_dir() -> str:
    if chosen := os.environ.get("XMSG_STATE_DIR"):
        return os.path.abspath(chosen)
    if base := os.environ.get("XDG_STATE_HOME"):
        return os.path.join(base, "xmsg")
    import platformdirs

    return platformdirs.user_state_dir("xmsg")


def config_file() -> str:
    if chosen := os.environ.get("XMSG_CONFIG"):
        return os.path.abspath(chosen)
    if base := os.environ.get("XDG_CONFIG_HOME"):
        return os.path.join(base, "xmsg", "config.toml")
    import platformdirs

    return os.path.join(platformdirs.user_config_dir("xmsg"), "config.toml")


def system_config_file() -> str:
    """The machine's settings, which the user's own override key by key."""
    return os.path.abspath(os.environ.get("XMSG_SYSTEM_CONFIG") or "/etc/xmsg/config.toml")


def database_file() -> str:
    return os.path.join(state_dir(), "xmsg.db")


def lock_file() -> str:
    return os.path.join(state_dir(), "daemon.lock")


def node_name_file() -> str:
    return os.path.join(state_dir(), "node-name")


def log_file() -> str:
    """Where a daemon started on demand writes its log."""
    return os.path.join(state_dir(), "daemon.log")


def socket_record_file() -> str:
    """Holds the running daemon's socket path, for clients whose environment differs from the daemon's."""
    return os.path.join(state_dir(), "socket-path")


def socket_file() -> str:
    """Where a daemon with this environment listens, and so where a client looks first."""
    if chosen := os.environ.get("XMSG_SOCKET"):
        return os.path.abspath(chosen)
    if base := os.environ.get("XDG_RUNTIME_DIR"):
        return os.path.join(base, "xmsg", SOCKET_NAME)
    if sys.platform == "darwin" and not os.environ.get("XMSG_STATE_DIR"):  # an app from the Dock has no XDG_STATE_HOME
        return os.path.expanduser(f"~/Library/Application Support/xmsg/{SOCKET_NAME}")
    return os.path.join(state_dir(), SOCKET_NAME)


def running_file(socket: str) -> str:
    """Stays when the daemon on this socket ends without being told to, which tells its clients to start another."""
    return f"{socket}.running"


def recorded_socket_file() -> str | None:
    try:
        with open(socket_record_file(), "rb") as record:
            return os.fsdecode(record.read()) or None
    except OSError:
        return None
