"""Addresses, `NAME[~FORK][/CHILD][@NODE]`, and the parties that have them."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from xmsg.core.access import Access

# A conversation id, a mailbox name, a subagent's id or name, or a node: nothing that could be read as syntax.
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}")
_ADDRESS = re.compile(rf"({NAME.pattern})(?:~([1-9][0-9]{{0,8}}))?(?:/({NAME.pattern}))?(?:@({NAME.pattern}))?")
CONSULTANT_SUFFIX = "-consultant"  # of the addresses that xmsg makes for them


class Address(NamedTuple):
    """`node` is empty for this node, so that renaming the machine strands no mail."""

    name: str
    fork: int = 1
    child: str = ""
    node: str = ""

    def __str__(self) -> str:
        fork = f"~{self.fork}" if self.fork > 1 else ""
        return f"{self.name}{fork}{self.child and '/'}{self.child}{self.node and '@'}{self.node}"

    def at(self, here: str) -> str:
        """The full form, as people and agents see it."""
        return str(self) if self.node else f"{self}@{here}"

    @property
    def parent(self) -> "Address":
        return self._replace(child="") if self.child else self

    @property
    def conversation(self) -> "Address":
        """Without its fork and its subagent."""
        return Address(self.name, node=self.node)

    @property
    def queue(self) -> str:
        """Forks and subagents share their conversation's queue, and all mail for one other node shares its outbox."""
        return f"@{self.node}" if self.node else self.name


@lru_cache(maxsize=4096)
def parse(text: str, here: str = "") -> Address:
    """Raises ValueError if `text` is no address. The node named `here` becomes the empty one."""
    if not (match := _ADDRESS.fullmatch(text)):
        raise ValueError(f"not an address: {text!r}")
    name, fork, child, node = match.groups("")
    return Address(name, int(fork or 1), child, "" if node.lower() == here else node.lower())


class Kind(StrEnum):
    SESSION = "session"
    SUBAGENT = "subagent"
    MAILBOX = "mailbox"
    USER = "user"


_IN_SESSION = frozenset({Kind.SESSION, Kind.SUBAGENT})


class Status(StrEnum):
    IDLE = "idle"
    BUSY = "busy"
    WAITING = "waiting"
    UNREACHABLE = "unreachable"
    PARKED = "parked"


class Party(NamedTuple):
    """One end of a message, as it was called when the message was sent."""

    address: Address
    kind: Kind
    harness: str = ""
    title: str = ""

    @property
    def in_session(self) -> bool:
        return self.kind in _IN_SESSION

    @property
    def is_agent(self) -> bool:
        """Agents' messages count as passes. A mailbox is an agent if it has a harness, and a script if not."""
        return bool(self.harness)

    @property
    def is_consultant(self) -> bool:
        """A read-only session on this node, which runs only while it has mail."""
        return self.address.name.endswith(CONSULTANT_SUFFIX) and self.kind is Kind.SESSION and not self.address.node


class Recipient(NamedTuple):
    """A party as it is now."""

    party: Party
    status: Status
    reason: str = ""
    cwd: str = ""
    repository: str = ""
    branch: str = ""
    takes_urgent: bool = False
    worktree: str = ""
    access: Access | None = None  # only a live session has one
    takes_notes: bool = False  # a note reaches its next turn with no other mail to bring it

    @property
    def address(self) -> Address:
        return self.party.address


USER = Party(Address("user"), Kind.USER)
XMSG = Party(Address("xmsg"), Kind.MAILBOX)  # the sender of notices
MCP_HARNESS = "mcp"  # the harness of a mailbox that joined as `xmsg mcp --name`
ALL, STOP, ME = "all", "stop", "me"
RESERVED_NAMES = frozenset({ALL, STOP, ME, USER.address.name, XMSG.address.name})
