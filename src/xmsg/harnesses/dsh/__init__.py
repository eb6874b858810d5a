"""DeepSeek Harness. Its way in is `plugin.mjs`, on the plugin protocol; this is all the daemon knows of it."""

import os

from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.starting import Program


def _environment() -> dict[str, str]:
    """The PyPI build has no default for its home; this is the npm build's."""
    return {"DSH_HOME": os.environ.get("DSH_HOME") or os.path.expanduser("~/.dsh")}


DSH = Program(
    harness=Harness(name="dsh", label="DeepSeek Harness"),
    session_variable="DSH_SESSION_ID",
    command=("dsh", "web", "--no-open", "--port", "0"),  # any free port, which leaves the usual one to the person
    environment=_environment,
)
