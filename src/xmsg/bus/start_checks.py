"""What a `start` asks for, and all that would refuse it before anything is made."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from xmsg.bus import environment
from xmsg.bus.accept import Acceptor, Submission
from xmsg.bus.context import Context
from xmsg.bus.directory import Caller
from xmsg.bus.ports import Evidence, Launch
from xmsg.bus.sessions import Sessions
from xmsg.core import escaping
from xmsg.core.access import Clearance
from xmsg.core.addresses import Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.grants import Grant
from xmsg.system.git_commands import OF_ONE_CHECKOUT

NEW_FOLDER = "new"


class StartOptions(NamedTuple):
    harness: str
    caller: Caller  # not the task's sender, if the person asks again in an agent's name
    evidence: Evidence  # the call's, for its environment
    cwd: str = ""
    title: str = ""
    worktree: str = ""  # its branch
    model: str = ""
    effort: str = ""
    access: Grant | None = None  # by default, a resumed session's own
    resume: Recipient | None = None

    @property
    def needs_folder(self) -> bool:
        return not self.resume and (self.cwd == NEW_FOLDER or not (self.cwd or self.caller.cwd))


class Places(NamedTuple):
    """The folders that xmsg makes for workers."""

    state: Path

    @property
    def tasks(self) -> Path:
        return self.state / "tasks"

    @property
    def worktrees(self) -> Path:
        return self.state.resolve() / "worktrees"

    def worktree_of(self, cwd: Path | str) -> Path | None:
        """The top of the one that holds this folder, whether or not it still exists."""
        return next((folder for folder in (Path(cwd), *Path(cwd).parents) if folder.parent == self.worktrees), None)


@dataclass(slots=True)
class StartChecks:
    _context: Context
    _sessions: Sessions
    _acceptor: Acceptor
    _places: Places

    def launch_for(self, task: Submission, options: StartOptions) -> Launch:
        """Raises Refusal. The adapter has yet to check it."""
        caller, parked = options.caller, options.resume
        harness = parked.party.harness if parked else options.harness.strip().lower()
        grant = options.access or Grant.DEFAULT
        if parked:
            grant = self._check_resume(caller, parked, options)
        receiver = parked.party if parked else Party(Address(NEW_FOLDER), Kind.SESSION, harness)
        self._acceptor.check_task(task, receiver, may_be_empty=bool(parked))
        folder = self._folder(caller, options)
        env = environment.of_caller(options.evidence, caller)
        is_in_worktree = bool(options.worktree or self._places.worktree_of(folder))
        if is_in_worktree:
            env = {name: value for name, value in env.items() if name not in OF_ONE_CHECKOUT}
        _check_grant(caller, grant, is_in_worktree=is_in_worktree)
        return Launch(
            harness,
            folder,
            escaping.plain_title(options.title),
            env,
            self._context.settings.start.command_for(harness),
            model=options.model,
            effort=options.effort,
            access=grant,
            resume=parked.address.name if parked else "",
        )

    def _check_resume(self, caller: Caller, parked: Recipient, options: StartOptions) -> Grant:
        """Returns the access that it keeps."""
        name, shown = parked.address.name, self._context.show(parked.address)
        start = self._context.store.names.start(name)
        # Another resume may have finished since `parked` was looked up.
        is_open = self._sessions.is_live(name) or bool(start and start.is_at_dialog)
        if parked.party.kind is not Kind.SESSION or parked.status is not Status.PARKED or is_open:
            remedy = "Send to it as it is. `list` with `parked` shows the others."
            raise Refusal(Code.CONFLICT, f"{shown} is no parked conversation.", remedy)
        if options.cwd or options.worktree or options.harness.strip().lower() not in ("", parked.party.harness):
            detail = "A conversation is resumed in its own folder and harness."
            raise Refusal(Code.BAD_REQUEST, detail, "Leave out `cwd`, `worktree` and `harness`.")
        is_a_worker = start is not None and not start.is_taken
        if caller.party.is_agent and not is_a_worker:
            detail = f"{shown} is the person's own conversation, so only they can resume it."
            raise Refusal(Code.DENIED, detail, "Start a new session, or ask your user to open that one.")
        grant = start.access if start and is_a_worker else Grant.DEFAULT
        if options.access not in (None, grant):  # Codex would restore the conversation's own all the same
            raise Refusal(Code.BAD_REQUEST, f"It keeps the `access` that it has, {grant}.", "Leave `access` out.")
        return grant

    def _folder(self, caller: Caller, options: StartOptions) -> Path:
        """Where it runs, or what its worktree or its new folder is made from."""
        if options.cwd == NEW_FOLDER and options.worktree:
            raise Refusal(Code.BAD_REQUEST, "A new folder has no repository.", "Leave out `cwd` or `worktree`.")
        if options.needs_folder:
            return self._places.state
        folder = Path(caller.cwd, os.path.expanduser(options.resume.cwd if options.resume else options.cwd))
        if folder.is_absolute() and os.path.isdir(folder):
            return folder.resolve()
        if not options.resume:
            remedy = f'Give the full path of a folder that exists, or "{NEW_FOLDER}" for a fresh one.'
        elif self._places.worktree_of(folder):
            remedy = "Its worktree has been removed. Start a new session, with its branch as `worktree`."
        else:
            remedy = "Restore it."
        raise Refusal(Code.BAD_REQUEST, f"{quoted(str(folder), 300)} is no folder.", remedy)


def _check_grant(caller: Caller, grant: Grant, *, is_in_worktree: bool) -> None:
    has_full_access = caller.is_user or caller.clearance is Clearance.FULL
    if grant is Grant.FULL and not has_full_access:
        detail = "Only the person, or a session that has full access itself, can start one with full access."
        raise Refusal(Code.DENIED, detail, 'Use `access` "edit" with a `worktree`, or ask your user.')
    if grant is Grant.EDIT and not is_in_worktree:
        raise Refusal(Code.BAD_REQUEST, '`access` "edit" needs a worktree.', "Give a branch as `worktree`.")
