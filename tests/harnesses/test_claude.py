"""The Claude Code adapter's own faults, on the stand-in."""

import sys

from tests.rig import standin_claude
from tests.rig.node import only
from tests.rig.world import PATIENCE, wait

# macOS gives no pid for a peer that has already closed its end.
NO_PEER_PID = """
import types
from xmsg import daemon
from xmsg.harnesses.claude import inbox
inbox.credentials = types.SimpleNamespace(peer_pid=lambda writer: 0)
daemon.serve({})
"""


def test_a_lost_idle_probe_is_sent_again(node):
    session = standin_claude.start(node)
    session.inbound("swallow", "lose probe")
    node.wait_state(node.send(session.id, "lost twice over"))
    session.settle()
    assert len(session.mail("lost twice over")) == 1


def test_a_native_reply_with_no_pid_is_traced_by_its_address(cold_node, world):
    world.spawn(sys.executable, "-c", NO_PEER_PID)
    wait(cold_node.answers)
    standin_claude.start(cold_node, "Bystander")
    session = standin_claude.start(cold_node)
    cold_node.wait_state(cold_node.send(session.id, "a question"))
    session.send_message(only(session.frames())["from"], "a native answer")
    reply = only(cold_node.call("inbox", wait=PATIENCE)["messages"])
    assert (reply["from"], reply["text"]) == (session.address, "a native answer")
