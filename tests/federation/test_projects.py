"""On another machine of the person's, the project is the one whose folder has the same name."""

import pytest

from tests.rig import standin_claude
from tests.rig.node import message_id, only, refused

pytestmark = pytest.mark.needs("git")


@pytest.fixture
def link():
    return "direct"


def repository(node, name):
    node.world.run("git", "init", "-q", str(folder := node.world.root / name))
    return folder


def test_a_harness_on_an_own_peer_is_never_another_projects(net):
    laptop, desk = net.paired("laptop", "desk", own=True)
    shop = repository(laptop, "shop")
    other = standin_claude.start(desk, "Payroll", cwd=repository(desk, "client"))

    def send():
        return laptop.cli("send", "claude@desk", "Review and fix.", "--fyi", cwd=shop)

    desk.kill()
    unheard_of = message_id(send())
    desk.start()
    assert "names no session in particular" in laptop.wait_state(unheard_of, "failed")["reason"]
    with refused("not_found"):
        send()
    same = standin_claude.start(desk, "Shop", cwd=repository(desk, "shop"))
    assert only(send()["messages"])["address"] == same.address
    other.settle()
    assert other.mail("Review and fix.") == []

    agent = standin_claude.start(laptop, cwd=shop)
    assert agent.call("list")["left_out"] == 3  # two sessions, and the mailbox that settled one
    assert same.address in [row["address"] for row in agent.call("list", node="desk")["recipients"]]
    desk.kill()
    with refused("unavailable"):
        send()
