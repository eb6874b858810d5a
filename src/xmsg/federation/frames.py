"""What nodes say to each other, on any link. Unknown fields are skipped, so that a later release can add some.

An address here has no node: a letter's sender is on the node whose key sent it, and its recipient on the node that gets
it. Whatever a peer writes that may reach a frame or a notice is cleaned as it is read.
"""

from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from xmsg.bus.validation import validated
from xmsg.core.access import Access, Clearance
from xmsg.core.addresses import ALL, NAME, RESERVED_NAMES, USER, Kind, Party, Recipient, Status, parse
from xmsg.core.escaping import plain_title
from xmsg.core.messages import Purpose, State
from xmsg.core.obstacles import ObstacleKind
from xmsg.core.outcomes import Outcome

LARGEST_FRAME = 8 * 1024 * 1024  # bytes: the longest text that settings allow, with every byte escaped in JSON
MOST_ITEMS = 2000  # in any list
MOST_HOPS = 8  # requests that crossed can leave two nodes each sending a conversation's mail to the other
LONGEST = 4096  # characters in a path or a target
UNKNOWN_HARNESS = "unknown"  # of a recipient that was named while its node was away
_LAST_TIME = 2.0**37  # within the years that datetime can print


class Route(StrEnum):
    """On the direct link, each is `POST /fed/v2/<value>`."""

    HELLO = "hello"
    MESSAGES = "messages"
    STATE = "state"
    HANDOFF = "handoff"
    HANDOFF_ACK = "handoff/ack"
    PING = "ping"
    LIST = "list"
    RESOLVE = "resolve"
    ANSWER = "answer"
    WITHDRAW = "withdraw"


def _without_node(address: str) -> str:
    if parse(address).node:
        raise ValueError("it must name no node")
    return address


def _harness(name: str) -> str:
    return name if not name or (NAME.fullmatch(name) and name.lower() not in RESERVED_NAMES) else UNKNOWN_HARNESS


def _known_outcome(outcome: object) -> object:
    """A later release may have more."""
    return outcome if outcome in (None, *Outcome) else Outcome.UNKNOWN


def _known_obstacle(kind: object) -> object:
    """A later release may have more."""
    return kind if kind in list(ObstacleKind) else None


def _audience(audience: str) -> str:
    addresses = []
    for word in audience.split(", ")[:20]:
        with suppress(ValueError):
            addresses.append(str(parse(word)))
    return ALL if audience == ALL else ", ".join(addresses)


MessageId = Annotated[str, Field(pattern=r"^m-[0-9a-f]{12}$")]
Name = Annotated[str, Field(pattern=f"^{NAME.pattern}$")]
# Capped, not refused: counting on from a number that a peer chose must never give one that cannot be sent.
Number = Annotated[int, Field(ge=0), AfterValidator(lambda number: min(number, 2**31))]
Time = Annotated[float, Field(ge=0, le=_LAST_TIME)]
Short = Annotated[str, Field(max_length=LONGEST)]
Sentence = Annotated[str, AfterValidator(lambda text: plain_title(text, 500))]
T = TypeVar("T")
Items = Annotated[list[T], Field(max_length=MOST_ITEMS)]


class Frame(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def read(cls, body: bytes) -> Self:
        return validated(cls, body, "Run the same release of xmsg on both nodes.", "A frame is malformed: ")

    def body(self) -> bytes:
        return self.model_dump_json().encode()


class ErrorFields(Frame):
    """The part of any answer that says whether it is a refusal."""

    error: str = ""
    detail: Sentence = ""
    remedy: Sentence = ""


class WireParty(Frame):
    address: Annotated[str, AfterValidator(_without_node)]
    kind: Kind
    harness: Annotated[str, AfterValidator(_harness)] = ""
    title: Annotated[str, AfterValidator(lambda title: plain_title(title, 200))] = ""

    @model_validator(mode="after")
    def _only_user_is_user(self) -> Self:
        if (self.kind is Kind.USER) != (self.address.lower() == USER.address.name):
            raise ValueError("only `user` is of that kind")
        return self

    @classmethod
    def of(cls, party: Party) -> Self:
        address = str(party.address._replace(node=""))
        return cls(address=address, kind=party.kind, harness=party.harness, title=party.title)

    def on(self, node: str) -> Party:
        return Party(parse(self.address)._replace(node=node), self.kind, self.harness, self.title)


class WireRecipient(WireParty):
    status: Status
    reason: Sentence = ""
    cwd: Short = ""
    branch: Short = ""
    takes_urgent: bool = False
    takes_notes: bool = False
    access: Access | None = None
    must_knock: bool = False  # the node that asked needs its person's permission to reach a session

    def recipient(self, node: str) -> Recipient:
        recipient = Recipient(self.on(node), self.status, self.reason, self.cwd, branch=self.branch, access=self.access)
        return recipient._replace(takes_urgent=self.takes_urgent, takes_notes=self.takes_notes)


class ThirdNode(Frame):
    """A third node, on which mail that is handed over was written."""

    name: Name
    key: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class Chain(Frame):
    chain: Name
    epoch: Number
    number: Number = 0


class Crossing(Frame):
    """One message's one crossing between two nodes."""

    id: MessageId
    hop: Number


class Letter(Crossing):
    purpose: Purpose
    sender: WireParty
    recipient: WireParty
    text: str
    sent_at: Time
    expires_at: Time
    about: MessageId | None = None
    audience: Annotated[str, AfterValidator(_audience)] = ""
    chain: Chain | None = None
    asks: bool = False
    urgent: bool = False
    quiet: bool = False
    clearance: Clearance | None = None  # an older node gives none
    by_person: bool = False
    handed: bool = False  # in a handoff
    origin: ThirdNode | None = None
    onward: bool = False  # a reply to mail that was handed over, for the node that mail came from


class ReportedTurn(StrEnum):
    NONE = "none"
    RUNNING = "running"  # or the work goes on
    ENDED = "ended"
    ANSWERED = "answered"  # ended with a plain answer, which the `answer` route gives


class Report(Crossing):
    state: State
    reason: Sentence = ""
    confirmed: bool = False
    turn: ReportedTurn = ReportedTurn.NONE
    outcome: Annotated[Outcome | None, BeforeValidator(_known_outcome)] = None
    joins: MessageId | None = None
    obstacle: Annotated[ObstacleKind | None, BeforeValidator(_known_obstacle)] = None  # `reason` has its words
    still_running: Sentence = ""  # this and the next are of the plain answer
    unfinished: bool = False


class Greeting(Frame):
    """The first line on a link over a command, from the node that runs the command."""

    card: Short
    own: bool
    paired_with: Short  # the key that it found at this end last time; empty when the person asks to pair
    challenge: Short


class Welcome(Frame):
    """The answer to that."""

    card: Short
    proof: Annotated[str, Field(pattern=r"^[0-9a-f]{128}$")]  # the greeting, signed with the card's key


class Hello(Frame):
    """Frames may have been lost: send again what I have not confirmed, and ask again for what is live with you."""

    awaited: Items[MessageId] = Field(default_factory=list)  # and report these again


class Messages(Frame):
    letters: Items[Letter]
    after: MessageId | None = None  # the letter posted before these; without it they would come out of order


class States(Frame):
    reports: Items[Report]
    resets: Items[Chain] = Field(default_factory=list)


class HandoffRequest(Frame):
    conversations: Items[Name]


class HandoffAck(Frame):
    stored: Items[Crossing]


class ListRequest(Frame):
    parked: bool = False


class Recipients(Frame):
    recipients: Items[WireRecipient]


class ResolveRequest(Frame):
    word: Short
    repository: Short = ""


class Answer(Frame):
    text: str | None = None


class Withdrawal(Crossing):
    expires_at: Time


class Withdrawn(Frame):
    withdrawn: bool
