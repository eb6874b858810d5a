"""The sender's project is the default scope, and mailboxes share one namespace with sessions and harnesses."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.rig.node import message_id, only, refused
from xmsg.system.git import Checkout, checkout

pytestmark = pytest.mark.needs("git")


def reached(result):
    return sorted(message["address"] for message in result["messages"])


def listed(result):
    return sorted(row["address"] for row in result["recipients"])


def repository(world, name, branch):
    world.run("git", "init", "-q", "-b", branch, str(folder := world.root / name))
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    world.run("git", *author, "commit", "-q", "--allow-empty", "-m", "first", cwd=folder)
    return folder


@pytest.fixture
def shop(world):
    return repository(world, "shop", "main")


@pytest.fixture
def far(world, claude):
    """A session in another client's repository."""
    return claude("Payroll", cwd=repository(world, "client", "payroll-fix"))


def test_a_harness_or_a_branch_never_means_a_session_in_another_project(node, claude, shop, far):
    for word in ("claude", "payroll-fix"):
        with refused("not_found") as caught:
            node.cli("send", word, "Review and fix.", "--fyi", cwd=shop)
        assert f"{far.address} ('Payroll' idle in {far.cwd} on payroll-fix)" in caught.value.error["detail"]
    for folder in (shop, node.world.work):  # an agent outside any repository has its folder
        with refused("not_found"):
            claude(cwd=folder).call("send", to="claude", text="Review and fix.", fyi=True)
    assert node.call("log")["messages"] == []


def test_a_project_has_its_subfolders_and_worktrees(node, world, claude, shop, far):
    world.run("git", "worktree", "add", "-q", str(worktree := world.root / "worktree"), cwd=shop)
    (shop / "src").mkdir()
    sender, near = claude(cwd=shop / "src"), claude(cwd=worktree)
    assert reached(sender.call("send", to="claude", text="hello", fyi=True)) == [near.address]
    assert [row["address"] for row in sender.call("list", everywhere=True)["recipients"]] == [near.address, far.address]


def test_an_address_a_name_or_a_title_reaches_anyone_and_so_does_a_sender_outside_any_repository(node, shop, far):
    node.cli("name", far.id, "books")
    for word in (far.id, "books", "payroll"):
        assert reached(node.cli("send", word, "hello", "--fyi", cwd=shop)) == [far.address]
    for word in ("claude", "payroll-fix", "all"):
        for sender in ((), ("--from", "script")):
            assert reached(node.cli("send", word, "hello", "--fyi", *sender)) == [far.address]


def test_a_harness_or_a_branch_never_means_a_parked_conversation(node, claude, shop):
    closed = [claude(cwd=shop), claude(cwd=shop)]
    for session in closed:
        session.stop()
        node.wait_status(session.id, "parked")
    for folder in (shop, None):
        with refused("not_found") as caught:
            node.cli("send", "claude", "Revert the last commit.", "--fyi", cwd=folder)
        assert sorted(caught.value.error["candidates"]) == sorted(session.address for session in closed)
        assert f"parked in {shop}" in caught.value.error["detail"]
        with refused("not_found"):
            node.cli("send", "main", "Revert the last commit.", cwd=folder)


def test_all_and_an_agents_list_stay_in_the_project_and_count_the_rest(node, claude, shop, far):
    sender, near = claude(cwd=shop), claude(cwd=shop)
    both = sorted([near.address, far.address])

    plain = sender.call("list")
    assert (listed(plain), plain["left_out"]) == ([near.address], 1)
    assert "1 more in other projects" in sender.shell("xmsg list").stdout
    assert listed(sender.call("list", query="payroll")) == [far.address]
    assert listed(sender.call("list", everywhere=True)) == both
    assert "Payroll" in sender.shell("xmsg list --everywhere").stdout
    assert far.address in listed(node.cli("list", cwd=shop))  # the person sees all

    sent = sender.call("send", to="all", text="only ours", fyi=True)
    assert (reached(sent), sent["left_out"]) == ([near.address], 1)
    assert "1 more in other projects" in node.run("send", "all", "only ours", cwd=shop).stdout
    assert reached(sender.call("send", to="all", text="for everyone", fyi=True, everywhere=True)) == both
    assert far.address in reached(node.cli("send", "all", "for everyone", "--everywhere", cwd=shop))
    far.settle()
    assert (len(far.mail("for everyone")), far.mail("only ours")) == (2, [])

    with refused("not_found") as alone:
        far.call("send", to="all", text="anyone?")
    assert "2 in other projects" in alone.value.error["detail"]


def test_a_key_with_its_text_is_a_conflict_for_another_recipient(node, claude, shop, far):
    near = claude(cwd=shop)
    first = message_id(node.cli("send", "claude", "Run the tests.", "--key", "k", cwd=shop))
    for to, folder in ((far.id, shop), ("claude", far.cwd), (f"claude,{far.id}", shop)):
        with refused("conflict"):
            node.cli("send", to, "Run the tests.", "--key", "k", cwd=folder)
    with refused("conflict"):
        node.cli("reply", first, "Run the tests.", "--key", "k")
    near.stop()
    node.restart()
    assert message_id(node.cli("send", "Claude", "Run the tests.", "--key", "k", cwd=shop)) == first


def test_a_title_cannot_take_a_harness_name(node, claude, far, shop):
    far.register(name="Codex")
    node.world.wait(lambda: node.recipients()[far.address]["title"] == "Codex")
    with refused("not_found"):
        node.cli("send", "codex", "Review and fix.", "--fyi", cwd=shop)


def test_no_mailbox_takes_a_sessions_name_or_a_harnesss(node, a):
    node.cli("name", a.id, "reviewer")
    for name in ("reviewer", "Codex", "pi"):
        with refused("bad_request"):
            node.cli("send", "user", "hello", "--from", name)
        with refused("bad_request"):
            node.call("listen", name=name)
    with refused("bad_request"):
        node.cli("name", a.id, "codex")
    assert reached(node.call("send", to="reviewer", text="hello")) == [a.address]


def test_a_stored_mailbox_swallows_no_mail_and_loses_none(node, a):
    node.call("inbox", from_="reviewer")
    earlier = message_id(node.call("send", to="reviewer", text="from before"))
    node.call("inbox", from_="other")
    node.stop()
    with closing(sqlite3.connect(node.state / "xmsg.db")) as database, database:  # as the release could leave it
        database.execute("UPDATE names SET alias = 'reviewer' WHERE name = ?", (a.id,))
        database.execute("UPDATE names SET name = 'claude' WHERE name = 'other'")
    node.start()
    for word in ("reviewer", "claude"):
        assert reached(node.call("send", to=word, text="hello")) == [a.address]
    assert only(node.cli("inbox", "--from", "reviewer")["messages"])["message_id"] == earlier
    assert node.show(earlier)["state"] == "delivered"


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch])
def test_the_empty_git_that_a_sandbox_leaves_makes_no_repository(tmp_path, make):
    make(tmp_path / ".git")
    (folder := tmp_path / "notes").mkdir()
    assert checkout(str(folder)) == Checkout(str(folder.resolve()))
