"""What a plugin may write. Unknown fields are ignored."""

from enum import StrEnum
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from xmsg.bus.ports import Trace
from xmsg.bus.validation import validated
from xmsg.core import escaping
from xmsg.core.access import Access
from xmsg.core.addresses import NAME, RESERVED_NAMES, Status
from xmsg.core.errors import Code, Json, Refusal, quoted
from xmsg.core.harness import LONG_WAIT, Harness
from xmsg.core.outcomes import Failure, Outcome

PROTOCOL = 1
REMEDY = "Correct the plugin: docs/plugins.md describes its frames."
_DEFAULTS = Harness(name="", label="")
_CAUSES = (Outcome.EXITED, Outcome.INTERRUPTED, Outcome.ERROR, Outcome.LIMIT)
_YEAR_3000 = 32_503_680_000  # a later time is in milliseconds by mistake


def _unreserved(name: str) -> str:
    if name.lower() in RESERVED_NAMES:
        raise ValueError(f"{name!r} is a reserved name")
    return name


def _live(status: Status) -> Status:
    if status is Status.PARKED:
        raise ValueError("to park a session, leave it out")
    return status


Text = Annotated[str, AfterValidator(escaping.well_formed)]
Line = Annotated[Text, AfterValidator(lambda text: text[:4096])]
Name = Annotated[str, Field(pattern=f"^{NAME.pattern}$"), AfterValidator(_unreserved)]


class Frame(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)  # a daemon with no plugins builds no validators


class HarnessFacts(Frame):
    name: Annotated[str, Field(pattern="^[a-z][a-z0-9_-]{0,31}$"), AfterValidator(_unreserved)]
    label: Text = ""
    frames: tuple[Annotated[str, Field(min_length=2, max_length=64)], ...] = ()
    speaks_as_user: bool = False
    max_chars: Annotated[int, Field(ge=1000)] = _DEFAULTS.max_chars
    max_bytes: Annotated[int, Field(ge=1000)] = _DEFAULTS.max_bytes
    result_chars: Annotated[int, Field(ge=1000)] = _DEFAULTS.result_chars
    longest_wait: Annotated[float, Field(ge=1, le=LONG_WAIT)] = _DEFAULTS.longest_wait
    session_variable: Annotated[str, Field(pattern="^([A-Z0-9_]+_SESSION_ID)?$")] = ""

    def harness(self) -> Harness:
        return Harness(
            name=self.name,
            label=escaping.plain_title(self.label) or self.name,
            frames=self.frames,
            speaks_as_user=self.speaks_as_user,
            max_chars=self.max_chars,
            max_bytes=self.max_bytes,
            result_chars=self.result_chars,
            longest_wait=self.longest_wait,
        )


class Child(Frame):
    id: Name
    name: Line = ""
    type: Line = ""
    mark: Line = ""


class Session(Frame):
    id: Name
    status: Annotated[Status, AfterValidator(_live)]
    reason: Line = ""
    hold: Line = ""
    access: Access = Access.GUARDED
    title: Line = ""
    cwd: Line = ""
    prompted: Line = ""
    has_tools: bool | None = None
    one_shot: bool = False
    mark: Line = ""
    subagents: tuple[Child, ...] = ()


class Feature(StrEnum):
    STORED = "stored"
    URGENT = "urgent"
    QUIET = "quiet"
    START = "start"
    MODEL = "model"
    RESUME = "resume"
    CLOSE = "close"
    ABANDON = "abandon"
    SERVICE = "service"


class Attach(Frame):
    harness: HarnessFacts
    features: frozenset[str] = frozenset()  # not Feature: unknown ones are ignored, as fields are
    pid: int | None = None
    folder: Line = ""
    sessions: tuple[Session, ...] = ()


class Announcement(Frame):
    event: Literal["sessions", "changed"]  # all the live sessions, or only those that are new or differ
    sessions: tuple[Session, ...]


class Answer(Frame):
    id: int
    error: Line | None = None


class Progress(StrEnum):
    ABSENT = "absent"
    PENDING = "pending"
    SEEN = "seen"
    ENDED = "ended"


class Failed(Frame):
    outcome: Line
    detail: Line = ""
    resets_at: Annotated[float, Field(ge=0, le=_YEAR_3000)] | None = None

    def failure(self) -> Failure:
        """A cause that is unknown here is an error like any other."""
        outcome = Outcome(self.outcome) if self.outcome in _CAUSES else Outcome.ERROR
        return Failure(outcome, escaping.plain_title(self.detail), self.resets_at)


class Traced(Frame):
    state: Progress
    text: Text | None = None
    answer: Text | None = None
    failure: Failed | None = None
    typed: bool = False
    joined: bool = False
    confirmed: bool = True
    awaited: Line = ""
    unfinished: bool = False
    running: Line = ""
    later: tuple[Text, ...] = ()
    expects_more: bool = False

    def trace(self) -> Trace:
        if self.state in (Progress.ABSENT, Progress.PENDING):
            return Trace()
        seen = Trace(seen=True, confirmed=self.confirmed, text=self.text, typed=self.typed, joined=self.joined)
        if self.state is Progress.SEEN:
            return seen._replace(awaited=escaping.plain_title(self.awaited))
        if self.failure:
            return seen._replace(ended=True, failure=self.failure.failure())
        if self.typed:
            return seen._replace(ended=True)
        return seen._replace(
            ended=True,
            answer=self.answer or None,
            is_unfinished=self.unfinished,
            running=escaping.plain_title(self.running),
            later=self.later,
            expects_more=self.expects_more,
        )


class Models(Frame):
    models: tuple[Line, ...]


class Opened(Frame):
    session: Name
    attach: Line = ""


F = TypeVar("F", bound=Frame)


def parse(kind: type[F], frame: Json) -> F:
    return validated(kind, frame, REMEDY, "Invalid plugin frame: ")


def parse_attach(frame: Json) -> Attach:
    """The protocol is checked first, since another one's fields may mean anything."""
    if (protocol := frame.get("protocol", PROTOCOL)) != PROTOCOL:
        detail = f"The plugin speaks protocol {quoted(str(protocol))}, and this daemon speaks {PROTOCOL}."
        remedy = "Upgrade the older of the plugin and xmsg. Then run `xmsg refresh`, and restart the harness."
        raise Refusal(Code.BAD_REQUEST, detail, remedy)
    return parse(Attach, frame)
