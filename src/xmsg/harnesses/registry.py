"""Finds what the harnesses' folders export, so that adding one changes no list."""

from importlib import import_module
from pathlib import Path
from typing import Any

from xmsg.bus.ports import AdapterFactory


def exported(module: str, name: str) -> list[Any]:
    """`name` from each folder that has this module, in the order of the folders' names."""
    files = sorted(Path(__file__).parent.glob(f"*/{module}.py"))
    return [getattr(import_module(f"{__package__}.{file.parent.name}.{module}"), name) for file in files]


def factories() -> list[AdapterFactory]:
    return exported("adapter", "ADAPTER")
