"""How `to` is read, and who the caller is taken to be."""

import json

import pytest

from tests.rig.node import message_id, only, refused


def reached(result):
    return sorted(message["address"] for message in result["messages"])


def test_the_ways_to_name_one_session(node, claude):
    b = claude("Review, then ship")
    for to in (b.id, b.address, f"  @{b.address.upper()} ", b.id[:6], "review, THEN ship@here", "claude", [b.id]):
        assert reached(node.call("send", to=to, text="hello")) == [b.address], to


def test_nothing_is_guessed(node, a, b):
    for to in ("nobody", a.id[:5], "Fix", f"{a.id}@elsewhere", f"{a.id}/ghost", "codex"):
        with refused("not_found"):
            node.send(to, "hello")
    with refused("not_found") as near:
        node.send("Fix logn", "hello")
    assert "Fix login" in json.dumps(near.value.error)
    with refused("ambiguous") as both:
        node.send("claude", "hello")
    assert a.id in json.dumps(both.value.error)
    assert b.id in json.dumps(both.value.error)


def test_the_sender_never_matches_itself_and_live_beats_parked(node, claude):
    gone = claude("Twin")
    gone.stop()
    node.wait_status(gone.id, "parked")
    one, two = claude("Twin"), claude("Twin")
    assert reached(one.call("send", to="twin", text="hello", fyi=True)) == [two.address]
    with refused("not_found"):
        one.call("send", to=one.id, text="hello")
    with refused("ambiguous"):
        node.send("twin", "hello")


def test_a_mailbox_beats_a_title(node, claude):
    claude("builds")
    node.call("inbox", from_="builds")
    assert reached(node.call("send", to="Builds", text="hello")) == ["builds@here"]


def test_a_list_is_accepted_or_refused_whole(node, a, b):
    with refused("not_found"):
        node.call("send", to=[a.id, "nobody"], text="never sent")
    sent = node.cli("send", f"fix login, {b.id},@{a.id[:8]}", "for both")

    assert reached(sent) == sorted([a.address, b.address])
    assert b.id in a.got("for both")
    assert a.id in b.got("for both")
    a.settle()
    assert (len(a.mail("for both")), a.mail("never sent")) == (1, [])


def test_all_is_every_other_live_session_and_names_those_it_skips(node, claude, a, b):
    gone, bare = claude(), claude(entry={"messagingSocketPath": None})
    gone.stop()
    node.wait_status(gone.id, "parked")
    node.call("inbox", from_="script")
    a.hook("SubagentStart", agent_id="a1", agent_type="general-purpose")

    sent = a.call("send", to="@all", text="for everyone", fyi=True)

    assert reached(sent) == [b.address]
    assert bare.id in json.dumps(sent["skipped"])
    assert "· to all" in b.got("for everyone")


def test_mail_for_the_user_waits_in_the_inbox_and_shows_a_notification(node, a):
    sent = message_id(a.call("send", to="@user", text="the build is green"))
    node.world.wait(node.world.notifications, what="a notification")
    assert "Fix login" in node.world.notifications()

    inbox = node.cli("inbox")
    assert inbox["address"] == "user@here"
    assert {"message_id": sent, "from": a.address, "text": "the build is green"}.items() <= only(
        inbox["messages"]
    ).items()
    assert node.cli("inbox")["messages"] == []
    node.cli("reply", sent, "ship it")
    assert f"reply to {sent}" in a.got("ship it")


def test_a_broken_notifier_costs_no_mail(node):
    node.world.program("notify-send", "exit 1")
    node.send("user", "--help", from_="script")
    assert only(node.call("inbox")["messages"])["text"] == "--help"


# Callers


def test_a_command_is_the_user_a_mailbox_or_the_agent_that_ran_it(node, a, b):
    assert node.cli("whoami")["address"] == "user@here"
    assert node.show(message_id(node.cli("send", b.id, "hello", "--from", "CI")))["from"] == "ci@here"
    for command in ("xmsg", "env -u CLAUDE_CODE_SESSION_ID xmsg", f"CLAUDE_CODE_SESSION_ID={b.id} xmsg"):
        assert json.loads(a.shell(f"{command} whoami --json").stdout)["address"] == a.address


def test_a_detached_command_is_traced_by_its_session_variables(node, a):
    assert node.cli("whoami", env={"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": a.id})["address"] == a.address
    a.resume()
    node.wait_status(f"{a.id}~2")
    for session in (a.id, "00000000-0000-4000-8000-000000000000"):
        with refused("unknown_caller"):
            node.cli("send", "user", "who am I?", env={"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": session})


def test_an_agent_cannot_send_under_another_name(node, a, b):
    done = a.shell(f"xmsg send {b.id} hello --from script --json")
    assert node.show(message_id(json.loads(done.stdout)))["from"] == a.address


def test_a_mailbox_cannot_take_a_name_that_means_something_else(node, a):
    for name in ("user", "all", "stop", "two words", "a/b", "x@y", "a" * 1000, "[xmsg", "\n", a.id):
        with refused("bad_request"):
            node.send(a.id, "hello", from_=name)
    assert node.show(node.send(a.id, "hello", from_=""))["from"] == "user@here"


CONTAINED = ("unshare", "--pid", "--fork", "--mount-proc")


@pytest.mark.root
def test_a_caller_in_another_pid_namespace_is_never_the_person_and_is_told_what_works(node, a):
    def contained(*args, **env):
        return node.world.run(*CONTAINED, "xmsg", *args, "--json", env=env, check=False)

    unknown_agent = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "00000000-0000-4000-8000-000000000000"}
    for output in (
        contained("send", a.id, "hello"),
        contained("resume"),
        contained("log"),
        contained("whoami", **unknown_agent),
    ):
        assert json.loads(output)["error"] == "unknown_caller"
        assert 'xmsg peer add --via "docker exec -i' in json.loads(output)["remedy"]
    checks = {check["subject"]: check for check in json.loads(contained("doctor"))["checks"]}
    assert (checks["caller"]["ok"], "docs/guide.md" in checks["caller"]["fix"]) == (False, True)
    assert json.loads(contained("inbox", "--from", "build"))["address"] == "build@here"
    # A harness's own sandbox has such a namespace too.
    assert json.loads(a.shell(f"{' '.join(CONTAINED)} xmsg whoami --json").stdout)["address"] == a.address


@pytest.mark.mcp
def test_an_unknown_mcp_client_may_only_list_until_it_has_a_name(node, a):
    stranger = node.mcp()
    assert a.address in [row["address"] for row in stranger.call("list")["recipients"]]
    for name, arguments in {"send": {"to": a.id, "text": "hello"}, "inbox": {}}.items():
        with refused("unknown_caller"):
            stranger.call(name, **arguments)

    named = node.mcp("--name", "editor")
    assert named.call("list")["you"] == "editor@here"
    a.call("send", to="editor", text="for the editor")
    assert only(named.call("inbox")["messages"])["from"] == a.address
