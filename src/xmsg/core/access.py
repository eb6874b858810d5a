"""What a session may do to the machine without asking its person."""

from enum import StrEnum


class Access(StrEnum):
    READ_ONLY = "read-only"  # plan mode, or a read-only sandbox
    GUARDED = "guarded"  # it asks first, or has a sandbox; also when xmsg cannot tell
    FULL = "full"  # it does neither
