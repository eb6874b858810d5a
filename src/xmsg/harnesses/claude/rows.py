"""The kinds of row in a transcript, which has one for each block of content."""

from xmsg.core.errors import Json
from xmsg.harnesses.records import dig, string, text_of


def is_message(row: Json) -> bool:
    return row.get("type") in ("user", "assistant")


def origin(row: Json) -> str:
    """Who sent a prompt: `human`, `peer`, `task-notification`, `scheduled` or `teammate`. Empty for any other row."""
    if row.get("type") != "user":
        return string(row, "attachment", "origin", "kind")
    if row.get("isCompactSummary"):  # it bears the origin of the turn that it interrupts
        return ""
    if named := string(row, "origin", "kind"):
        return named
    if row.get("promptSource") == "sdk":  # from a host, such as an editor
        return "human"
    return string(row, "turnOrigin") or ("teammate" if "\n<teammate-message " in prompt(row)[:100] else "")


def frame_id(row: Json) -> str:
    """The `msg_id` of the frame that brought a peer's message."""
    return string(row if row.get("type") == "user" else row.get("attachment"), "origin", "msg_id")


def prompt(row: Json) -> str:
    """A prompt that joins a running turn is an attachment, not a `user` row."""
    return text_of(dig(row, "message", "content") or dig(row, "attachment", "prompt"))


def added_by_hook(row: Json) -> str:
    content = dig(row, "attachment", "content")
    is_added = string(row, "attachment", "type") == "hook_additional_context" and isinstance(content, list)
    return "\n".join(part for part in content if isinstance(part, str)) if is_added else ""


def begins_turn(row: Json) -> bool:
    return row.get("type") == "user" and bool(origin(row)) and not tool_results(row) and not is_interruption(row)


def ends_turn(row: Json) -> bool:
    """No `turn_duration` follows an API error or Esc."""
    return is_fatal_error(row) or row.get("subtype") == "turn_duration" or is_interruption(row)


def is_fatal_error(row: Json) -> bool:
    """After a full context it compacts, and goes on."""
    return bool(row.get("isApiErrorMessage")) and dig(row, "apiErrorParams", "context_full") in (
        None,
        "compaction_failed",
    )


def is_interruption(row: Json) -> bool:
    is_own_note = row.get("type") == "user" and not row.get("origin")
    return is_own_note and prompt(row).startswith("[Request interrupted by user")


def tool_results(row: Json) -> list[str]:
    content = dig(row, "message", "content")
    blocks = content if row.get("type") == "user" and isinstance(content, list) else ()
    return [text_of(block.get("content")) for block in blocks if dig(block, "type") == "tool_result"]
