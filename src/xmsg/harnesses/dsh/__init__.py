"""DeepSeek Harness. Its way in is `plugin.mjs`, on the plugin protocol; this is only what it takes to start one."""

import os

from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.starting import Program


def _environment() -> dict[str, str]:
    """The PyPI build has no default for its home; this is the npm build's."""
    return {"DSH_HOME": os.environ.get("DSH_HOME") or os.path.expanduser("~/.dsh")}


# Any free port, which leaves the usual one to the person.
DSH = Program(Harness(name="dsh", label="DeepSeek Harness"), ("dsh", "web", "--no-open", "--port", "0"), _environment)
