"""What xmsg makes of a Claude Code session's permission mode, on the stand-in."""

import pytest

from tests.rig import standin_claude
from tests.rig.world import merge_json, wait


def access(node, session):
    return node.wait_status(session.id)["access"]


@pytest.mark.parametrize(
    ("mode", "expected"), [("bypassPermissions", "full"), ("acceptEdits", "guarded"), ("new", "guarded")]
)
def test_the_mode_is_known_from_the_start_and_from_each_turn(node, mode, expected):
    assert access(node, standin_claude.start(node, mode=mode)) == expected

    session = standin_claude.start(node, mode="bypassPermissions" if expected == "guarded" else "default")
    session.shift_tab(mode)
    session.prompt()
    node.restart()
    assert access(node, session) == expected


def test_plan_mode_counts_only_in_a_turn_since_an_idle_session_may_have_left_it(node):
    session = standin_claude.start(node, mode="plan")
    with session.busy():
        wait(lambda: access(node, session) == "read-only")
    assert node.wait_status(session.id, "idle")["access"] == "guarded"


def test_a_call_tells_of_a_change_in_mid_turn_but_a_subagent_s_does_not(node):
    session = standin_claude.start(node, mode="bypassPermissions")
    with session.busy():
        session.shift_tab("plan")
        session.call("list", agent_id="a1")
        assert access(node, session) == "full"
        session.call("list")
        wait(lambda: access(node, session) == "read-only")


def test_the_mode_outlasts_clear_but_not_the_process(node):
    session = standin_claude.start(node)
    session.shift_tab("bypassPermissions")
    session.prompt()
    assert access(node, session) == "full"
    first = session.id
    session.clear()
    assert access(node, session) == "full"

    session.stop()
    node.wait_status(first, "parked")
    assert access(node, standin_claude.start(node, session_id=first)) == "guarded"


def test_the_person_is_asked_before_start_in_each_mode_that_would_not_ask(node, world):
    session = standin_claude.start(node)

    def decision(mode, tool="mcp__xmsg__start", **arguments):
        output = session.hook("PreToolUse", permission_mode=mode, tool_name=tool, tool_input=arguments)
        return output.get("hookSpecificOutput", {}).get("permissionDecision")

    assert [decision(mode) for mode in ("auto", "bypassPermissions", "plan", "default")] == ["ask"] * 3 + [None]
    assert decision("auto", "Bash", command="cd a && xmsg  start codex 'Fix it'") == "ask"
    assert decision("auto", "Bash", command="xmsg list") is decision("auto", "mcp__xmsg__send") is None

    merge_json(world.work / ".claude/settings.local.json", {"permissions": {"allow": [{}, "mcp__xmsg__start"]}})
    wait(lambda: decision("auto") is None)  # the hook asks whenever the daemon is slow to answer
    node.kill()
    assert decision("auto") == "ask"  # the rules are the daemon's to read
