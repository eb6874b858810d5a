"""What reached a real Claude Code session."""

import json

from tests.rig.claude import frames_in, inbox_messages
from tests.rig.world import wait


def mail(session, text=""):
    """The frames in its transcript that contain text, including any that joined a running turn."""
    return [frame for content in inbox_messages(session.transcript()) for frame in frames_in(content) if text in frame]


def settle(node, session):
    """Earlier mail is in, and no turn runs. Only an answer proves that xmsg has seen the last one end."""
    node.wait_state(node.send(session.id, "that is all"), "answered")
    node.wait_status(session.id, "idle")


def outcome(node, request):
    """Wait until a request has one, and return it with its reason."""
    shown = wait(lambda: (shown := node.show(request))["outcome"] and shown, what=lambda: str(node.show(request)))
    return shown["outcome"], shown["reason"]


def result_with(session, text):
    return json.loads(session.wait(lambda: text in (result := session.tool_result() or "") and result, what=text))
