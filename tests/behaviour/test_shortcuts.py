"""`list`, `send` and `ask` are read without typer where they can be. The two readings must be the same."""

from unittest.mock import DEFAULT, patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.main import get_command

from tests.reliability.seeded import seeded
from xmsg.cli import main, shortcuts

APPS = {name: get_command(main.build(only=name)) for name in ("list", "send", "ask")}
VALUES = ["codex", "a, b", "two words", "", "-", "--", "-x", "1", "1.5", ".5", "-1", "1e3", "nan", "²", "a=b", "send"]


def options(command):
    return [one for one in APPS[command].commands[command].params if one.opts[0].startswith("--")]


def arguments(command):
    names = st.sampled_from([one.opts[0] for one in options(command)])
    values = st.sampled_from(VALUES)
    piece = st.one_of(
        st.tuples(values),
        st.tuples(names),
        st.tuples(names, values),
        st.tuples(names, values).map(lambda pair: ["=".join(pair)]),
        names.map(lambda name: [name[:-1]]),
    )
    return st.lists(piece, max_size=4).map(lambda pieces: [command, *(word for piece in pieces for word in piece)])


def calls(run):
    with patch.multiple(shortcuts, list_=DEFAULT, send=DEFAULT, ask_=DEFAULT) as commands:
        run()
    return [call for command in commands.values() for call in command.call_args_list]


@seeded(1500)
@given(arguments("list") | arguments("send") | arguments("ask"))
def test_what_is_read_without_typer_is_read_as_typer_does(words):
    if quick := calls(lambda: shortcuts.run(words)):
        assert quick == calls(lambda: APPS[words[0]](words, standalone_mode=False))


@pytest.mark.parametrize("command", APPS)
def test_every_option_is_read_without_typer(command):
    words = [command, "codex", *(one.opts[0] + ("" if one.is_flag else "=1") for one in options(command))]
    quick = calls(lambda: shortcuts.run(words))
    assert len(quick) == 1
    assert all(quick[0].args[2:])
    assert quick == calls(lambda: APPS[command](words, standalone_mode=False))


def test_an_option_is_never_sent_as_the_text(monkeypatch):
    monkeypatch.setenv("POSIXLY_CORRECT", "1")
    assert calls(lambda: shortcuts.run(["send", "codex", "--json"])) == []
