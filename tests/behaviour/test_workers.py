"""Leading other sessions: urgent mail, names, worktrees, and the limit of passes."""

import itertools

import pytest

from tests.rig.mcp_client import Refused
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import tool
from tests.rig.workers import git, make_repository
from tests.rig.world import PATIENCE, wait


@pytest.fixture
def repository(world):
    make_repository(world)


def test_urgent_mail_joins_the_running_turn_ahead_of_waiting_mail_and_shares_its_answer(node, world, a, b):
    gate = Gate(tool("list"))
    task = message_id(a.call("send", to=b.id, text=world.script(gate, say("done without Redis"))))
    wait(gate.reached.is_set)
    node.wait_state(task)
    ordinary = node.send(b.id, "when you have time", fyi=True)
    urgent = message_id(a.call("send", to=b.id, text="no Redis", urgent=True))
    node.wait_state(urgent, "offered")
    wait(lambda: len(b.frames()) == 2)
    assert node.show(ordinary)["state"] == "queued"
    gate.open()

    assert node.wait_state(urgent, "answered")["pass"] == 2
    assert " · urgent" in only(b.joined())
    node.wait_state(ordinary)
    a.settle()
    assert [task in notice for notice in a.mail("receiver's words")] == [True]


def test_urgent_mail_does_not_read_the_answer_of_the_persons_turn(node, b):
    with b.busy(then=tool("list")):
        urgent = node.send(b.id, "what are you doing?", urgent=True, from_="script")
        wait(b.frames)
    read = node.call("replies", message_id=urgent, wait=PATIENCE, from_="script")
    assert (read["outcome"], read["replies"]) == ("taken_over", [])


def test_where_nothing_can_join_a_turn_urgent_mail_goes_first_and_the_sender_is_told(node, b):
    b.prompt()
    b.stop()
    node.wait_status(b.id, "parked")
    node.send(b.id, "ordinary")
    assert "goes first" in only(node.cli("send", b.id, "pressing", "--urgent")["messages"])["note"]
    resumed = b.resume()
    resumed.got("ordinary")
    assert ["pressing" in mail for mail in resumed.mail()] == [True, False]


@pytest.mark.settings(allow_urgent=False)
def test_urgent_mail_can_be_switched_off(node, b):
    with refused("disabled"):
        node.send(b.id, "now", urgent=True)


def test_a_name_survives_resume_moves_and_comes_before_titles(node, claude, a, b):
    def named(word):
        return only(node.call("send", to=word, text="hello", fyi=True)["messages"])["address"]

    assert node.cli("name", "Fix login", "review")["name"] == "review"
    a.prompt()
    a.stop()
    node.restart()
    a.resume()
    assert named("Review") == a.address
    node.cli("name", b.id, "review")
    assert (named("review"), "name" in node.recipients()[a.address]) == (b.address, False)
    node.call("inbox", from_="ci")
    for bad in ("ci", "all", "two words"):
        with refused("bad_request"):
            node.cli("name", b.id, bad)


@pytest.mark.needs("git")
def test_a_harness_prefers_the_senders_worktree_and_a_branch_is_a_target(node, world, claude, repository, a, b):
    git(world, "worktree", "add", "-b", "fix/cents", str(other := world.root / "other"))
    worker = claude("Worker", cwd=other)
    assert only(a.call("send", to="claude", text="hi", fyi=True)["messages"])["address"] == b.address
    assert only(a.call("send", to="fix/cents", text="hi", fyi=True)["messages"])["address"] == worker.address
    with refused("ambiguous") as caught:
        worker.call("send", to="main", text="hi")
    assert f"('Review' in {world.work} on main)" in caught.value.error["detail"]


@pytest.mark.needs("git")
def test_a_bad_branch_model_or_target_is_refused_before_anything_is_made(node, world, repository, a):
    world.program("claude", "exit 1")
    faults = [({"worktree": name}, "bad_request") for name in ("-D", "a..b", "@{-1}", "a\0b", "HEAD")]
    faults += [({"worktree": "main"}, "conflict"), ({"worktree": "ok", "model": "--yolo"}, "bad_request")]
    faults += [({"resume": "nobody-at-all"}, "not_found"), ({"resume": a.id}, "conflict")]
    faults += [({"worktree": "ok"}, "unavailable")]  # the program fails
    for fields, code in faults:
        with refused(code):
            node.call("start", harness="claude", text="task", cwd=str(world.work), **fields)
    assert git(world, "branch", "--format=%(refname:short)").split() == ["main"]
    assert len(git(world, "worktree", "list").splitlines()) == 1
    with refused("denied"):
        node.cli("close", a.id)


@pytest.mark.settings(passes=1)
def test_the_first_refusal_asks_the_person_who_can_allow_more(node, a, b):
    with b.busy():
        a.call("send", to=b.id, text="one", fyi=True)
        for _ in range(2):
            with refused("too_many_passes"):
                a.call("send", to=b.id, text="two", fyi=True)
        assert f"xmsg allow {a.address}" in only(node.call("inbox")["messages"])["text"]
        assert "denied" in a.shell(f"xmsg allow {a.id}").stderr
        node.restart()
        assert node.cli("allow", "Review", "2") == {"passes": 2, "told": [a.address]}
        a.got("2 more passes")
        for text in ("two", "three"):
            a.call("send", to=b.id, text=text, fyi=True)
        with refused("too_many_passes"):
            a.call("send", to=b.id, text="four", fyi=True)
        assert len(node.call("inbox")["messages"]) == 1


def passes_left(session, other):
    for count in itertools.count():
        try:
            session.call("send", to=other.id, text=f"note {count}", fyi=True)
        except Refused as refusal:
            if refusal.code != "too_many_passes":
                raise
            return count
    return None


@pytest.mark.settings(passes=1)
def test_a_budget_for_an_idle_session_goes_to_the_chain_that_its_next_prompt_opens(node, a, b):
    assert node.cli("allow", a.id, "3") == {"passes": 3, "told": [], "next_prompt": True}
    node.restart()
    with b.busy():
        a.prompt()
        assert passes_left(a, b) == 4
        a.prompt()
        assert passes_left(a, b) == 1


@pytest.mark.settings(passes=1)
def test_a_budget_for_a_session_at_work_outlasts_the_persons_help_to_a_worker(node, world, a, b):
    with a.busy():
        assert node.cli("allow", a.id, "3") == {"passes": 3, "told": []}
        node.wait_state(message_id(a.call("send", to=b.id, text="a task", fyi=True)))
        node.wait_status(b.id, "idle")
        with b.busy():
            assert passes_left(a, b) == 4
