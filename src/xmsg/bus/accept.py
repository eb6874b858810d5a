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
from xmsg.bus.ledger import Ledger
from xmsg.bus.passes import Passes
from xmsg.bus.ports import Evidence
from xmsg.bus.sessions import Sessions
from xmsg.core import envelope, escaping
from xmsg.core.addresses import ALL, ME, USER, Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal, StorageError, quoted
from xmsg.core.messages import LONGEST_NOTE, Message, Purpose
from xmsg.core.pacing import Bucket, Pace
from xmsg.core.passes import Pass
from xmsg.core.targets import WHOLE_MACHINE, NoSession, Scope, Target, not_found

_FRAME_ROOM = 2000  # characters
_WORST_GROWTH = 6  # an escape, ours or a harness's, is at most this many times as long as the bytes it stands for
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
class Guards:
    """The checks that a message must pass. Each raises a Refusal."""

    _context: Context
    _adapters: Adapters
    _buckets: dict[Address, Bucket] = field(default_factory=dict)

    def check_switch(self) -> None:
        if not self._context.settings.enabled:
            remedy = "Only the person can switch it on, with `enabled = true` in xmsg's config.toml."
            raise Refusal(Code.DISABLED, "xmsg is switched off.", remedy)

    def check_running(self, sender: Party) -> None:
        if stopped_by := self._context.stopped_by:
            remedy = "Go back to your user's work without replying. Only they can run `xmsg resume`."
            detail = f"All agent traffic was stopped by {stopped_by}."
            raise Refusal(Code.STOPPED, detail, "Run `xmsg resume`." if sender == USER else remedy)

    def check_urgent(self) -> None:
        if not self._context.settings.allow_urgent:
            remedy = "Send it without `urgent`. Only the person can set `allow_urgent = true` in xmsg's config.toml."
            raise Refusal(Code.DISABLED, "Urgent mail is switched off.", remedy)

    def check_text(self, text: str) -> None:
        settings = self._context.settings
        if not text or text.isspace():
            raise Refusal(Code.BAD_REQUEST, "The text is empty.", "Write what the receiver should read.")
        if (size := len(text.encode())) > settings.max_text_bytes:
            raise _too_large(f"The text is {size} bytes, and the limit is {settings.max_text_bytes}.")
        if escaping.starts_with(text, (envelope.OPENER, *settings.reserved_tags)):
            detail = "The text starts with a tag that is reserved for xmsg's frames or for the person."
            raise Refusal(Code.RESERVED_TAG, detail, "Leave the tag out: xmsg adds the sender's name itself.")

    def check_recipient(self, sender: Party, recipient: Party, text: str, *, is_quiet: bool) -> None:
        if USER.address not in (sender.address, recipient.address):  # the person's own mail is held instead
            self.check_running(sender)
        self.check_room(recipient, text, is_quiet=is_quiet)

    def check_room(self, recipient: Party, text: str, *, is_quiet: bool) -> None:
        """Notes never fill a queue against other mail, since they may be waiting for just that."""
        if is_quiet and len(text) > LONGEST_NOTE:
            raise _too_large(f"The text is {len(text)} characters, and with `quiet` the limit is {LONGEST_NOTE}.")
        if is_quiet and recipient.is_consultant:
            raise Refusal(Code.BAD_REQUEST, "A consultant runs only to answer.", "Put it in your next question.")
        limit, address = self._context.settings.max_queue, recipient.address
        if recipient.in_session and not address.node:
            self.check_harness(recipient.harness, text)
        if 0 < limit <= self._context.store.messages.count_open(address.queue, with_notes=is_quiet):
            detail = f"{self._context.show(address)} already has {limit} messages waiting."
            raise Refusal(Code.QUEUE_FULL, detail, "Wait until it has read some, or cancel some with `xmsg cancel`.")

    def check_harness(self, name: str, text: str) -> None:
        settings, harness = self._context.settings, self._adapters.harness(name)
        if not settings.receives(name):
            remedy = f"Only the person can allow it, with `receive.{name} = true` in xmsg's config.toml."
            raise Refusal(Code.DISABLED, f"{harness.label} sessions take no messages here.", remedy)
        if len(text.encode()) * _WORST_GROWTH > min(harness.max_chars, harness.max_bytes) - _FRAME_ROOM:
            body = envelope.disarm(text, harness, settings.reserved_tags)
            if limit := harness.excess(body, _FRAME_ROOM):
                raise _too_large(f"{harness.label} takes at most {limit} in one message, counted as it encodes them.")

    def spend(self, sender: Party) -> None:
        """Count one send against the sender's rate."""
        if not (limit := self._context.settings.sends_per_minute):
            return
        pace, now, address = Pace(limit, limit / 60), self._context.clock.steady(), sender.address
        if address not in self._buckets or self._buckets[address].pace != pace:
            self._buckets[address] = Bucket(pace, now)
        if delay := self._buckets[address].delay(now):
            remedy = f"Wait {delay:.1f} s, and send fewer, fuller messages."
            raise Refusal(Code.RATE_LIMITED, f"You have sent more than {limit} messages in a minute.", remedy)
        self._buckets[address].spend()

    def forget_idle_senders(self) -> None:
        now = self._context.clock.steady()
        self._buckets = {sender: bucket for sender, bucket in self._buckets.items() if not bucket.is_full(now)}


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
        return sent

    def _pass(self, submission: Submission, to: Recipient) -> Pass | None:
        """A note wakes nobody, so it can be part of no loop. But another node may be too old to keep it quiet."""
        if submission.is_quiet and to.party.in_session and (to.takes_notes or not to.address.node):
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


def _node_of(one: Target | Party) -> str:
    return one.address.node if isinstance(one, Party) else one.node


def _is_recipient(me: Address, sender: Address, recipient: Address) -> bool:
    """Which side of a message the caller is on. A fork or a parent may have stood in for the one it names."""
    return me == recipient if me in (sender, recipient) else me.queue == recipient.queue


def _too_large(detail: str) -> Refusal:
    return Refusal(Code.TOO_LARGE, detail, "Put the text in a file, and send its path.")
