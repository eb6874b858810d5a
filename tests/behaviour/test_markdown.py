"""An answer's Markdown is drawn on a terminal, and reaches a program as it was written."""

import re
import sys

from tests.rig.model import say
from tests.rig.node import only

PATH = "src/" + "deep/" * 20 + "end.py"
ANSWER = f"""## Findings

**Vec<T>** leaks <!-- twice -->, see [the docs](https://example.test/vec).
\x1b]0;title\x07 &#27;

| file | fault |
|---|---|
| {PATH} | 1 |
"""
ON_A_TERMINAL = "import pty, sys; pty.spawn(sys.argv[1:])"


def test_ask_and_show_render_only_for_a_terminal_and_lose_no_word(node, world, a):
    assert node.run("ask", a.id, world.script(say(ANSWER))).stdout.strip() == ANSWER.strip()
    asked = only(node.call("log")["messages"])["message_id"]
    assert "    **Vec<T>** leaks" in node.run("show", asked).stdout

    for command in (["show", asked], ["ask", a.id, world.script(say(ANSWER))]):
        drawn = world.run(sys.executable, "-c", ON_A_TERMINAL, "xmsg", *command, env={"TERM": "xterm", "COLUMNS": "80"})
        shown = re.sub(r"\x1b\[[\d;]*m", "", drawn)
        assert "\x1b[1mVec<T>" in drawn
        assert "Vec<T> leaks <!-- twice -->, see the docs (https://example.test/vec)." in shown
        assert "\x1b]" not in drawn
        assert "## " not in shown
        assert PATH in re.sub(r"[\s1]", "", shown)
