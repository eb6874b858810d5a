"""The harnesses that ship with xmsg: each folder of `harnesses/` that has an install.toml. Nothing else lists them."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PACKAGE = os.path.dirname(os.path.dirname(__file__))


def names() -> list[str]:
    return sorted(name for name in os.listdir(f"{PACKAGE}/harnesses") if os.path.exists(_description(name)))


def opened() -> list[str]:
    """Those whose sessions xmsg can open. The others are typed into."""
    return [name for name in names() if _has(name, "adapter.py") or _has(name, "program.py")]


def startable() -> str:
    """Those that `start` takes, in words."""
    workers = opened()
    consultants = [f"{name} (only read-only)" for name in names() if name not in workers and _has(name, "consult.py")]
    return ", ".join(workers + consultants)


def table(name: str) -> "dict[str, Any]":
    import tomllib

    return tomllib.loads(_read(_description(name)))


def values(key: str) -> list[str]:
    """One top-level key of every install.toml that has it."""
    return [found[key] for found in map(table, names()) if key in found]


def expanded(file: os.PathLike[str]) -> str:
    """A file's text, with the placeholders for all harnesses filled in. nix/harnesses.nix does the same."""
    text = _read(file)
    for placeholder, key, separator in (("@titles@", "title", ", "), ("@variables@", "variable", '", "')):
        if placeholder in text:
            text = text.replace(placeholder, separator.join(values(key)))
    return text


def _has(name: str, module: str) -> bool:
    return os.path.exists(f"{PACKAGE}/harnesses/{name}/{module}")


def _description(name: str) -> str:
    return f"{PACKAGE}/harnesses/{name}/install.toml"


def _read(file: str | os.PathLike[str]) -> str:
    with open(file, encoding="utf-8") as opened:
        return opened.read()
