"""What each operation takes. `client/tools.py` describes seven of them to models."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from xmsg.bus.validation import validated
from xmsg.core.errors import Json
from xmsg.core.grants import Grant
from xmsg.settings.fields import Duration

_A_YEAR = 365 * 86400
_LIST = re.compile(r'\s*\[\s*"')

Short = Annotated[str, Field(max_length=4096)]
Text = Annotated[str, Field(min_length=0)]  # any constraint makes pydantic refuse half a surrogate pair
Wait = Annotated[float, Field(ge=0, le=_A_YEAR)]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, fields: Any) -> Any:
        is_object = isinstance(fields, dict)
        return {key: value for key, value in fields.items() if value is not None} if is_object else fields


A = TypeVar("A", bound=BaseModel)


def read(model: type[A], fields: Mapping[str, Any]) -> A:
    return validated(model, fields, _remedy(model))


@cache
def _remedy(model: type[BaseModel]) -> str:
    names = ", ".join(field.alias or name for name, field in model.model_fields.items())
    return f"Correct it. The fields are: {names or 'none'}."


class Surroundings(Arguments):
    """What a client says of where it runs."""

    env: dict[Short, str] = Field(default_factory=dict)
    environ: dict[str, str] | None = Field(default=None, repr=False)
    cwd: Short = ""


class Header(Arguments):
    """The fields that any frame may have beside its operation's own."""

    action: Short
    sender: Short = Field("", alias="from")
    idempotency_key: Short = ""
    confirm: Literal["write", "ack", "record"] = "write"
    as_agent: Short = ""
    meta: Json = Field(default_factory=dict)
    context: Surroundings = Field(default_factory=Surroundings)


class Nothing(Arguments):
    pass


class List(Arguments):
    query: Short = ""
    harness: Short = ""
    node: Short = ""
    parked: bool = False
    everywhere: bool = False


def _list_in_text(to: object) -> object:
    if isinstance(to, str) and _LIST.match(to):
        with suppress(ValueError, RecursionError):
            return json.loads(to)
    return to


# Models are told of a string, and write a list into that.
Targets = Annotated[Short | Annotated[list[Short], Field(min_length=1, max_length=200)], BeforeValidator(_list_in_text)]
Ids = Annotated[Short | Annotated[list[Short], Field(max_length=200)], BeforeValidator(_list_in_text)]


class Send(Arguments):
    to: Targets
    text: Text
    wait: Wait = 0
    fyi: bool = False
    quiet: bool = False
    urgent: bool = False
    everywhere: bool = False
    fresh: bool = False
    model: Short = ""
    effort: Short = ""


class Reply(Arguments):
    message_id: Short
    text: Text
    wait: Wait = 0
    urgent: bool = False


class Replies(Arguments):
    message_id: Ids = Field(default_factory=list)
    wait: Wait = 0


class Inbox(Arguments):
    wait: Wait = 0


class Start(Arguments):
    harness: Short = ""
    text: Text = ""
    cwd: Short = ""
    title: Short = ""
    worktree: Short = ""
    model: Short = ""
    effort: Short = ""
    access: Grant | None = None
    resume: Short = ""
    wait: Wait = 0

    @model_validator(mode="after")
    def _names_what_to_open(self) -> Self:
        if not (self.harness or self.resume):
            raise ValueError("give `harness` and `text`, or `resume`")
        return self


class Close(Arguments):
    target: Short
    remove: bool = False


class OneTarget(Arguments):
    target: Short


class Name(Arguments):
    target: Short
    name: Short


class Allow(Arguments):
    target: Short
    passes: int | None = Field(None, ge=1, le=1_000_000)


class Listen(Arguments):
    name: Short
    wait: Wait = 0
    ack: list[Short] = Field(default_factory=list)


class Ack(Arguments):
    message_ids: list[Short]
    name: Short = ""


class OneMessage(Arguments):
    message_id: Short


class Log(Arguments):
    limit: int = Field(50, ge=0, le=10_000)
    text: bool = False
    waiting: bool = False  # only the mail that waits for the caller
    party: Short = Field("", alias="with")
    since: Annotated[Duration | AwareDatetime, Field(union_mode="left_to_right")] | None = None
    grep: Short = ""
    thread: Short = ""
    before: Short = ""


class Dismiss(Arguments):
    message_ids: Annotated[list[Short], Field(max_length=2000)] | None = None  # by default, all that is unread


class Stop(Arguments):
    text: Short = ""


class Tools(Arguments):
    reply_only: bool = False


class Subagent(Arguments):
    event: Literal["start", "bind", "stop", "send"]
    agent_id: Short
    agent_type: Short = ""
    name: Short = ""
    text: Text = ""


class Hook(Arguments):
    harness: Short
    event: Short = ""
    payload: Json


class Register(Arguments):
    model_config = ConfigDict(extra="allow")  # the rest is the adapter's

    harness: Short


class Attach(Arguments):
    model_config = ConfigDict(extra="allow")

    adapter: Short = "plugin"


class Mcp(Arguments):
    reply_only: bool = False
    resumed: bool = False  # the harness has its tools already, from before a restart
