"""Which screens may be typed into. `|` is the cursor."""

import os
import termios

import pytest

from xmsg.harnesses.terminal.prompts import ELSEWHERE, QUESTION, obstacle
from xmsg.harnesses.terminal.run.screen import Screen
from xmsg.harnesses.terminal.sight import Sight

RULE = "─" * 20


def sight(screen):
    above, _, _ = screen.partition("|")
    return Sight.of(screen.replace("|", "").split("\n"), len(above.rpartition("\n")[2]), above.count("\n"))


@pytest.mark.parametrize(
    ("screen", "reason"),
    [
        ("All done.\n> |", ""),
        (">>> |", ""),
        ("architect> |", ""),
        ("│ ❯ |Ask me anything │", ""),
        (f"{RULE}\n|\n{RULE}", ""),
        ("Run it? [y/n] y\n> |", ""),
        ("In [12]: |", ""),
        ("> delete every branch except|", ELSEWHERE),
        ("> wrap it in <b>|", ELSEWHERE),
        (f"{RULE}\na first line\n|\n{RULE}", ELSEWHERE),
        ("Thinking\n|", ELSEWHERE),
        ("Password: |", QUESTION),
        ("Branch name: |", ELSEWHERE),
        ("$ |", ELSEWHERE),
        ("Run rm -rf build? [Yes]: |", QUESTION),
        ("Add the file (Y)es/(N)o: |", QUESTION),
        ("Branch [main]: |", QUESTION),
        ("Continue?> |", QUESTION),
        ("Delete the branch?\n> |", QUESTION),
        ("Delete the branch?\n\nIn [4]: |", QUESTION),
        ("Name the branch:\n> |", QUESTION),
        ("1. Yes\n2. No, keep it\n> |", QUESTION),
        ("1. Read it\n2. Note what fails\n> |", ""),
        ("confirm> |", QUESTION),
        ("Overwrite it? [y/N]\n> |", QUESTION),
    ],
)
def test_only_the_agents_own_empty_prompt_is_typed_into(screen, reason):
    assert obstacle(sight(screen), own_prompt="In [3]:") == reason


def test_an_answer_may_end_with_a_question_if_hooks_say_that_the_turn_is_over():
    assert obstacle(sight("Anything else?\n> |"), is_turn_over=True) == ""
    assert obstacle(sight("Overwrite it? [y/N]\n> |"), is_turn_over=True) == QUESTION


def test_a_status_at_the_right_edge_is_no_part_of_the_prompt():
    assert sight(f"> |{'12k tokens':>70}").line == ">"


def test_the_screen_is_worked_out_from_the_output():
    master, slave = os.openpty()
    termios.tcsetwinsize(master, (5, 20))
    screen = Screen(master)
    screen.feed(
        b"old\r\n" * 50_000 + "\x1b[>1u\x1bP+q54\x1b\\\x1b[38:5:1m語> \r\nfoot\x1b[A\x1b[s\r\x1b[u\x1b[1 q".encode()
    )
    screen.draft_begins()
    screen.feed(b"ab\x08")
    assert screen.look() == Sight("語> a", "b", ("old", "old"), "foot")
    assert screen.at_draft.line == "語>"
    os.close(master)
    os.close(slave)
