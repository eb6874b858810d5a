"""What a thread's settings let it do. Codex spells them one way in its rollouts, and another way on its socket."""

from typing import Any

from xmsg.core.access import Access
from xmsg.harnesses.records import dig, string

_SANDBOXES = {
    "read-only": Access.READ_ONLY,
    "readOnly": Access.READ_ONLY,
    "danger-full-access": Access.FULL,
    "dangerFullAccess": Access.FULL,
}


def access_in_row(settings: Any) -> Access:
    """From a rollout's `turn_context` or `thread_settings`."""
    if profile := dig(settings, "permission_profile"):
        sandbox = _allowed_by(profile)
    else:
        sandbox = _SANDBOXES.get(string(settings, "sandbox_policy", "type"), Access.GUARDED)
    return _access(sandbox, string(settings, "approval_policy"), string(settings, "collaboration_mode", "mode"))


def access_in_answer(resumed: Any) -> Access:
    """From what `thread/resume` returns."""
    sandbox = _SANDBOXES.get(string(resumed, "sandbox", "type"), Access.GUARDED)
    return _access(sandbox, string(resumed, "approvalPolicy"), string(resumed, "collaborationMode", "mode"))


def _allowed_by(profile: Any) -> Access:
    match profile:
        case {"type": "disabled"} | {"type": "managed", "file_system": {"type": "unrestricted"}}:
            return Access.FULL
        case {"type": "managed", "file_system": {"type": "restricted", "entries": list(entries)}}:
            can_write = any(dig(entry, "access") == "write" for entry in entries)
            return Access.GUARDED if can_write else Access.READ_ONLY
    return Access.GUARDED


def _access(sandbox: Access, approval: str, mode: str) -> Access:
    """Plan mode is only an instruction to the model, so it does not make up for a missing sandbox."""
    if sandbox is Access.FULL:
        # Under the other policies Codex asks only in order to leave its sandbox.
        return Access.GUARDED if approval == "untrusted" else Access.FULL
    return Access.READ_ONLY if mode == "plan" else sandbox
