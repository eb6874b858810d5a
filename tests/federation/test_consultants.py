"""Mail from another machine to a parked consultant, which brings no environment to resume it in."""

import pytest

from tests.rig import standin_claude
from tests.rig.consulting import StandInPi, make_project


@pytest.fixture
def link():
    return "direct"


def test_after_a_restart_it_runs_as_its_starter_or_else_the_sender_is_told_what_to_do(net):
    desk, laptop = net.paired("desk", "laptop", own=True)
    make_project(desk.world)
    pi = StandInPi(desk.world)
    lead = standin_claude.start(desk, "Lead", env={"SECRET": "the lead's"})
    consultant = lead.call("start", harness="pi", text="Review this.", access="read-only", wait=60)["address"]

    def follow_up_after_restart(*states):
        desk.wait_status(consultant, "parked")
        desk.restart()
        return laptop.wait_state(laptop.send(consultant, "Which is worst?"), *states)

    follow_up_after_restart("answered")
    assert [run.secret for run in pi.runs] == ["the lead's"] * 2

    lead.stop()
    reason = follow_up_after_restart("failed")["reason"]
    assert "xmsg keeps no keys across a restart, and its starter has gone" in reason
    assert "Send it one message from its own machine" in reason

    assert desk.run("ask", consultant, "Go on.", env={"SECRET": "the person's"}).stdout == "Looks fine.\n"
    desk.wait_status(consultant, "parked")
    asked = laptop.call("send", to=consultant, text="And now?", wait=60)
    assert [one["text"] for one in asked["replies"]] == ["Looks fine."], asked
    assert [run.secret for run in pi.runs[2:]] == ["the person's"] * 2
