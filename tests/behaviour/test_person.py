"""A frame says that the person sent it only for their own terminal, or the HUD."""

import shlex
import sys

import pytest

from tests.rig.terminal import SHELL, Pane

pytestmark = pytest.mark.needs("tmux")

PERSON, PROGRAM = "sent from your user's command line", "a program wrote this"


def test_only_a_command_typed_at_a_prompt_is_the_persons(node, world, a):
    def in_own_terminal(*argv, typed=""):
        """As an agent that xmsg does not know runs a command."""
        code = f"import os, pty; pid, fd = pty.fork(); pid or os.execvp({argv[0]!r}, {argv!r})"
        return shlex.join([sys.executable, "-c", code + f"; os.write(fd, {typed.encode()!r}); os.wait()"])

    def send(text):
        return f"xmsg send {a.id} {text} --fyi"

    world.program("deploy", f"{send('scripted.')}\ntrue")
    client = f"import xmsg; xmsg.Client().send({a.id!r}, 'python.', fyi=True)"
    cases = {
        "typed.": (send("typed."), PERSON),
        "piped.": (f"echo piped. | {send('-')}", PERSON),
        "scripted.": ("deploy", PROGRAM),
        "python.": (shlex.join([sys.executable, "-c", client]), PROGRAM),
        "tool.": (in_own_terminal("bash", "-c", f"{send('tool.')}; true"), PROGRAM),
        "prompted.": (in_own_terminal(*SHELL, typed=f"{send('prompted.')}; exit\n"), PROGRAM),
    }
    terminal = Pane(world, *SHELL)
    for number, (text, (command, author)) in enumerate(cases.items(), 1):
        terminal.shows("shell$", number)
        terminal.press(command + "\n")
        frame = a.got(text)
        assert ("user@here" in frame, author in frame) == (True, True), frame
    node.cli("send", a.id, "detached.", "--fyi")
    assert PROGRAM in a.got("detached.")
