"""What the daemon knows of DeepSeek Harness while its plugin is not attached."""

from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.start import Program

PROGRAM = Program(
    harness=Harness(name="dsh", label="DeepSeek Harness"),
    session_variable="DSH_SESSION_ID",
    command=("dsh", "web", "--no-open", "--port", "0"),  # any free port, which leaves the usual one to the person
    dialogs={},
    record="sessions/*/{}",
    folder_variable="DSH_HOME",  # the PyPI build has no default
)
