"""What a NATS server means when it says that its user lacks a permission."""

import re
from typing import NamedTuple

from xmsg.core.errors import Code, Refusal

_VIOLATION = re.compile(r'permissions violation for (publish|subscription) to "([^"]*)"', re.IGNORECASE)
_API = "$JS.API."
_USED = ("xmsg.mail.", "xmsg.ask.", "xmsg.deliver.", _API, "$JS.ACK.", "_INBOX.")


class Denial(NamedTuple):
    refusal: Refusal
    is_fatal: bool  # otherwise some traffic still passes, such as that for other peers


def read_denial(error: Exception) -> Denial | None:
    if not (violation := _VIOLATION.search(str(error))):
        return None
    verb = "publish" if violation[1].lower() == "publish" else "subscribe"
    # nats-py has put the subject in lower case.
    prefix = next((prefix for prefix in _USED if violation[2].lower().startswith(prefix.lower())), "")
    subjects = f"{prefix}>" if prefix else violation[2]
    detail = f"The NATS server does not let this node {verb} to `{subjects}`."
    remedy = f"Add that to its user's `{verb}` permissions. docs/machines.md lists all that a node needs."
    return Denial(Refusal(Code.UNAVAILABLE, detail, remedy), is_fatal=verb == "subscribe" or prefix == _API)
