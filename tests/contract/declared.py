"""Prints what the xmsg on `sys.path` declares. This is the only file here that imports its internals."""

import inspect
import json
import re
import typing

import typer.main

import xmsg
from tests.contract.compare import REQUIRED, accepted
from xmsg.cli.main import build
from xmsg.client import shapes
from xmsg.harnesses.plugin import frames
from xmsg.settings import Settings

PLUGIN_FRAMES = {
    "attach": frames.Attach,
    "sessions": frames.Announcement,
    "answer": frames.Answer,
    "answer to deliver and trace": frames.Traced,
    "answer to start": frames.Opened,
}


def commands(command, name="xmsg"):
    """Arguments go by their place, since nobody types their names."""
    found = {REQUIRED: []}
    places = [one for one in command.params if one.param_type_name == "argument"]
    hints = typing.get_type_hints(inspect.unwrap(command.callback)) if command.callback else {}  # typer's own vary
    for one in command.params:
        names = [f"argument {places.index(one) + 1}"] if one in places else [*one.opts, *one.secondary_opts]
        words = re.findall(r"\w+", str(hints.get(one.name, bool)))
        kind = next((word for word in ("bool", "float", "int") if word in words), "text")
        takes = [kind, *["int"] * (kind == "float"), *["several"] * (one.multiple or one.nargs == -1)]
        found |= dict.fromkeys(names, takes)
        found[REQUIRED] += names[:1] * one.required
    yield name, found
    for word, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{name} {word}")


def signature(function):
    declared = inspect.signature(function)
    found = {REQUIRED: [], "(returns)": str(declared.return_annotation).split(" | ")}
    for place, one in enumerate(list(declared.parameters.values())[1:], 1):
        name = {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, one.name)
        found[name] = str(one.annotation).split(" | ")
        found[name] += [f"at {place}"] * (one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD))
        found[name] += ["by name"] * (one.kind in (one.KEYWORD_ONLY, one.POSITIONAL_OR_KEYWORD))
        found[REQUIRED] += [name] * (one.default is one.empty and name == one.name)
    return found


def fields(shape):
    """A result's type must stay as it is: a wider one would break those who read it."""
    return {
        name: [str(hint).replace(f"{shapes.__name__}.", "").removeprefix("<class '").removesuffix("'>")]
        + ["always"] * (name in shape.__required_keys__)
        for name, hint in typing.get_type_hints(shape).items()
    }


def public(owner, check):
    members = inspect.getmembers(owner, check)
    return [(name, one) for name, one in members if name[0] != "_" or name in ("__init__", "__enter__", "__exit__")]


def python():
    refusal = xmsg.NoDaemon({"error": "unavailable", "detail": "", "remedy": ""})
    return {
        "xmsg": sorted(name for name in xmsg.__all__ if hasattr(xmsg, name)),
        "NoDaemon": {
            "bases": [base.__name__ for base in xmsg.NoDaemon.__mro__],
            "attributes": [name for name in ("code", "detail", "remedy", "frame") if hasattr(refusal, name)],
        },
        **{f"Client.{name}": signature(method) for name, method in public(xmsg.Client, inspect.isfunction)},
        **{f"shapes.{name}": fields(shape) for name, shape in public(shapes, typing.is_typeddict)},
    }


if __name__ == "__main__":
    declared = {
        "commands": dict(commands(typer.main.get_command(build()))),
        "python": python(),
        "settings": accepted(Settings.model_json_schema())["object"],
        "plugin frames": {name: accepted(frame.model_json_schema()) for name, frame in PLUGIN_FRAMES.items()},
    }
    print(json.dumps(declared))
