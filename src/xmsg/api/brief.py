"""A result as a model gets it. It pays for every character, so what repeats or has its usual value is left out."""

import re

from xmsg.core.errors import Json

# The first 48 bits of a UUID: random, or for Codex the millisecond at which the thread began.
_UUID_START = re.compile(r"([0-9a-f]{8}-[0-9a-f]{4})(?:-[0-9a-f]{4}){2}-[0-9a-f]{12}")
# Once a request's answer is there, these say nothing more.
_SAID_BY_ANSWER = {
    "message_id",
    "address",
    "harness",
    "title",
    "state",
    "recipient_status",
    "outcome",
    "reason",
    "ended",
}


def brief(result: Json, here: str) -> Json:
    """`here` is this node's name."""
    if "recipients" in result:
        return result | {"recipients": [_recipient(row) for row in result["recipients"]]}
    if "replies" not in result:
        return result
    answered = {answer.get("reply_to") for answer in result["replies"] if not answer.get("asks")}
    requests = [row for row in result["messages"] if row["message_id"] not in answered or row.keys() - _SAID_BY_ANSWER]
    # Notices come first: their ids prove that the result arrived, and a harness may show only the start of a long one.
    shown = {"notices": result["notices"]} if "notices" in result else {}
    if requests or not result["messages"]:
        shown["messages"] = requests
    shown["replies"] = [_answer(answer, here) for answer in result["replies"]]
    return shown | _without(result, "notices", "messages", "replies", "state", "outcome", "reason")


def _recipient(row: Json) -> Json:
    return {name: value for name, value in row.items() if value and (name, value) != ("kind", "session")}


def _answer(answer: Json, here: str) -> Json:
    """An answer is a reply if it has `reply_to`, and otherwise its id is that of the request."""
    usual = {"reply": ["source"], "transcript": ["source", "reply_to"]}.get(answer["source"], [])
    session = _UUID_START.fullmatch(answer["from"].removesuffix(f"@{here}"))
    return _without(answer, *usual) | {"from": session[1] if session else answer["from"]}


def _without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}
