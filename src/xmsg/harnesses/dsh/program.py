"""What the daemon knows of DeepSeek Harness while its plugin is not attached."""

import os

from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.start import Program

PROGRAM = Program(
    harness=Harness(name="dsh", label="DeepSeek Harness"),
    session_variable="DSH_SESSION_ID",
    command=("dsh", "web", "--no-open", "--port", "0"),  # any free port, which leaves the usual one to the person
    env={"DSH_HOME": os.environ.get("DSH_HOME") or os.path.expanduser("~/.dsh")},  # the PyPI build has no default
)
