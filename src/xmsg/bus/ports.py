"""The seams of the bus: what it asks of an adapter or of federation, and what an adapter may ask of it.

An adapter knows one way into sessions. It reports what it sees, hands over one message when told to, and reads the
harness's own record. Everything else is the bus's: queues, order, retries, forks, parking, frames and passes.

The life of an offer: the dispatcher calls `refresh`, and if the session is idle, `mark`. It stores the offer, calls
`offer`, then reads a `Follower` until the message is seen and its turn has ended. The daemon may be killed between any
two steps, so `follow` and `withdraw` must work from the stored `Offer` alone.
"""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from xmsg.core.access import Access
from xmsg.core.addresses import Address, Party, Recipient, Status
from xmsg.core.errors import Code, Json, Refusal
from xmsg.core.grants import Grant
from xmsg.core.harness import Harness, SessionInfo, Subagent
from xmsg.core.messages import Message, Offer, Process
from xmsg.core.outcomes import Failure
from xmsg.core.passes import Pass
from xmsg.core.targets import Target
from xmsg.settings import Settings
from xmsg.system.launch import Launcher
from xmsg.system.panes import Terminal


class Evidence(NamedTuple):
    """All that is known of where one call comes from."""

    ancestry: tuple[Process, ...]  # the process on the other end of the socket, its parent, and so on
    env: Mapping[str, str] = MappingProxyType({})  # its PATH and session variables (see client/context.py)
    meta: Mapping[str, object] = MappingProxyType({})  # an MCP call's `_meta`, or a frame's `meta`
    as_agent: str = ""
    cwd: str = ""
    adapter: str | None = None  # the one that had the last caller through this relay; empty if that was a mailbox
    environ: Mapping[str, str] | None = None  # its whole environment, if it gave that: see bus/environment.py

    def nearest(self, processes: Container[Process]) -> Process | None:
        """The first of these in the ancestry."""
        return next((process for process in self.ancestry if process in processes), None)


class Identity(NamedTuple):
    """The session that a call's stamps or variables name."""

    info: SessionInfo | None  # already reported
    child: str = ""  # the id of the calling subagent
    through: Process | None = None  # the process that runs its tools, if that is not its own
    access: Access | None = None  # that of this very call, where it can be less than the session's


UNCLEAR = Identity(None)  # the call is an agent's, but names no live session


class Rendered(NamedTuple):
    """A message as it goes into a session."""

    message_id: str  # "m-" and 12 hex digits
    attempt: int
    text: str  # framed and escaped; ready as it is. More frames may follow this message's, and arrive with it
    sender: str  # a short name, for harnesses that show one
    as_user: bool  # send as me: `text` has no frame, and so no message id
    is_urgent: bool = False  # the session is busy: join its turn at the next step, or begin one if that has just ended
    sender_access: Access | None = None  # of the session that sent it; None if no session here did, or it is unknown
    is_quiet: bool = False  # only with a `NoteRoute`: add it to the conversation, and begin no turn


class Trace(NamedTuple):
    """What the receiver's record says of one message so far.

    A message's *work* is the turn that it began, and every later turn that is woken by something started in that work.
    Turns that other mail began in between are no part of it.
    """

    seen: bool = False
    confirmed: bool = True  # False if the record cannot say, and `seen` only means that the harness took it
    text: str | None = None  # the prompt or tool result that held it, if the record has the words
    ended: bool = False  # the turn it began or joined is over, and nothing is `awaited`
    answer: str | None = None  # the last turn's whole answer; None if it had none, failed, or the person typed in it
    failure: Failure | None = None  # what cut that turn short, if it ends here
    typed: bool = False  # the person typed in that turn
    joined: bool = False  # an urgent message entered a turn that was running, and so began none
    is_displaced: bool = False  # with `ended`: what was last `awaited` woke no turn, but went into one of other mail's
    awaited: str = ""  # what will end and wake the receiver, such as "a subagent". An idle status is then no end
    is_unfinished: bool = False  # the model stopped in the middle of `answer`, as at its output limit
    running: str = ""  # with `ended`: what was left running then and may never end, such as "a background shell"
    later: tuple[str, ...] = ()  # the answers of the turns which that has woken since, up to the person's next prompt
    expects_more: bool = False  # `later` may still grow: something runs on, and the person has not typed


class Follower(Protocol):
    async def read(self) -> Trace:
        """Catch up with the record. Raises Unreachable if it cannot be read now, which proves nothing."""


class OfferStatus(StrEnum):
    HELD = "held"  # the harness has it, and waits for a person
    RELEASED = "released"  # no longer held
    DROPPED = "dropped"  # the harness threw it away; it may be offered again
    REFUSED = "refused"  # the harness or its person turned it down for good


class SubagentEvent(StrEnum):
    START = "start"
    BIND = "bind"
    STOP = "stop"


class Started(NamedTuple):
    conversation: str
    attach: str  # the command that opens it
    blocked: str = ""  # what keeps it from taking mail, such as a trust dialog
    process: Process | None = None  # lets it count towards `start.limit` while it is blocked
    handle: Mapping[str, Any] = MappingProxyType({})  # stored as JSON, for `close`. It must hold no secret
    terminal: Terminal | None = None  # if it runs in tmux
    declined: str = ""  # a regular expression for its screen, if it runs on when the person declines that dialog


UNKNOWN_SESSION = Started("", "")  # for `Launch.note`: a session may be opening, and nothing is known of it yet


async def _forget(_: Started) -> None:
    """For a launch that nobody keeps track of."""


class Launch(NamedTuple):
    """A request for a new session. Its first message follows as an ordinary offer."""

    harness: str
    cwd: Path
    title: str
    env: Mapping[str, str]  # the caller's whole environment, keys included: see bus/environment.py
    command: Sequence[str]  # `start.command.<harness>`; empty for the default
    model: str = ""
    effort: str = ""
    access: Grant = Grant.DEFAULT
    resume: str = ""  # the parked conversation to reopen, whose folder is `cwd`
    address: str = ""  # for a consultant, whose address the bus chooses
    # To be awaited as soon as anything runs, with what is known by then. A start that is cut off is ended by this.
    note: Callable[[Started], Awaitable[None]] = _forget

    @property
    def path(self) -> str:
        return self.env.get("PATH", "")

    @property
    def launcher(self) -> Launcher:
        return Launcher(self.cwd, self.env)


class Unreachable(Exception):
    """The harness cannot be reached now. From `offer`, a promise that nothing was handed over."""


class Channel(Protocol):
    """A client's connection to agent.sock, one JSON object a line."""

    async def receive(self) -> Json | None:
        """None once the client has gone. Raises Refusal for a line that is no JSON object."""

    async def send(self, frame: Json) -> None:
        """Raises ConnectionError if the client has gone or does not read."""


class Host(Protocol):
    """The bus, as one adapter sees it."""

    @property
    def settings(self) -> Settings: ...

    def report(self, sessions: Sequence[SessionInfo], of: Process | None = None) -> None:
        """All of this adapter's live sessions, or all those `of` one process, which costs nothing for the others.

        One left out is parked, as is one whose process exits.
        """

    def update(self, info: SessionInfo) -> None:
        """One of those last reported has changed."""

    def changed(self, conversation: str) -> None:
        """Its record has grown: a hint that saves a wait for the next poll."""

    def fault(self, reason: str) -> None:
        """What is wrong with this harness as a whole, for `doctor`; empty once it works again."""

    def offer_status(self, message_id: str, status: OfferStatus, reason: str = "", attempt: int | None = None) -> None:
        """What the harness says of an offer. It is ignored if `attempt` is not the latest."""

    def is_held(self, message_id: str) -> bool:
        """Whether the last that the harness said of this offer, also before a restart, is `OfferStatus.HELD`."""

    def subagent(
        self, parent: SessionInfo, event: SubagentEvent, agent_id: str, *, name: str = "", agent_type: str = ""
    ) -> None:
        """For a harness that gives only events, in any order. Others report `SessionInfo.subagents`."""

    def subagents(self, parent: SessionInfo) -> Sequence[Subagent]:
        """Those that the bus has stored, also from before a restart."""

    def harnesses(self) -> Sequence[Harness]:
        """Those of every adapter."""

    def sessions_in(self, pids: Iterable[int]) -> Sequence[SessionInfo]:
        """The live sessions of any adapter in these processes."""

    def watch(
        self, folders: Iterable[Path], on_change: Callable[[], None], on_entry: Callable[[Path], None] | None = None
    ) -> None:
        """Call back when an entry of one of `folders` changes. They replace the last ones, and need not exist.

        Where it is known which entry changed, `on_entry` is called with it instead.
        """

    async def take_notes(self, info: SessionInfo, room: int) -> str:
        """The frames of the notes that a hook is to add to the prompt which this session is submitting.

        They are offered when this returns, with `Offer.is_quiet`, and take at most `room` characters.
        """

    def refuse_notes(self, info: SessionInfo, reason: str) -> None:
        """Fail the notes that wait for this session, whose person wants none. Their senders are told the reason."""

    def tell(self, info: SessionInfo, text: str) -> None:
        """Send this session a notice from xmsg."""

    async def send(self, sender: SessionInfo, child: str, to: str, text: str) -> None:
        """Send as this session or its subagent `child`. `to` is one of its subagents' ids. Raises Refusal."""

    async def reply(self, sender: SessionInfo, text: str) -> None:
        """Reply, as this session, to the message that last began a turn of it. Raises Refusal."""


class Adapter(Protocol):
    """One way into sessions. Subclass it to inherit the defaults; the registry builds it from a `Host`."""

    name: str
    harnesses: Sequence[Harness]  # those it serves, whether or not they have a session

    async def run(self) -> None:
        """Watch and report until cancelled. If this raises, its sessions are unreachable and it is run again."""
        return

    async def refresh(self, info: SessionInfo | None = None) -> None:
        """Look at this session (None: at all) now, and report. Called before `run`, each offer and each `list`."""

    async def identify(self, evidence: Evidence) -> Identity | None:
        """Read this harness's stamps and variables; None if there are none. It runs on every call, so must be cheap.

        The bus matches the ancestry, and needs no stamp for a call from under a process that has one session.
        """
        return None

    def processes(self) -> Container[Process]:
        """The harness's processes that may have no session reported. A call from under one is never the person's.

        It is asked on every call, so must be cheap.
        """
        return ()

    def attached(self) -> Iterable[Process]:
        """The processes that would announce a session if they had one, so that `doctor` does not miss xmsg there."""
        return ()

    async def mark(self, info: SessionInfo, child: str = "") -> Json:
        """The present end of the session's record, or of its subagent's. Later releases must still read it."""
        return {}

    async def offer(self, info: SessionInfo, rendered: Rendered) -> None:
        """Hand over a message. After any exception but Unreachable, the record and `withdraw` decide."""

    def flag_notes(self, info: SessionInfo, *, are_waiting: bool) -> None:
        """For a session with a `NoteRoute`, so that its hook need not ask on every prompt. It must be cheap."""

    def takes_note(self, info: SessionInfo) -> bool:
        """For `NoteRoute.OFFER`: whether a note that is offered now would cost no model request."""
        return info.status is Status.IDLE

    def follow(self, message_id: str, offer: Offer) -> Follower:
        """Read the record from `offer.mark` on, also after the session has ended.

        For Via.TURN the message is seen when it begins a turn; for Via.TOOL, when a tool's result holds its id.
        """

    def altered_in_result(self, offer: Offer, evidence: Evidence, seconds: float) -> str:
        """The characters that the harness may alter in the result of a tool call which has lasted this long."""
        return ""

    async def withdraw(self, message_id: str, offer: Offer, info: SessionInfo | None) -> bool:
        """Take back an offered turn. True only if the harness is now certain not to hold it.

        Called on stop and cancel, when the session has ended (`info` is None), and when it has sat idle on the
        offer past its `offer_timeout`. The record is read once more afterwards, so True is right for one that ran.
        A process that has moved to another conversation has no `info` either, yet may still hold the offer.
        """

    async def continuation(self, conversation: str, cwd: str) -> str:
        """The id under which this parked conversation goes on, if its record names one."""
        return ""

    async def pending(self, info: SessionInfo) -> str:
        """The command or question at which a waiting session sits, if its record shows that."""
        return ""

    async def hook(self, evidence: Evidence, event: str, payload: Json) -> Json:
        """`xmsg register NAME --hook [EVENT]`: returns what the hook prints."""
        raise self._lacks("hooks")

    async def register(self, evidence: Evidence, fields: Json) -> Json:
        """`{"action": "register", "harness": NAME, …}`: returns the answer's fields."""
        raise self._lacks("registration")

    async def attach(self, evidence: Evidence, fields: Json, channel: Channel) -> None:
        """`{"action": "attach", "adapter": NAME, …}`: owns the connection until it returns."""
        raise self._lacks("connections")

    def check_starter(self, info: SessionInfo, evidence: Evidence) -> None:
        """Raise a Refusal if this session calls `start` in a way that its person was not asked about."""

    async def check_start(self, launch: Launch) -> None:
        """Raise the Refusal that `start` would, where that can be known with nothing made."""
        if launch.model or launch.resume:
            raise self._lacks("way to choose a model" if launch.model else "way to resume sessions")

    async def start(self, launch: Launch) -> Started:
        """Open a new session of one of `harnesses`, and return once it is live or blocked. Raises Refusal."""
        raise self._lacks("way to start sessions")

    async def close(self, harness: str, started: Started, info: SessionInfo | None) -> None:
        """End a session that `start` opened, with its turn and its commands, and leave it resumable. Raises Refusal.

        Returns once it is no longer reported. `info` is None for one that is blocked or has ended by itself.
        """
        raise self._lacks("way to close sessions")

    def _lacks(self, what: str) -> Refusal:
        return Refusal(Code.BAD_REQUEST, f"The {self.name} adapter has no {what}.", "See docs/harnesses.md.")


class Cost(NamedTuple):
    """Of one message to a consultant."""

    seconds: float
    input_tokens: int  # 0 if its program does not say
    output_tokens: int


class Consulting(Adapter):
    """The adapter of consultants, whichever their harness. `start` brings one up, idle, and again for a live one."""

    name = "consult"

    @abstractmethod
    def offers(self, harness: str) -> bool:
        """Whether there is a consultant by this name."""

    @abstractmethod
    def check(self, launch: Launch) -> None:
        """Raise the Refusal that `start` would, where that can be known with nothing made."""

    @abstractmethod
    def objection(self, launch: Launch, *, was_used_here: bool) -> str:
        """Why an agent must ask the person first; empty if it need not."""

    @abstractmethod
    def is_vouched_for(self, conversation: str) -> bool:
        """False if it runs a program that xmsg cannot make read-only."""

    @abstractmethod
    def interrupt(self, conversation: str, message_id: str) -> bool:
        """Begin to end its work on this message. False if it is not working on that."""

    @abstractmethod
    def dismiss(self, conversation: str) -> None:
        """It has no more mail. It is parked when this returns, and its process ends."""

    @abstractmethod
    async def cost(self, conversation: str, message_id: str) -> Cost | None:
        """None until its work on that message has ended."""


AdapterFactory = Callable[[Host], Adapter]


class Listing(NamedTuple):
    recipients: Sequence[Recipient] = ()
    silent: Sequence[str] = ()  # the nodes that did not answer in time


class Remote:
    """Other nodes. Mail for one waits in the queue `@node`, which federation empties. As it stands, there are none."""

    def knows(self, node: str) -> bool:
        return False

    def why_away(self, node: str) -> str | None:
        """Empty while it is there; None if that is not known yet. Each change is told to `Border.nodes_changed`."""
        return ""

    def knows_notes(self, node: str) -> bool:
        """Whether its xmsg is known to let a note start no turn."""
        return False

    def has_left(self, message: Message) -> bool:
        """False only if it is certain never to have left this node."""
        return False

    async def listing(self, node: str, parked: bool) -> Listing:
        """The recipients on `node`, or on every peer if that is empty."""
        return Listing()

    async def resolve(self, target: Target, repository: str) -> Recipient:
        """The recipient that `target` names on its node. Raises Refusal."""
        raise Refusal(Code.NOT_FOUND, f"{target.node} is no peer of this node.", "Add it with `xmsg peer add`.")

    async def locate(self, party: Party) -> Recipient:
        """What has become of a party to an earlier message. Raises Refusal if there is no way to its node."""
        return await self.resolve(Target(party.address.name, party.address.node), "")

    async def hear_of_holds(self, sent: Sequence[tuple[Message, Recipient]]) -> None:
        """Wait a moment for news of the mail that another node may hold for its person, so that the sender is told."""

    async def answer(self, message: Message) -> str | None:
        """The answer of the turn that a message began on another node."""
        return None

    async def withdraw(self, message: Message) -> bool:
        """Take back an open message that may have left this node. True if it will not be delivered. Raises Refusal."""
        return False


class Observer:
    """Told of each change after the bus's own reactions, within the same batch."""

    def message_changed(self, message: Message, before: Message | None) -> None:
        """`before` is None for a new one."""

    def recipient_changed(self, address: Address) -> None:
        """A session, subagent or mailbox came, changed or went."""

    def switches_changed(self) -> None:
        """Traffic was stopped or resumed, or there are new settings."""

    def needs_changed(self) -> None:
        """What needs the person has changed. This alone comes a moment later, and in no batch."""

    def chain_reset(self, reset: Pass) -> None: ...

    def send_refused(self, sender: Party, recipients: Sequence[Party], refusal: Refusal) -> None: ...
