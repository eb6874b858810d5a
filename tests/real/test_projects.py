"""A harness's name means a live session in the sender's project, on the real programs."""

import pytest

from tests.rig import claude, codex
from tests.rig.node import refused

pytestmark = [pytest.mark.real, pytest.mark.settings(consult={"enabled": False})]  # or a consultant would answer


def test_a_task_goes_neither_to_another_repository_nor_to_a_closed_conversation(node, world):
    for name in ("shop", "client"):
        world.run("git", "init", "-q", name)
    shop = world.work / "shop"
    elsewhere = codex.start(world, cwd=world.work / "client")
    closed = claude.start(world, cwd=shop)
    for session in (elsewhere, closed):
        node.wait_status(session.id, "idle")
    closed.stop()
    node.wait_status(closed.id, "parked")

    for harness, session, status in (("codex", elsewhere, "idle"), ("claude", closed, "parked")):
        with refused("not_found") as caught:
            node.cli("ask", harness, "Review and fix.", stdin="a diff", cwd=shop)
        assert caught.value.error["candidates"] == [node.address(session.id)]
        assert f"{status} in {session.cwd}" in caught.value.error["detail"]
    assert node.call("log")["messages"] == []
