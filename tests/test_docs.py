"""The docs' examples run, and the commands, options, tools, fields and settings that they name exist."""

import json
import re
import sys
import tomllib
import typing
from pathlib import Path

import pytest
import typer.main
from pydantic import BaseModel

from tests.rig import standin_claude
from tests.rig.model import say
from xmsg.api.operations import OPERATIONS
from xmsg.cli.main import build
from xmsg.client import shapes, tools
from xmsg.settings import Settings
from xmsg.settings.federation import Federation

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "src/xmsg/install/SKILL.md"]


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(text, *languages):
    return [code for language, code in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text) if language in languages]


def quoted(text):
    return re.findall(r"`([^`]+)`", re.sub(r"(?ms)^```.*?^```", "", text))


def table(text, heading):
    """The rows of the table whose first column has this heading, each as its cells."""
    rows = re.search(rf"(?m)^\| {re.escape(heading)} \|.*\n\|[-|]+\n((?:\|.*\n)+)", text)[1]
    return [re.split(r"(?<!\\)\|", row)[1:-1] for row in rows.splitlines()]


def command_lines(text):
    typed = [line for code in blocks(text, "console") for line in code.splitlines() if re.match(r"\w*\$ ", line)]
    scripted = [line for code in blocks(text, "sh") for line in code.splitlines()]
    for line in (*quoted(text), *typed, *scripted):
        bare = re.sub(r'"[^"]*"| #.*', "TEXT", line)
        for words in re.findall(r"(?:^|[$|;&] |scripts/)xmsg ([^|;&]+)", bare):
            yield words.partition(" -- ")[0].split()


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_commands_and_options_exist(file):
    top = typer.main.get_command(build())
    for words in command_lines(file.read_text()):
        command = top
        for word in words:
            if hasattr(command, "commands") and re.fullmatch(r"[a-z]+", word):
                assert word in command.commands, words
                command = command.commands[word]
        options = {name for one in command.params for name in (*one.opts, *one.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", " ".join(words))) <= {*options, "--help"}, words


def test_tools_actions_and_fields_exist():
    def names(cell):
        return {word for code in quoted(cell) for word in re.findall(r"[a-z_]+", code)}

    protocol = page("protocol.md")
    rows = table(protocol, "Tool")
    assert [name for row in rows for name in quoted(row[0])] == list(tools.TOOLS)
    shaped = {field for shape in vars(shapes).values() if typing.is_typeddict(shape) for field in shape.__annotations__}
    for name, arguments, result in rows:
        (tool,) = quoted(name)
        assert names(arguments) >= tools.TOOLS[tool]["inputSchema"]["properties"].keys(), tool
        assert names(arguments) <= OPERATIONS[tool].arguments.model_fields.keys(), tool
        assert names(result) <= shaped | tools.TOOLS.keys(), tool
    for actions, fields, *_ in table(protocol, "Action"):
        if not any(name.startswith("peer_") for name in quoted(actions)):  # those are there once federation is
            models = [OPERATIONS[name].arguments for name in quoted(actions)]
            taken = {field.alias or name for model in models for name, field in model.model_fields.items()}
            assert set(re.findall(r"`(\w+)\?`", fields)) <= taken, actions


def test_the_settings_are_those_listed():
    def keys(model, prefix=""):
        for name, field in model.model_fields.items():
            is_table = isinstance(field.default, BaseModel) and name != "federation"
            yield from keys(type(field.default), f"{name}.") if is_table else [prefix + name]

    listed = {re.sub(r"\.[<*].*", "", key) for row in table(page("settings.md"), "Setting") for key in quoted(row[0])}
    assert listed == set(keys(Settings))
    for file in PAGES:
        for example in map(tomllib.loads, blocks(file.read_text(), "toml")):
            for peer in example.get("federation", {}).pop("peers", []):  # their cards are cut short
                assert (
                    peer.keys() <= typing.get_args(Federation.model_fields["peers"].annotation)[0].model_fields.keys()
                )
            Settings.model_validate(example)


@pytest.mark.parametrize(("top", "module"), [("programs", "hm-module"), ("services", "nixos-module")])
def test_nix_options_are_declared(top, module):
    source = "".join(file.read_text() for file in (ROOT / module).glob("*.nix"))
    for option, *_ in table(page("nix.md"), f"`{top}.xmsg.`"):
        name = quoted(option)[0].removeprefix("harnesses.<name>.")
        assert re.search(rf"(?m)^ +{re.escape(name)} = ((lib\.)?mk\w*Option|.*settings)", source), option


def test_the_examples_for_programs_run(world, node):
    """A stand-in Claude Code takes Codex's place, and a word after each question scripts its answer."""
    standin_claude.start(node)
    world.program("git", "echo a diff")
    answering = world.script(say("It looks fine."))

    def adapted(example):
        return re.sub(r'([.?])"', rf'\1 {answering}"', example.replace("codex", "claude"))

    (python,) = blocks(page("protocol.md"), "python")
    assert world.run(sys.executable, "-c", adapted(python)) == "It looks fine.\n"
    piped = re.search(r"git diff \| xmsg ask codex .*", page("guide.md"))[0]
    assert world.run("sh", "-c", adapted(piped)) == "It looks fine.\n"
    frame = json.loads(adapted(re.search(r"(?m)^> (.*)", page("protocol.md"))[1]))
    assert node.call(frame.pop("action"), **frame)["messages"]
