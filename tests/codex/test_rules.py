"""The Codex adapter's small rules, as tables."""

import shlex
from pathlib import Path

import pytest

from xmsg.core.access import Access
from xmsg.core.addresses import Status
from xmsg.core.messages import Process
from xmsg.harnesses.codex.home import Holder, Home, Mode, mode_of
from xmsg.harnesses.codex.mentions import split
from xmsg.harnesses.codex.rollout import Event, RolloutTail
from xmsg.harnesses.codex.settings import access_in_answer, access_in_row
from xmsg.harnesses.codex.shared import View, view_of
from xmsg.harnesses.codex.thread import Thread
from xmsg.harnesses.titles import unless_prompt
from xmsg.system import processes

SKILLS = {"deploy", "docs:lint"}


@pytest.mark.parametrize(
    "cut",
    [
        "use $|deploy.",
        "a$|deploy $$|deploy ($|deploy)",
        "$|docs:lint $|deployé",
        "[$|any](/skills/deploy/SKILL.md) [$|any] (app://x)",
        "[@|tools](plugin://tools@market)",
        'for f in $files; do echo "$HOME/${f}" $1 $? $(pwd); done',
        "$Deploy $deploy:now $deploy_to $deploy-2 $5 a[$i] $handlers[$name]($request)",
        "[@me](https://a.b)",
    ],
)
def test_only_a_mention_is_cut_after_its_sign(cut):
    assert split(cut.replace("|", ""), SKILLS) == cut.split("|")


def test_any_name_may_be_a_skill_if_codex_does_not_list_them():
    assert split("$deploy ${deploy}", None) == ["$", "deploy ${deploy}"]


def sandboxed(*kinds):
    return {"type": "managed", "file_system": {"type": "restricted", "entries": [{"access": kind} for kind in kinds]}}


PLAN = {"mode": "plan"}


@pytest.mark.parametrize(
    ("settings", "access"),
    [
        ({"permission_profile": sandboxed("read")}, Access.READ_ONLY),
        ({"permission_profile": sandboxed("read", "write"), "approval_policy": "never"}, Access.GUARDED),
        ({"permission_profile": sandboxed("read", "write"), "collaboration_mode": PLAN}, Access.READ_ONLY),
        ({"permission_profile": {"type": "disabled"}, "approval_policy": "on-request"}, Access.FULL),
        ({"permission_profile": {"type": "disabled"}, "collaboration_mode": PLAN}, Access.FULL),
        ({"permission_profile": {"type": "disabled"}, "approval_policy": "untrusted"}, Access.GUARDED),
        ({"permission_profile": {"type": "external"}}, Access.GUARDED),
        ({"sandbox_policy": {"type": "read-only"}}, Access.READ_ONLY),
        ({"sandbox_policy": {"type": "danger-full-access"}, "approval_policy": {"granular": {}}}, Access.FULL),
        ({"permission_profile": 5, "sandbox_policy": []}, Access.GUARDED),
    ],
)
def test_what_a_threads_settings_let_it_do(settings, access):
    assert access_in_row(settings) is access


def test_the_same_as_its_server_spells_them():
    assert access_in_answer({"sandbox": {"type": "readOnly"}}) is Access.READ_ONLY
    assert access_in_answer({"sandbox": {"type": "workspaceWrite"}, "collaborationMode": PLAN}) is Access.READ_ONLY
    assert access_in_answer(None) is Access.GUARDED


@pytest.mark.parametrize(
    ("title", "prompt", "shown"),
    [
        ("pw is hunter2", "pw is\nhunter2", ""),
        ("log in with the password hunt…", "log in with the password hunter2", ""),
        ("Review", "Review the change", "Review"),
        ("Fix the login", "", "Fix the login"),
    ],
)
def test_a_name_that_is_the_first_prompt_is_no_title(title, prompt, shown):
    assert unless_prompt(title, prompt) == shown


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
