"""What reached a real Claude Code session."""

import json


def mail(session, text=""):
    """The inbox messages in its transcript that contain text, including any that joined a running turn."""
    rows = [row.get("attachment", row) for row in session.transcript()]
    peers = [
        row.get("prompt") or row["message"]["content"] for row in rows if row.get("origin", {}).get("kind") == "peer"
    ]
    return [content for content in peers if text in content]


def settle(node, session):
    node.wait_state(node.send(session.id, "that is all", fyi=True))
    node.wait_status(session.id, "idle")


def result_with(session, text):
    return json.loads(session.wait(lambda: text in (result := session.tool_result() or "") and result, what=text))
