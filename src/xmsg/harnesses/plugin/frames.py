"""What a plugin may write. Unknown fields are ignored, so that a newer plugin works with an older daemon."""

from enum import StrEnum
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from xmsg.bus.ports import Trace
from xmsg.bus.validation import validated
from xmsg.core import escaping
from xmsg.core.addresses import NAME, RESERVED_NAMES, Status
from xmsg.core.errors import Json
from xmsg.core.harness import Harness

PROTOCOL = 1
REMEDY = "Correct the plugin: docs/plugins.md describes its frames."
_DEFAULTS = Harness(name="", label="")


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
    result_chars: Annotated[int, Field(ge=1000)] = _DEFAULTS.result_chars
    session_variable: Annotated[str, Field(pattern="^([A-Z0-9_]+_SESSION_ID)?$")] = ""

    def harness(self) -> Harness:
        return Harness(
            name=self.name,
            label=escaping.plain_title(self.label) or self.name,
            frames=self.frames,
            speaks_as_user=self.speaks_as_user,
            max_chars=self.max_chars,
            result_chars=self.result_chars,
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
    title: Line = ""
    cwd: Line = ""
    prompted: Line = ""
    has_tools: bool | None = None
    mark: Line = ""
    subagents: tuple[Child, ...] = ()


class Feature(StrEnum):
    START = "start"
    STORED = "stored"


class Attach(Frame):
    protocol: Literal[1] = 1
    harness: HarnessFacts
    features: frozenset[str] = frozenset()  # not Feature: a newer plugin may name more
    pid: int | None = None
    sessions: tuple[Session, ...] = ()


class Announcement(Frame):
    event: Literal["sessions"]
    sessions: tuple[Session, ...]


class Answer(Frame):
    id: int
    error: Line | None = None


class Progress(StrEnum):
    ABSENT = "absent"
    PENDING = "pending"
    SEEN = "seen"
    ENDED = "ended"


class Traced(Frame):
    state: Progress
    text: Text | None = None
    answer: Text | None = None

    def trace(self) -> Trace:
        if self.state is Progress.ENDED:
            return Trace(seen=True, text=self.text, ended=True, answer=self.answer or None)
        return Trace(seen=True, text=self.text) if self.state is Progress.SEEN else Trace()


class Opened(Frame):
    session: Name
    attach: Line = ""


F = TypeVar("F", bound=Frame)


def parse(kind: type[F], frame: Json) -> F:
    return validated(kind, frame, REMEDY, "Invalid plugin frame: ")
