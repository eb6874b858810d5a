"""The building blocks of the settings' tables."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from xmsg.core.addresses import NAME

_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*([smhdw]?)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _duration(value: object) -> float:
    if not (match := _DURATION.fullmatch(str(value).strip().lower())):
        raise ValueError('write a duration such as 90, "10m" or "7d"')
    return float(match[1]) * _SECONDS[match[2]]


def _node(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError("use only letters, digits, dots, dashes and underscores")
    return name.lower()


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):  # pydantic would read `passes = false` as 0, which lifts the limit
        raise ValueError("write a whole number")
    return value


Duration = Annotated[float, BeforeValidator(_duration), Field(gt=0, le=100 * 365 * 86400)]
NodeName = Annotated[str, AfterValidator(_node)]
Count = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=0)]


class Table(BaseModel):
    """A TOML table. Keys may be in any letter case, and a dash reads as an underscore."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, table: Any) -> Any:
        return {fold_key(key): value for key, value in table.items()} if isinstance(table, dict) else table


def fold_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")
