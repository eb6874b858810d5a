"""The Codex adapter's small rules, as tables."""

import shlex
from pathlib import Path

import pytest

from xmsg.core.addresses import Status
from xmsg.core.escaping import unescape
from xmsg.core.messages import Process
from xmsg.harnesses.codex.home import Holder, Home, Mode, mode_of
from xmsg.harnesses.codex.queue import disarm
from xmsg.harnesses.codex.rollout import Event, RolloutTail
from xmsg.harnesses.codex.shared import View, view_of
from xmsg.harnesses.codex.thread import Thread
from xmsg.system import processes

SKILLS = {"deploy", "docs:lint"}


@pytest.mark.parametrize(
    ("text", "disarmed"),
    [
        ("use $deploy.", r"use \x24deploy."),
        ("a$deploy $$deploy ($Deploy) $deploy:now", r"a\x24deploy $\x24deploy (\x24Deploy) \x24deploy:now"),
        ("$docs:lint $deployé", r"\x24docs:lint \x24deployé"),
        ("[$any](/skills/deploy/SKILL.md) [$any] (app://x)", r"[\x24any](/skills/deploy/SKILL.md) [\x24any] (app://x)"),
        ("[@tools](plugin://tools@market)", r"[\x40tools](plugin://tools@market)"),
    ],
)
def test_a_mention_is_disarmed(text, disarmed):
    assert disarm(text, SKILLS) == disarmed
    assert unescape(disarmed) == text


@pytest.mark.parametrize(
    "text",
    ['for f in $files; do echo "$HOME/${f}" $1 $? $(pwd); done', "$deploy_to $deploy-2 $5 a[$i]", "[@me](https://a.b)"],
)
def test_other_dollar_signs_are_left_alone(text):
    assert disarm(text, SKILLS) == text


def test_any_name_may_be_a_skill_if_codex_does_not_list_them():
    assert disarm("$deploy ${deploy}", None) == r"\x24deploy ${deploy}"


@pytest.mark.parametrize(
    ("command", "mode"),
    [
        ("codex app-server --listen unix:// --analytics-default-enabled --managed-daemon", Mode.SHARED),
        ("codex app-server --listen unix:///a/b.sock", Mode.SHARED),
        ("codex resume T --remote=unix:///a/b.sock", Mode.ALONE),
        ("codex app-server --analytics-default-enabled", Mode.ALONE),
        ("codex --no-daemon", Mode.ALONE),
        ("codex --no-daemon -p review", Mode.ALONE),
        ("codex --no-daemon -- review", Mode.ALONE),
        ("codex resume review", Mode.ALONE),
        ("codex exec resume --last", Mode.ONE_SHOT),
        ("codex -c a=b --search --model=m e hello", Mode.ONE_SHOT),
        ("codex review", Mode.ONE_SHOT),
        ("", Mode.ALONE),
    ],
)
def test_the_command_line_tells_the_kind_of_process(command, mode):
    assert mode_of(shlex.split(command)) is mode


@pytest.mark.parametrize(
    ("status", "meaning"),
    [
        ({"type": "idle"}, Status.IDLE),
        ({"type": "systemError"}, Status.IDLE),
        ({"type": "active", "activeFlags": []}, Status.BUSY),
        ({"type": "active", "activeFlags": 5}, Status.BUSY),
        ({"type": "active", "activeFlags": ["waitingOnApproval"]}, Status.WAITING),
        ({"type": "notLoaded"}, Status.UNREACHABLE),
        ({"type": "dreaming"}, Status.UNREACHABLE),
        ("idle", Status.UNREACHABLE),
        (None, Status.UNREACHABLE),
    ],
)
def test_the_shared_servers_status(status, meaning):
    view = view_of({"status": status, "cwd": 5})
    assert (view.status, view.cwd) == (meaning, "")
    assert bool(view.reason) is (meaning in (Status.WAITING, Status.UNREACHABLE))


@pytest.mark.parametrize(
    ("tail", "idle_for", "status", "held"),
    [
        (
            RolloutTail(Event.TURN_STARTED, turn_at=2),
            0,
            Status.BUSY,
            False,
        ),  # it may have been interrupted
        (RolloutTail(Event.TURN_STARTED, turn_at=2), 3600, Status.IDLE, False),
        (RolloutTail(Event.TURN_STARTED, turn_at=0), 0, Status.IDLE, False),  # killed, and loaded again
        (RolloutTail(Event.TURN_INTERRUPTED, turn_at=2), 0, Status.IDLE, True),
        (RolloutTail(Event.TURN_COMPLETED, turn_at=2), 0, Status.IDLE, False),
    ],
)
def test_a_thread_is_idle_once_its_rollout_says_how_the_turn_ended(tail, idle_for, status, held):
    thread = Thread("T", Home(Path("/")), Holder(Process(1, "1"), Mode.SHARED, "codex", "/"), loaded_at=1, tail=tail)
    info = thread.info(View(Status.IDLE, since=processes.uptime() - idle_for), "")
    assert (info.status, bool(info.hold)) == (status, held)
