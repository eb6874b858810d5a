"""Accepting messages: `send` and `reply`. All checks come before the first message is written."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.directory import Caller, Directory
from xmsg.bus.finder import Finder
from xmsg.bus.guards import Guards
from xmsg.bus.ledger import Ledger
from xmsg.bus.passes import Passes
from xmsg.bus.ports import Evidence
from xmsg.bus.sessions import Sessions
from xmsg.core.addresses import ALL, ME, USER, Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal, StorageError, quoted
from xmsg.core.messages import Message, Purpose
from xmsg.core.passes import Pass
from xmsg.core.targets import WHOLE_MACHINE, NoSession, Scope, Target, not_found

# These rest on what xmsg knows of the sessions, which may be a moment old: they stand only after a fresh look.
_LOOK_AGAIN = (Code.NOT_FOUND, Code.AMBIGUOUS, Code.TOO_MANY_PASSES)
_ALL = Target(ALL)
_NEW_KEY = "Use a new key for each new message."
_Resolver = Callable[[str, Address, Scope], Recipient]  # as `Finder.resolve`


class Fresh(NamedTuple):
    """A wish for new consultants, although their harnesses may have live sessions."""

    model: str = ""
    effort: str = ""
    cwd: str = ""
    title: str = ""
    is_approved: bool = False  # it came by `start`, which harnesses ask their person about


class Submission(NamedTuple):
    """What a caller wants sent. It becomes one message for each recipient."""

    caller: Caller
    text: str
    purpose: Purpose = Purpose.REQUEST
    key: str = ""
    about: str = ""
    asks: bool = False
    is_urgent: bool = False
    is_quiet: bool = False
    addressed: str = ""  # whom the call named, in its own words; a repeat with its key must name the same
    is_everywhere: bool = False  # `all` goes beyond the caller's project
    evidence: Evidence | None = None  # the call's, for the environment of a consultant
    fresh: Fresh | None = None


class Consultancy(Protocol):
    """What accepting mail needs of `consultants.py`, which in turn sends mail."""

    def instead_of(self, missing: NoSession, submission: Submission) -> Recipient: ...

    def fresh(self, harness: str, submission: Submission) -> Recipient: ...

    def attending(
        self, submission: Submission, consultants: Sequence[Recipient]
    ) -> AbstractAsyncContextManager[None]: ...


@dataclass(slots=True)
class Sent:
    messages: list[tuple[Message, Recipient]] = field(default_factory=list)
    skipped: list[tuple[Recipient, str]] = field(default_factory=list)  # left out of `all`, and why
    left_out: int = 0  # the sessions in other projects, which `all` does not mean


@dataclass(slots=True)
class Acceptor:
    _context: Context
    _adapters: Adapters
    _sessions: Sessions
    _directory: Directory
    _finder: Finder
    _ledger: Ledger
    _guards: Guards
    _passes: Passes
    tell_of_refusal: Callable[[Party, Sequence[Party], Refusal], Awaitable[None]]
    consultants: Consultancy = field(init=False)

    async def send(self, submission: Submission, to: Sequence[Target | Party]) -> Sent:
        """Returns once the messages are on disk. Raises Refusal."""
        recipients: list[Recipient] = []
        try:
            if sent := await self.repeated(submission):
                return sent
            self._guards.check_switch()
            if submission.fresh:
                recipients = [self._fresh(submission, one) for one in dict.fromkeys(to)]
                return await self._accept(submission, recipients, to_all=False)
            if to_all := _ALL in to:
                await self._adapters.refresh()
            try:
                recipients = await self._find(submission.caller, to, self._find_quietly)
                if not any(map(_may_be_back, recipients)):
                    return await self._accept(submission, recipients, to_all=to_all)
            except Refusal as refusal:
                if refusal.code not in _LOOK_AGAIN:
                    raise
            await self._adapters.refresh()
            recipients = await self._find(submission.caller, to, partial(self._resolve_or_consult, submission))
            return await self._accept(submission, recipients, to_all=to_all)
        except (Refusal, StorageError) as error:
            refusal_given = error.refusal if isinstance(error, StorageError) else error
            await self.tell_of_refusal(submission.caller.party, [one.party for one in recipients], refusal_given)
            raise

    async def reply(self, submission: Submission, message_id: str) -> Sent:
        """To the other party of that message, by its address."""
        original = self._ledger.get(message_id)
        if original.purpose is Purpose.NOTICE:
            raise Refusal(Code.BAD_REQUEST, f"{original.id} is a notice from xmsg.", "Notices need no answer.")
        sender, recipient = [await self._directory.continued(one) for one in (original.sender, original.recipient)]
        if submission.caller.address.queue not in (sender.address.queue, recipient.address.queue):
            detail = f"{original.id} is neither to you nor from you."
            raise Refusal(Code.DENIED, detail, "Use `send` to start an exchange.")
        other = sender if _is_recipient(submission.caller.address, sender.address, recipient.address) else recipient
        asks = submission.asks or other.is_consultant  # it is resumed for nothing but to answer
        return await self.send(submission._replace(purpose=Purpose.REPLY, about=original.id, asks=asks), [other])

    def check_task(self, task: Submission, receiver: Party, *, may_be_empty: bool) -> None:
        """Raise the Refusal that `send` would, before a session is opened to receive it."""
        self._guards.check_switch()
        self._guards.check_running(task.caller.party)
        if task.text or not may_be_empty:
            self._guards.check_text(task.text)
        self._guards.check_harness(receiver.harness, task.text)
        self._passes.number(task.caller.party, receiver)

    async def repeated(self, submission: Submission) -> Sent | None:
        """The result of the earlier send with this key, if there was one."""
        store, key = self._context.store, submission.key
        if not key or not (earlier := store.messages.with_key(submission.caller.address, key)):
            return None
        if earlier[0].fingerprint != store.fingerprint(submission.text):
            detail = f"The key {quoted(key)} was used for {earlier[0].id}, which has another text."
            raise Refusal(Code.CONFLICT, detail, _NEW_KEY)
        if earlier[0].addressed not in ("", store.fingerprint(submission.addressed)):  # empty if an older xmsg took it
            detail = f"The key {quoted(key)} was used for {earlier[0].id}, by a call that named another recipient."
            raise Refusal(Code.CONFLICT, detail, _NEW_KEY)
        await store.batch.stored()
        return Sent([(message, self._directory.describe(message.recipient)) for message in earlier])

    async def _find(self, caller: Caller, to: Sequence[Target | Party], resolve: _Resolver) -> list[Recipient]:
        """Other nodes are asked last and all at once, so that those which do not answer cost one timeout."""
        found: dict[Target | Party, Recipient] = {}
        for one in to:
            if one != _ALL and not _node_of(one):
                found[one] = await self._find_here(caller, one, resolve)
        if elsewhere := [one for one in dict.fromkeys(to) if _node_of(one)]:
            questions = [asyncio.create_task(self._find_elsewhere(caller, one)) for one in elsewhere]
            try:
                found |= zip(elsewhere, await asyncio.gather(*questions), strict=True)
            finally:
                for question in questions:
                    question.cancel()
        return [found[one] for one in to if one in found]

    async def _find_here(self, caller: Caller, one: Target | Party, resolve: _Resolver) -> Recipient:
        if isinstance(one, Party):
            return self._directory.describe(one)
        if one.word == ME:
            return self._directory.describe(caller.party)
        # The caller's project takes file reads, which most sends can do without.
        named = self._finder.anywhere(one.word, caller.address) or resolve(one.word, caller.address, caller.scope)
        party = await self._directory.continued(named.party)
        return named if party == named.party else self._directory.describe(party)

    def _find_quietly(self, word: str, sender: Address, scope: Scope) -> Recipient:
        """Its refusal leads to a second look and is never shown, so it needs no suggestions."""
        if not (found := self._finder.find(word, sender, scope)):
            raise not_found(word, (), "")
        return found

    def _resolve_or_consult(self, submission: Submission, word: str, sender: Address, scope: Scope) -> Recipient:
        try:
            return self._finder.resolve(word, sender, scope)
        except NoSession as missing:
            return self.consultants.instead_of(missing, submission)

    def _fresh(self, submission: Submission, one: Target | Party) -> Recipient:
        if isinstance(one, Party):
            return self._directory.describe(one)
        return self.consultants.fresh(str(one), submission)

    async def _find_elsewhere(self, caller: Caller, one: Target | Party) -> Recipient:
        if isinstance(one, Party):
            return await self._context.remote.locate(one)
        return await self._context.remote.resolve(one, caller.scope.project or "")

    async def _accept(self, submission: Submission, named: list[Recipient], *, to_all: bool) -> Sent:
        if not (consultants := [one for one in named if one.party.is_consultant]):
            return await self._store(submission, named, to_all=to_all)
        async with self.consultants.attending(submission, consultants):
            live = [self._directory.describe(one.party) if one in consultants else one for one in named]
            return await self._store(submission, live, to_all=to_all)

    async def _store(self, submission: Submission, named: list[Recipient], *, to_all: bool) -> Sent:
        if twin := await self.repeated(submission):  # it may have come in while the targets were looked up
            return twin
        sender, text, sent = submission.caller.party, submission.text, Sent()
        self._guards.check_text(text)
        if submission.is_urgent:
            self._guards.check_urgent()
        recipients = {one.address: one for one in named}
        for recipient in recipients.values():
            self._guards.check_recipient(sender, recipient.party, text, is_quiet=submission.is_quiet)
        if to_all:
            if sender != USER:
                self._guards.check_running(sender)
            recipients |= {one.address: one for one in self._everyone(submission, sent)}
        chains = [self._pass(submission, one) for one in recipients.values()]
        self._guards.spend(sender)
        for recipient, chain in zip(recipients.values(), chains, strict=True):
            others = (self._context.show(address) for address in recipients if address != recipient.address)
            # An agent's answer to itself would only wake it once more.
            is_to_itself = sender.is_agent and recipient.address == sender.address
            purpose = Purpose.FYI if is_to_itself and submission.purpose is Purpose.REQUEST else submission.purpose
            draft = self._ledger.draft(purpose, sender, recipient.party, text, about=submission.about, chain=chain)
            draft.is_quiet = submission.is_quiet and recipient.party.in_session
            draft.audience = ALL if to_all else ", ".join(others)
            draft.clearance = submission.caller.clearance
            draft.is_by_person = submission.caller.is_person
            draft.addressed = self._context.store.fingerprint(submission.addressed) if submission.key else ""
            draft.as_user = not (is_to_itself or draft.is_quiet) and self._speaks_as_user(sender, recipient.party)
            draft.asks, draft.is_urgent = submission.asks, submission.is_urgent
            sent.messages.append((self._ledger.add(draft, text, submission.key), recipient))
        await self._context.store.batch.stored()
        await asyncio.sleep(0)  # the receiver waits for the same commit, and goes before the sender's answer is made
        await self._context.remote.hear_of_holds(sent.messages)
        return sent

    def _pass(self, submission: Submission, to: Recipient) -> Pass | None:
        """A note wakes nobody, so it can be part of no loop. But another node may be too old to keep it quiet."""
        node = to.address.node
        if submission.is_quiet and to.party.in_session and (not node or self._context.remote.knows_notes(node)):
            return None
        return self._passes.number(submission.caller.party, to.party)

    def _everyone(self, submission: Submission, sent: Sent) -> list[Recipient]:
        sender, text = submission.caller.party, submission.text
        scope = WHOLE_MACHINE if submission.is_everywhere else submission.caller.scope
        reachable = []
        for one in self._directory.live():
            if one.address == sender.address.parent or one.party.is_consultant:
                continue
            if not scope.holds(one):
                sent.left_out += 1
                continue
            try:
                if one.status is Status.UNREACHABLE:
                    raise Refusal(Code.UNAVAILABLE, one.reason, "")
                self._guards.check_recipient(sender, one.party, text, is_quiet=submission.is_quiet)
                reachable.append(one)
            except Refusal as refusal:
                sent.skipped.append((one, refusal.detail))
        if reachable or sent.skipped:
            return reachable
        if sent.left_out:
            detail = (
                f"No other session is live in this project, and `all` leaves out {sent.left_out} in other projects."
            )
            raise Refusal(Code.NOT_FOUND, detail, "Start one with `start`. If those are meant too, add `everywhere`.")
        raise Refusal(Code.NOT_FOUND, "No other session is live.", "Open one, or start one with `start`.")

    def _speaks_as_user(self, sender: Party, recipient: Party) -> bool:
        return (
            self._context.settings.send_as_me
            and sender.is_agent
            and recipient.kind is Kind.SESSION
            and not recipient.address.node
            and self._adapters.harness(recipient.harness).speaks_as_user
        )


def _may_be_back(recipient: Recipient) -> bool:
    """A session may have been resumed a moment ago. To take it for parked would end the wait for its answer."""
    return recipient.status is Status.PARKED and not (recipient.address.node or recipient.party.is_consultant)


def _node_of(one: Target | Party) -> str:
    return one.address.node if isinstance(one, Party) else one.node


def _is_recipient(me: Address, sender: Address, recipient: Address) -> bool:
    """Which side of a message the caller is on. A fork or a parent may have stood in for the one it names."""
    return me == recipient if me in (sender, recipient) else me.queue == recipient.queue
