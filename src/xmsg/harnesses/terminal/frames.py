"""What `xmsg run` and `xmsg register terminal` say to the daemon."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from xmsg.core.addresses import Status
from xmsg.core.errors import Code, Json, Refusal

Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=80)]
Frame = TypeVar("Frame", bound=BaseModel)


class Register(BaseModel):
    name: Name = ""
    status: Literal["busy", "idle"] | None = None


class State(BaseModel):
    status: Status
    reason: str = ""
    prompted: str = ""


class Update(BaseModel):
    state: State
    done: str = ""


class Attach(Update):
    pid: Annotated[int, Field(gt=0, lt=2**31)]
    program: str
    name: Name = ""


def parse(model: type[Frame], fields: Json) -> Frame:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise Refusal(Code.BAD_REQUEST, f"{faults}.", "See `xmsg register terminal --help`.") from None
