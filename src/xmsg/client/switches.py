"""The two settings that a client must know with no daemon: `autostart` and `enabled`."""

import tomllib
from contextlib import suppress

from xmsg import paths
from xmsg.client import text


def is_on(name: str) -> bool:
    """Both are by default. A file that cannot be read is left for the daemon to complain of."""
    is_on = True
    for file in (paths.system_config_file(), paths.config_file()):
        with suppress(OSError, ValueError, RecursionError), open(file, "rb") as opened:
            table = {key.strip().lower(): value for key, value in tomllib.loads(text.decode(opened.read())).items()}
            is_on = str(table.get(name, is_on)).strip().lower() not in ("false", "no", "off", "0")
    return is_on
