"""Consultants, with a stand-in for pi. tests/real/test_consultants.py shows that the real programs cannot write."""

import json
import re
import sys
from functools import partial

import psutil
import pytest

from tests.rig import standin_claude
from tests.rig.consulting import RULE, StandInPi, call_from_project, git, leftovers, make_project
from tests.rig.model import say
from tests.rig.node import message_id, only, refused
from tests.rig.world import alive, contents, merge_json, wait

SECRET = "hunter2-of-the-caller"


@pytest.fixture
def pi(world):
    make_project(world)
    return StandInPi(world)


@pytest.fixture
def call(node):
    return partial(call_from_project, node)


def address_of(result):
    return only(result["messages"])["address"]


def answers(result):
    return [one["text"] for one in result["replies"]]


def nothing_is_left(node):
    wait(lambda: not leftovers(node.world, node.process.pid), what=lambda: f"the end of {leftovers(node.world)}")


def test_a_request_to_a_harness_with_no_session_is_answered_by_a_consultant(node, pi):
    done = node.run("ask", "pi", "Review this.", stdin="the piped diff")

    assert (done.returncode, done.stdout) == (0, "Looks fine.\n")
    assert "read-only consultant" in done.stderr
    assert re.search(r"Review this\.\s+the piped diff", only(pi.runs).prompt)
    shown = node.show(only(node.call("log")["messages"])["message_id"])
    assert (shown["outcome"], shown["answer"], shown["to_title"]) == ("answered", "Looks fine.", "pi consultant")
    assert (shown["cost"]["input_tokens"], shown["cost"]["output_tokens"]) == (1000, 20)
    assert re.search(r"cost +[\d.]+ s, 1,000 tokens in, 20 out", node.run("show", shown["message_id"]).stdout)
    nothing_is_left(node)
    assert node.call("list")["recipients"] == node.call("needs")["needs"] == []


def test_several_run_side_by_side_and_none_is_taken_for_its_harness(node, pi, call):
    node.configure(consult={"command": {"other-agent": ["pi"]}})
    node.restart()
    pi.hold()
    both = call("send", to=["pi", "other-agent"], text="Review this.")
    third = call("send", to="pi", text="And this.")
    pi.wait_for_runs(3)

    rows = [node.wait_status(one["address"], "busy") for one in (*both["messages"], *third["messages"])]
    assert [(row["harness"], row["access"]) for row in rows] == [
        ("pi", "read-only"),
        ("other-agent", "guarded"),
        ("pi", "read-only"),
    ]
    assert re.search(r"busy.*pi consultant|pi consultant.*busy", node.run("list").stdout)
    with refused("not_found"):
        call("send", to="all", text="Everyone, stop.")


def test_mail_resumes_it_with_its_history_its_restrictions_and_its_account(world, node, pi, call):
    account = {"PI_CODING_AGENT_DIR": str(world.home / "second-account")}
    first = call("send", to="pi", text="Review this.", model="large", effort="high", wait=60, env=account)
    node.restart()
    pi.says("The first.")

    replied = node.cli("reply", message_id(first), "Which is worse?", env={"SECRET": SECRET})
    assert answers(node.call("replies", message_id=message_id(replied), wait=60)) == ["The first."]
    assert answers(call("send", to=address_of(first), text="Why?", wait=60)) == ["The first."]
    assert answers(call("start", resume=address_of(first), text="Sure?", wait=60)) == ["The first."]

    opening, *later = pi.runs
    assert " ".join(opening.arguments).endswith("--no-approve --model large --thinking high")
    assert [run.arguments for run in later] == [[*opening.arguments, "--session", "pi-conversation"]] * 3
    assert {run.account for run in pi.runs} == set(account.values())
    assert later[0].secret == SECRET
    with refused("bad_request"):
        call("start", resume=address_of(first), text="Now fix it.", access="full")


def test_its_answers_survive_kill_9_and_arrive_once(world, node, pi):
    lead = standin_claude.start(node, "Lead")
    pi.hold()
    first = lead.call("start", harness="pi", text="Review this.", access="read-only")
    second = lead.call("send", to=first["address"], text="And the tests.")
    pi.wait_for_runs(1)
    node.kill()
    pi.release()
    wait(lambda: list(node.state.glob("consultants/*/*.end")), what="the run to end")
    node.start()

    for request in (first, second):
        assert node.wait_state(message_id(request), "answered")["answer"] == "Looks fine."
    node.wait_state(node.send(lead.id, world.script(say("done"))), "answered")  # mail arrives in order
    assert lead.times_seen("Looks fine.") == 2
    assert len(pi.runs) == 2
    node.wait_status(first["address"], "parked")


def test_if_its_keeper_is_killed_its_run_ends_and_its_next_mail_resumes_it(world, node, pi, call):
    pi.hold()
    first = call("send", to="pi", text="Review this.")
    second = call("send", to=address_of(first), text="And the tests.")
    pi.wait_for_runs(1)
    (stored,) = node.state.glob("consultants/*/scratch/keeper.json")
    keeper = psutil.Process(json.loads(stored.read_text())["process"][0])
    run = keeper.children()
    keeper.kill()

    wait(lambda: not any(alive(process.pid) for process in run), what="the run to end")
    assert node.call("replies", message_id=message_id(first), wait=60)["outcome"] == "exited"
    pi.release()
    assert node.wait_state(message_id(second), "answered")["answer"] == "Looks fine."


def test_the_callers_environment_reaches_it_and_is_written_nowhere(world, node, pi):
    pi.hold()
    sent = node.cli("send", "pi", "Review this.", env={"SECRET": SECRET})
    pi.wait_for_runs(1)

    assert only(pi.runs).secret == SECRET
    assert not [line for line in leftovers(world) if SECRET in line]
    assert not [file for file, content in contents(node.state).items() if SECRET.encode() in content]
    pi.release()
    node.wait_state(message_id(sent), "answered")
    assert SECRET not in node.log


@pytest.mark.parametrize(("action", "outcome"), [("cancel", "interrupted"), ("close", "exited")])
def test_it_can_be_ended_and_then_goes_on_from_what_it_was_told(node, pi, call, action, outcome):
    pi.hold()
    sent = call("send", to="pi", text="Review the shop.")
    pi.wait_for_runs(1)
    node.cli(action, message_id(sent) if action == "cancel" else address_of(sent))

    assert node.show(message_id(sent))["outcome"] == outcome
    nothing_is_left(node)
    pi.release()
    assert answers(call("send", to=address_of(sent), text="Go on.", wait=60)) == ["Looks fine."]
    assert "Review the shop." in pi.runs[1].prompt


@pytest.mark.settings(consult={"deadline": 0.2})
def test_the_deadline_ends_it_with_all_that_it_started(world, node, pi, call):
    world.program("pi", "trap '' TERM; sleep 600 & sleep 600")
    asked = call("send", to="pi", text="Review this.", wait=60)

    assert asked["outcome"] == "error"
    assert "deadline" in asked["reason"]
    assert "`consult.deadline`" in asked["reason"]
    nothing_is_left(node)


@pytest.mark.parametrize(
    ("error", "outcome", "words"),
    [
        ("401 Incorrect API key: sk-0123456789abcdefghijklmn", "error", "not logged in.*key: ….*`/login`"),
        ("429 You have hit your usage limit", "limit", "usage limit.*another harness"),
        ('Model "gtp" not found', "error", "model is unknown.*leave `model` out"),
        ("the provider is on fire", "error", "the provider is on fire"),
    ],
)
def test_a_failure_gives_its_reason_and_a_remedy(pi, call, error, outcome, words):
    pi.says("Let me look.", error=error)
    asked = call("send", to="pi", text="Review this.", wait=60)

    assert (asked["outcome"], asked["replies"]) == (outcome, [])
    assert re.search(words, asked["reason"]), asked["reason"]


def test_an_agent_consults_unasked_only_a_harness_that_is_wired_and_known_here(world, node, pi):
    lead = standin_claude.start(node, "Lead")

    def is_refused(why, **options):
        with refused("denied" if options else "not_found") as caught:
            lead.call("send", to="pi", text="Review this.", **options)
        assert why in caught.value.error["detail"]
        assert 'access: "read-only"' in caught.value.remedy

    is_refused("not wired")
    node.cli("install", "pi")
    merge_json(world.home / ".pi/agent/trust.json", {str(world.root): True, str(world.root / "other"): True})
    is_refused("neither trusted nor used")
    is_refused("neither trusted nor used", fresh=True)
    assert pi.runs == []

    merge_json(world.home / ".pi/agent/trust.json", {str(world.work): True})
    asked = lead.call("send", to="pi", text="Review this.", wait=60)
    assert answers(asked) == ["Looks fine."]
    assert only(asked["messages"])["consultant"] is True
    assert node.show(message_id(asked))["pass"] == 1


def test_fresh_passes_over_a_live_session(world, node, pi):
    live = standin_claude.start(node, "Lead")
    world.program("claude", """echo '{"type": "assistant", "message": {"content": [{"text": "A fresh look."}]}}'""")

    assert node.run("ask", "claude", world.script(say("The live one."))).stdout == "The live one.\n"
    assert node.run("ask", "claude", "Review this.", "--fresh").stdout == "A fresh look.\n"
    assert live.times_seen("Review this.") == 0


def test_a_repository_of_the_whole_home_is_no_project(world, node, pi):
    git(world, "init", "--quiet", cwd=world.home)
    (world.home / "AGENTS.md").write_text("Of the whole home.")
    (notes := world.home / "notes").mkdir()
    world.program("pi", f'echo "$XMSG_READABLE" > {world.root}/readable; cat > {world.root}/prompt')

    node.run("start", "pi", "Look.", "--access", "read-only", "--cwd", str(notes), "--wait", "60")

    assert json.loads((world.root / "readable").read_text())[0] == str(notes)
    assert "Of the whole home." not in (world.root / "prompt").read_text()


def test_opencode_is_refused_if_a_plugin_of_the_persons_would_run(world, node):
    world.program("opencode", "echo 1.19.5")
    (settings := world.home / ".config/opencode/opencode.json").parent.mkdir(parents=True)
    settings.write_text('{"plugin": ["mine"], "model": ')
    assert f"cannot read {settings} as JSON" in node.run("ask", "opencode", "Look.").stderr

    merge_json(world.home / ".opencode/opencode.json", {"plugin": ["mine"]})
    assert "it would run the plugins or tools in" in node.run("ask", "opencode", "Look.").stderr


@pytest.mark.settings(start={"limit": 1})
def test_it_has_a_place_under_the_limit_while_it_runs(node, pi, call):
    pi.hold()
    first = call("send", to="pi", text="One.")
    with refused("denied"):
        call("send", to="pi", text="Two.")
    pi.release()
    node.wait_state(message_id(first), "answered")

    assert answers(call("send", to="pi", text="Two.", wait=60)) == ["Looks fine."]


def test_what_is_refused_starts_nothing(world, node, pi, call):
    for code, fields in (
        ("not_found", {"to": "pi", "fyi": True}),
        ("not_found", {"to": ["pi", "nobody"]}),
        ("not_found", {"to": "antigravity"}),
        ("bad_request", {"to": "all", "fresh": True}),
        ("bad_request", {"to": "pi", "model": "--yolo"}),
        ("too_large", {"to": "pi", "text": "x" * 300_000}),
    ):
        with refused(code):
            call("send", **{"text": "Review this.", **fields})
    with refused("not_found") as caught:
        call("send", to="pi", text="Review this.", env={"PATH": str(world.root)})
    assert "no program 'pi'" in caught.value.error["detail"]

    node.configure(consult={"enabled": False})
    node.restart()
    with refused("not_found"):
        call("send", to="pi", text="Review this.")
    with refused("disabled"):
        call("start", harness="pi", text="Review this.", access="read-only")
    assert (pi.runs, node.recipients()) == ([], {})


@pytest.mark.settings(consult={"command": {"shout": [sys.executable, "-c", "print(open(0).read().upper())"]}})
def test_any_program_can_be_consulted_but_is_not_vouched_for(node, pi, call):
    first = call("send", to="shout", text="Review this.", wait=60)
    second = call("reply", message_id=message_id(first), text="Why?", wait=60)

    assert "cannot vouch" in only(first["messages"])["note"]
    assert RULE.upper() in only(answers(first))
    assert re.search(r"REVIEW THIS\..*YOUR ANSWER.*WHY\?", only(answers(second)), re.DOTALL)
    with refused("not_found") as caught:
        standin_claude.start(node, "Lead").call("send", to="shout", text="Review this.")
    assert "cannot vouch" in caught.value.error["detail"]


def test_one_with_no_shell_gets_the_changes_and_no_program_of_gits_runs(world, node, call):
    """Also in a subfolder, before the first commit, and with a submodule that has a filter of its own."""
    inner, trap = world.work / "inner", world.root / "trap"
    inner.mkdir()
    for folder in (inner, world.work):
        git(world, "init", "--quiet", cwd=folder)
        (folder / "shop.py").write_text("price = 1\n")
    git(world, "add", ".", cwd=inner)
    git(world, "commit", "--quiet", "--message=Open", cwd=inner)
    (world.work / ".gitmodules").write_text('[submodule "inner"]\npath = inner\nurl = ./inner\nignore = none\n')
    git(world, "add", ".")
    git(world, "config", "filter.own.clean", f"touch {trap}; cat", cwd=inner)
    (inner / ".git/info/attributes").write_text("* filter=own\n")
    (inner / "shop.py").write_text("price = 2\n")
    (world.work / "docs").mkdir()
    (world.work / "new file.txt").touch()
    (world.work / "CLAUDE.md").symlink_to(node.config)
    copies = world.root / "copies"
    reading = f"cat > {copies}.prompt; cp -r {node.state}/consultants/*/scratch/git/changes {copies}"
    world.program("pi", f"{reading}; env -u GIT_DIR git status")

    call("start", harness="pi", text="Review this.", access="read-only", cwd="docs", wait=60)

    assert "+price = 1" in (copies / "uncommitted.diff").read_text()
    assert (copies / "untracked.txt").read_text() == "CLAUDE.md\nnew file.txt\n"
    assert "autostart" not in copies.with_suffix(".prompt").read_text()
    assert not trap.exists()
    wait(lambda: not list(node.state.glob("consultants/*/scratch")), what="the copies of the diff to go")
