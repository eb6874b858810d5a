"""This machine's name where no setting gives one: its host name when xmsg first ran, so that addresses last."""

import re
import socket
from contextlib import suppress
from pathlib import Path

from xmsg import paths
from xmsg.core.addresses import NAME


def of_host() -> str:
    return "-".join(re.findall(r"[a-z0-9_]+", socket.gethostname().partition(".")[0].lower())) or "local"


def keep(name: str) -> str:
    """The name that is kept, which is this one if there was none."""
    file = Path(paths.node_name_file())
    with suppress(OSError, ValueError):
        if NAME.fullmatch(kept := file.read_text().strip()):
            return kept
    with suppress(OSError):  # a full disk must not keep the daemon from starting
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        file.write_text(f"{name}\n")
    return name
