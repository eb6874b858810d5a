"""What reached a real Claude Code session."""

import json

from tests.rig.claude import frames_in, inbox_messages


def mail(session, text=""):
    """The frames in its transcript that contain text, including any that joined a running turn."""
    return [frame for content in inbox_messages(session.transcript()) for frame in frames_in(content) if text in frame]


def settle(node, session):
    node.wait_state(node.send(session.id, "that is all", fyi=True))
    node.wait_status(session.id, "idle")


def result_with(session, text):
    return json.loads(session.wait(lambda: text in (result := session.tool_result() or "") and result, what=text))
