"""Configuration files as plain data, written back so that all the text around a change stays as it was."""

from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from pydantic import JsonValue

from xmsg.install.errors import LeftAlone

_BY_SUFFIX = {".json": "json", ".toml": "toml", ".yml": "yaml"}


class Format(Protocol):
    """Each module of this package is one."""

    def parse(self, text: str) -> JsonValue:
        """Raises ValueError, saying where the fault is."""

    def dump(self, data: JsonValue) -> str: ...

    def rewrite(self, text: str, data: JsonValue) -> str:
        """Text that parses as data, and differs from `text` as little as it can."""


def parse(path: Path, text: str) -> JsonValue:
    """None if the text holds nothing."""
    try:
        return _format(path).parse(text) if text.strip() else None
    except (ValueError, RecursionError) as error:
        raise LeftAlone(f"it is not valid {_BY_SUFFIX[path.suffix].upper()} ({error})") from None


def dump(path: Path, data: JsonValue) -> str:
    return _format(path).dump(data)


def rewrite(path: Path, text: str, data: JsonValue) -> str:
    """The result is read back first, so that a layout which an editor gets wrong can never damage a file."""
    try:
        result = _format(path).rewrite(text, data) if text.strip() else dump(path, data)
        if (parse(path, result) or None) == (data or None):
            return result
    except (ValueError, TypeError, LeftAlone):
        pass
    raise LeftAlone("its layout cannot be edited safely")


def _format(path: Path) -> Format:
    return cast(Format, import_module(f"{__name__}.{_BY_SUFFIX[path.suffix]}"))
