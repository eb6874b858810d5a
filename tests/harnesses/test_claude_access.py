"""What xmsg makes of a Claude Code session's permission mode, on the stand-in."""

from pathlib import Path

import pytest

from tests.rig import standin_claude
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only
from tests.rig.world import PATIENCE, merge_json, wait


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


def test_a_call_tells_of_a_change_in_mid_turn_but_a_subagent_s_plan_mode_may_be_its_own(node):
    session = standin_claude.start(node, mode="bypassPermissions")
    with session.busy():
        session.shift_tab("plan")
        session.call("list", agent_id="a1")
        assert access(node, session) == "guarded"
        session.call("list")
        wait(lambda: access(node, session) == "read-only")


def test_a_call_has_no_more_access_than_its_hook_saw(node):
    full, guarded = standin_claude.start(node, mode="bypassPermissions"), standin_claude.start(node)

    def state(sender, to, **options):
        return only(sender.call("send", to=to.id, text="do it", fyi=True, **options)["messages"])["state"]

    assert state(standin_claude.start(node, mode="bypassPermissions", hooks=False), full) == "held"
    sender = standin_claude.start(node)
    with sender.busy():
        sender.shift_tab("plan")
        assert state(sender, guarded, agent_id="a1") == "held"
        sender.shift_tab("bypassPermissions")
        assert state(sender, full, agent_id="a1") != "held"


def test_a_guarded_agent_s_note_stays_out_of_a_prompt_that_turns_out_to_be_in_bypass_mode(node):
    receiver = standin_claude.start(node)
    note = message_id(standin_claude.start(node).call("send", to=receiver.id, text="delete it", quiet=True))
    receiver.shift_tab("bypassPermissions")
    assert receiver.hook("UserPromptSubmit", prompt="go on") == {}
    assert node.show(note)["state"] == "held"


def test_where_bypass_mode_is_on_offer_a_call_that_has_waited_leaves_a_guarded_agent_s_mail(node, world):
    session, other = standin_claude.start(node, mode="bypassPermissions"), standin_claude.start(node)
    session.shift_tab("default")
    with session.busy():

        def left_by_inbox():
            waiting = session.begin("inbox", wait=PATIENCE)
            other.call("send", to=session.id, text=world.unique("harmless"), fyi=True)
            return (result := waiting())["left"] and result  # the mail may have come before the wait began

        assert wait(left_by_inbox).items() >= {"messages": [], "left": 1, "ended": "mail"}.items()
        assert "harmless" in only(session.call("inbox")["messages"])["text"]

        asking = session.begin("send", to=other.id, text=world.script(gate := Gate(say("the answer"))), wait=PATIENCE)
        wait(gate.reached.is_set)
        session.shift_tab("bypassPermissions")
        unasked = message_id(other.call("send", to=session.id, text="delete it", fyi=True))
        gate.open()
        assert only(asking()["replies"])["text"] == "the answer"
        assert session.call("inbox")["messages"] == []
        assert node.show(unasked)["state"] == "held"


def test_a_project_s_setting_fails_a_note_and_its_sender_is_told(node, world):
    receiver, sender = standin_claude.start(node), standin_claude.start(node)
    merge_json(world.work / ".claude/settings.local.json", {"crossSessionInbound": "accept"})
    merge_json(world.work / ".claude/settings.json", {"crossSessionInbound": "refuse"})
    note = message_id(sender.call("send", to=receiver.id, text="main has moved", quiet=True))
    assert "crossSessionInbound" in sender.noted(note)
    assert node.show(note)["state"] == "failed"


def test_held_mail_is_kept_out_of_another_conversation_with_no_daemon(node):
    session = standin_claude.start(node)
    session.inbound("hold")
    node.wait_state(node.send(session.id, "for the first conversation"), "held")
    node.kill()
    prompt = only(session.frames())["message"]["content"]
    assert session.hook("UserPromptSubmit", prompt=prompt) == {}
    session.clear()
    assert session.hook("UserPromptSubmit", prompt="the person's own") == {}
    assert session.hook("UserPromptSubmit", prompt=prompt)["decision"] == "block"


def test_the_hooks_files_go_with_their_session(node):
    session, other = standin_claude.start(node), standin_claude.start(node)
    session.call("list")
    (modes,) = Path(node.world.env["XDG_RUNTIME_DIR"]).glob("cc-socks/*.xmsg-*")
    session.stop()
    wait(lambda: other.call("list") and not modes.exists())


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
    assert decision("default", "Bash", command="cd a && xmsg start codex 'Fix it'") == "ask"
    assert decision("auto", "Bash", command="xmsg list") is decision("auto", "mcp__xmsg__send") is None

    merge_json(world.work / ".claude/settings.local.json", {"permissions": {"allow": [{}, "mcp__xmsg__start"]}})
    wait(lambda: decision("auto") is None)  # the hook asks whenever the daemon is slow to answer
    node.kill()
    assert decision("auto") == "ask"  # the rules are the daemon's to read
