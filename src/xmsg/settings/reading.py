"""Reads the settings. Flags beat the environment, which beats the user's file, which beats the machine's."""

import difflib
import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from xmsg import paths
from xmsg.client.text import decode
from xmsg.core.errors import Code, Json, Refusal
from xmsg.settings import node_name
from xmsg.settings.fields import fold_key
from xmsg.settings.model import Settings


def files() -> list[Path]:
    """The settings files, weakest first. Neither has to exist."""
    return [Path(paths.system_config_file()), Path(paths.config_file())]


def load(flags: Mapping[str, Any] | None = None) -> Settings:
    """Raises a Refusal that names the file, the key and the fault."""
    layers = [(str(file), _read(file)) for file in files()]
    if folders := os.environ.get("XMSG_SESSIONS_DIR"):
        layers.append(("XMSG_SESSIONS_DIR", {"sessions_dir": folders}))
    layers.append(("the command line", dict(flags or {})))
    merged: Json = {}
    for source, layer in layers:  # checked one by one, so that a fault is blamed on the layer that has it
        merged = _merge(merged, layer)
        try:
            settings = Settings.model_validate(merged)
        except ValidationError as error:
            raise _bad(source, "; ".join(map(_explain, error.errors()))) from None
    return settings if "node" in merged else Settings.model_validate(merged | {"node": node_name.keep(settings.node)})


def _read(file: Path) -> Json:
    try:
        return tomllib.loads(text := decode(file.read_bytes()))
    except tomllib.TOMLDecodeError as error:
        raise _bad(str(file), f"it is not valid TOML: {error}{_hint(text, str(error))}") from None
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise _bad(str(file), f"it cannot be read ({error.strerror})") from None
    except (ValueError, RecursionError) as error:
        raise _bad(str(file), f"it is not valid TOML: {error}") from None


def _hint(text: str, error: str) -> str:
    """What an editor or a web page put there, which may be invisible. Never the line itself: it may hold a password."""
    place = re.search(r"line (\d+), column (\d+)", error)
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    if not rest[:1].isascii():
        return f"; the character there is a {unicodedata.name(rest[0], 'control character').lower()}"
    return "; write true or false in lower case, and put text in quotes" if "Invalid value" in error else ""


def _merge(under: Json, over: Json) -> Json:
    merged = dict(under)
    for spelt, value in over.items():
        key = fold_key(spelt)
        below = merged.get(key)
        merged[key] = _merge(below if isinstance(below, dict) else {}, value) if isinstance(value, dict) else value
    return merged


def _explain(error: Mapping[str, Any]) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return f"`{key}`: {error['msg'].removeprefix('Value error, ')}"
    near = difflib.get_close_matches(str(error["loc"][-1]), Settings.model_fields, 1)
    return f"`{key}` is no setting" + (f" (did you mean `{near[0]}`, at the top of the file?)" if near else "")


def _bad(source: str, fault: str) -> Refusal:
    return Refusal(Code.BAD_REQUEST, f"Bad settings in {source}: {fault}.", "Correct it; see docs/settings.md.")
