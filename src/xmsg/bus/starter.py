"""`start`: a new session, with the caller's text as its first message."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.guards import Guards
from xmsg.bus.passes import Passes
from xmsg.bus.ports import Launch, Unreachable
from xmsg.bus.sending import Letter, Post, Sent
from xmsg.bus.sessions import Sessions
from xmsg.core import escaping
from xmsg.core.addresses import Address, Kind, Party
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.system import processes

NEW_FOLDER = "new"


@dataclass(slots=True)
class Opened:
    sent: Sent
    attach: str
    blocked: str = ""


@dataclass(slots=True)
class Starter:
    context: Context
    adapters: Adapters
    sessions: Sessions
    guards: Guards
    passes: Passes
    post: Post
    _under_way: int = 0

    async def start(self, letter: Letter, harness: str, cwd: str, title: str, path: str) -> Opened:
        settings, names, sender = self.context.settings, self.context.store.names, letter.caller.party
        if sent := await self.post.repeated(letter):
            return Opened(sent, names.attach_command(sent.messages[0][1].address.name))
        if not (found := self.adapters.serving(harness := harness.strip().lower())):
            known = ", ".join(one.name for one in self.adapters.harnesses())
            raise Refusal(Code.NOT_FOUND, f"xmsg knows no harness called {quoted(harness)}.", f"Use one of: {known}.")
        self._check(sender, harness, letter.text)
        folder, title = self._folder(cwd, letter.caller.cwd), escaping.plain_title(title)
        self._under_way += 1
        try:
            started = await found[0].start(Launch(harness, folder, title, path, settings.start.command_for(harness)))
        except Unreachable as error:
            raise Refusal(Code.UNAVAILABLE, f"{found[1].label} did not start: {error}", "Run `xmsg doctor`.") from error
        finally:
            self._under_way -= 1
        party = Party(Address(started.conversation), Kind.SESSION, harness, title)
        if not self.sessions.forks(started.conversation):
            names.remember(party, str(folder), self.context.calendar())
        names.add_start(started.conversation, started.attach, started.process)
        return Opened(await self.post.send(letter, [party]), started.attach, started.blocked)

    def _check(self, sender: Party, harness: str, text: str) -> None:
        """Whatever would refuse the message must do so before there is a session with nothing to do."""
        self.guards.check_switch()
        self.guards.check_running(sender)
        self.guards.check_text(text)
        self.guards.check_harness(harness, text)
        self.passes.number(sender, Party(Address(NEW_FOLDER), Kind.SESSION, harness))
        running = self._under_way + sum(
            bool(self.sessions.forks(conversation) or (process and processes.is_alive(process)))
            for conversation, process in self.context.store.names.starts().items()
        )
        if running >= (limit := self.context.settings.start.limit):
            detail = f"{running} sessions that xmsg started are still running, and `start.limit` is {limit}."
            raise Refusal(Code.DENIED, detail, "Send the task to one of them, or ask your user to close one.")

    def _folder(self, wanted: str, own: str) -> Path:
        if wanted == NEW_FOLDER or not (wanted or own):
            tasks = self.context.store.database.file.with_name("tasks")
            tasks.mkdir(exist_ok=True)
            return Path(tempfile.mkdtemp(prefix="task-", dir=tasks))
        folder = Path(own, os.path.expanduser(wanted))
        if not (folder.is_absolute() and os.path.isdir(folder)):
            remedy = f'Give the full path of a folder that exists, or "{NEW_FOLDER}" for a fresh one.'
            raise Refusal(Code.BAD_REQUEST, f"{quoted(str(folder), 300)} is no folder.", remedy)
        return folder.resolve()
