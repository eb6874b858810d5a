"""Which of Codex's threads count as on screen, where more than one terminal could have opened them."""

import os
from types import SimpleNamespace

import pytest

from xmsg.core.messages import Process
from xmsg.harnesses.codex.home import Holder, Home, Mode
from xmsg.harnesses.codex.screens import Screens, Signs
from xmsg.harnesses.codex.shared import Loading
from xmsg.harnesses.codex.thread import Thread
from xmsg.harnesses.codex.windows import Window

LEFT, RIGHT, THIRD = (Process(pid, "0") for pid in (1, 2, 3))


class Desk:
    def __init__(self):
        self.alive, self.in_use, self.threads = {LEFT, RIGHT, THIRD}, set(), {}
        self.screens = Screens(lambda _: frozenset(self.in_use), self.alive.__contains__)
        self.now = 0

    def load(self, thread, terminal):
        self.now += 1
        self.threads[thread] = Signs(terminal, self.now)
        self.screens.update(dict(self.threads))

    def sign(self, thread, field, *in_use):
        self.now, self.in_use = self.now + 1, set(in_use)
        self.threads[thread] = self.threads[thread]._replace(**{field: self.now})
        self.screens.update(dict(self.threads))

    def seen(self):
        return {thread for thread in self.threads if self.screens.showing(thread)}


def test_in_doubt_over_who_joined_a_thread_only_that_thread_is_seen_until_the_person_types():
    desk = Desk()
    desk.load("busy", LEFT)
    desk.load("left", LEFT)
    desk.load("right", RIGHT)
    desk.load("third", THIRD)
    desk.sign("busy", "joined_at", LEFT, RIGHT)
    assert desk.seen() == {"busy", "third"}

    desk.sign("right", "shown_at", RIGHT)
    desk.sign("busy", "shown_at", LEFT)
    assert desk.seen() == {"busy", "right", "third"}


def test_a_prompt_in_a_terminal_whose_joining_was_missed_counts_until_that_terminal_quits():
    desk = Desk()
    desk.load("shared", LEFT)
    desk.load("new", LEFT)
    desk.sign("shared", "shown_at", LEFT, RIGHT)
    assert desk.seen() == {"shared", "new"}

    desk.alive.remove(RIGHT)
    assert desk.seen() == {"new"}


@pytest.mark.parametrize(
    ("found", "seen"),
    [
        pytest.param({"old": Signs(LEFT, 1, shown_at=2), "new": Signs(LEFT, 3)}, {"new"}, id="moved on"),
        pytest.param({"old": Signs(None, 1, shown_at=2)}, set(), id="quit"),
        pytest.param({"old": Signs(THIRD, 1, shown_at=2)}, set(), id="quit a moment ago"),
        pytest.param({"old": Signs(LEFT, 1, shown_at=3), "new": Signs(LEFT, 2)}, {"old", "new"}, id="typed since"),
    ],
)
def test_a_prompt_from_before_a_thread_was_left_is_not_put_down_to_another_terminal(found, seen):
    desk = Desk()
    desk.threads, desk.in_use = found, {LEFT, RIGHT}
    desk.alive.remove(THIRD)
    desk.screens.update(found)
    assert desk.seen() == seen


def test_a_client_that_is_no_terminal_shows_nothing_by_joining():
    desk = Desk()
    desk.load("old", LEFT)
    desk.load("new", LEFT)
    desk.sign("old", "joined_at")
    assert desk.seen() == {"new"}


def test_a_new_loading_is_no_joining_of_the_old_one_even_before_its_lock_is_read(tmp_path):
    home = Home(tmp_path)
    home.locks_folder.mkdir()
    lock = home.locks_folder / "thread.lock"
    lock.touch()
    os.utime(lock, (1, 1))
    server = SimpleNamespace(loading=lambda _: Loading(Window(LEFT), joined_at=3))
    thread = Thread("thread", home, Holder(THIRD, Mode.SHARED, "codex", ""), loaded_at=1, server=server)
    assert thread.signs.joined_at == 3

    os.utime(lock, (2, 2))
    assert thread.signs.joined_at == 0
