"""Checks what a client, a plugin or a peer sends against a model."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from xmsg.core.errors import Code, Refusal, quoted

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], data: Mapping[str, object] | bytes, remedy: str, prefix: str = "") -> M:
    """Bytes are JSON. Raises a Refusal that names the faulty fields and never a value, which may be a message."""
    try:
        return model.model_validate_json(data) if isinstance(data, bytes) else model.model_validate(data)
    except ValidationError as error:
        faults = (f"{quoted('.'.join(map(str, one['loc'])))}: {one['msg']}" for one in error.errors()[:8])
        raise Refusal(Code.BAD_REQUEST, f"{prefix}{'; '.join(faults)}.", remedy) from None
