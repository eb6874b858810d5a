"""Reads Claude Code's `peer_message_status` frames."""

from collections.abc import Iterator

from xmsg.bus.ports import OfferStatus
from xmsg.core.errors import Json
from xmsg.core.escaping import well_formed
from xmsg.harnesses.claude import ids

_SETTING = 'Claude Code\'s setting `"crossSessionInbound": "accept"` lets messages in without asking'
_MEANINGS = {
    "held": (OfferStatus.HELD, f"it waits for the person's approval in that session. {_SETTING}"),
    "delivered": (OfferStatus.RELEASED, ""),
    "denied": (OfferStatus.REFUSED, "the person denied it in that session"),
    "refused": (OfferStatus.REFUSED, "that session's `crossSessionInbound` setting refused it"),
    "expired": (OfferStatus.REFUSED, f"it was held for the person's approval, and none came. {_SETTING}"),
    "dropped": (OfferStatus.DROPPED, "Claude Code dropped it"),
}


def read(frame: Json) -> Iterator[tuple[str, OfferStatus, str, int]]:
    """The message id, receipt, reason and attempt of each message of ours that it names. Drops come in batches."""
    status = "refused" if frame.get("status_detail") == "refused" else str(frame.get("status"))
    if status not in _MEANINGS:
        return
    receipt, reason = _MEANINGS[status]
    if isinstance(why := frame.get("drop_reason"), str):
        reason += f" ({well_formed(why[:40])})"
    batch = frame.get("dropped_msg_ids")
    named = map(ids.from_uuid, [frame.get("orig_msg_id"), *(batch if isinstance(batch, list) else ())])
    for message_id, attempt in dict.fromkeys(filter(None, named)):
        yield message_id, receipt, reason, attempt
