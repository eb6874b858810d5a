"""Shipped harnesses that are typed into. Each folder's `hooked.py` exports an `Agent`.

Their hooks run `xmsg register terminal --hook NAME`, which gives the session that harness's name and its conversation's
address.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from xmsg.core.errors import Json
from xmsg.core.harness import Harness


class News(NamedTuple):
    """What one hook says."""

    conversation: str
    busy: bool = False
    is_typed: bool = False  # the person has submitted a prompt
    approval_record: Path | None = None  # an approval is being asked for, until this file grows


class Agent(NamedTuple):
    harness: Harness
    read_hook: Callable[[Json], News]
    disarm: Callable[[str], str]  # of whatever the harness would act on in a prompt
