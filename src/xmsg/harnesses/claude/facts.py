"""What the bus needs to know of Claude Code. Observed at 2.1.358."""

import json

from xmsg.core.harness import LONG_WAIT, Harness
from xmsg.core.pacing import Pace


def _escaped_length(text: str) -> int:
    """Its limit is on the line of JSON, in JavaScript's 16-bit characters."""
    return len(json.dumps(text, ensure_ascii=False).encode("utf-16-le", "replace")) // 2


CLAUDE = Harness(
    name="claude",
    label="Claude Code",
    frames=(
        "<cross-session-message",
        "<system-reminder",
        "<task-notification",
        "<teammate-message",
        "<command-name",
        "<command-message",
        "<local-command-",
        "<bash-input",
        "<user-prompt-submit-hook",
        "<function_results",
    ),
    is_told_access=True,
    max_chars=1_000_000,  # at about 1,048,576 it closes the connection and says nothing
    count_chars=_escaped_length,
    result_chars=120_000,  # 150,000 pass, given the tools' `anthropic/maxResultSizeChars`
    longest_wait=LONG_WAIT,  # after two minutes it moves the call to the background, and lets it run
    pace=Pace(burst=28, per_second=1 / 2.1),  # it drops what goes beyond 30, and then beyond one every two seconds
)
