"""What the daemon knows of opencode while its plugin is not attached."""

from xmsg.core.harness import Harness
from xmsg.harnesses.plugin.start import Program

PROGRAM = Program(
    harness=Harness(name="opencode", label="opencode"),
    session_variable="OPENCODE_SESSION_ID",
    command=("opencode",),
    dialogs={},
    arguments=lambda _: ((), ""),  # no option opens an empty session
)
