"""Accepting messages. Every check comes before the first write, so a send is accepted or refused whole."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xmsg.bus.adapters import Adapters
from xmsg.bus.callers import Caller
from xmsg.bus.context import Context, Signal
from xmsg.bus.directory import Directory
from xmsg.bus.guards import Guards
from xmsg.bus.ledger import Ledger
from xmsg.bus.passes import Passes
from xmsg.bus.ports import Peers
from xmsg.core.addresses import ALL, Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.messages import Message, Purpose
from xmsg.core.targets import Target
from xmsg.system.git import checkout

# These rest on what xmsg knows of the sessions, which may be a moment old: they stand only after a fresh look.
_LOOK_AGAIN = (Code.NOT_FOUND, Code.AMBIGUOUS, Code.TOO_MANY_PASSES)
_ALL = Target(ALL)


class Letter(NamedTuple):
    """What a caller wants sent. It becomes one message for each recipient."""

    caller: Caller
    text: str
    purpose: Purpose = Purpose.REQUEST
    key: str = ""
    about: str = ""


@dataclass(slots=True)
class Sent:
    messages: list[tuple[Message, Recipient]] = field(default_factory=list)
    skipped: list[tuple[Recipient, str]] = field(default_factory=list)  # left out of `all`, and why


@dataclass(slots=True)
class Post:
    context: Context
    adapters: Adapters
    directory: Directory
    ledger: Ledger
    guards: Guards
    passes: Passes
    peers: Callable[[], Peers]
    refused: Signal[[Party, Sequence[Party], Refusal]] = field(default_factory=Signal)

    async def send(self, letter: Letter, to: Sequence[Target | Party]) -> Sent:
        """Returns once the messages are on disk. Raises Refusal."""
        recipients: list[Recipient] = []
        try:
            if sent := await self.repeated(letter):
                return sent
            self.guards.check_switch()
            if to_all := _ALL in to:
                await self.adapters.refresh()
            try:
                recipients = await self._find(letter.caller, to)
                return await self._accept(letter, recipients, to_all=to_all)
            except Refusal as refusal:
                if refusal.code not in _LOOK_AGAIN:
                    raise
            await self.adapters.refresh()
            recipients = await self._find(letter.caller, to)
            return await self._accept(letter, recipients, to_all=to_all)
        except Refusal as refusal:
            self.refused(letter.caller.party, [one.party for one in recipients], refusal)
            raise

    async def reply(self, caller: Caller, original: Message, text: str, key: str = "") -> Sent:
        """To the other party of `original`, by its address."""
        if original.purpose is Purpose.NOTICE:
            raise Refusal(Code.BAD_REQUEST, f"{original.id} is a notice from xmsg.", "Notices need no answer.")
        other = original.sender if _is_recipient(caller.address, original) else original.recipient
        return await self.send(Letter(caller, text, Purpose.REPLY, key, original.id), [other])

    async def repeated(self, letter: Letter) -> Sent | None:
        """The result of the earlier send with this key, if there was one."""
        store, key = self.context.store, letter.key
        if not key or not (earlier := store.messages.with_key(letter.caller.address, key)):
            return None
        if earlier[0].fingerprint != store.fingerprint(letter.text):
            detail = f"The key {quoted(key)} was used for {earlier[0].id}, which has another text."
            raise Refusal(Code.CONFLICT, detail, "Use a new key for each new message.")
        await store.batch.stored()
        return Sent([(message, self.directory.describe(message.recipient)) for message in earlier])

    async def _find(self, caller: Caller, to: Sequence[Target | Party]) -> list[Recipient]:
        found = []
        for one in to:
            if isinstance(one, Party):
                found.append(await self.peers().locate(one) if one.address.node else self.directory.describe(one))
            elif one.node:
                found.append(await self.peers().resolve(one, caller.address, checkout(caller.cwd).repository))
            elif one != _ALL:
                found.append(self.directory.resolve(one.word, caller.address, caller.cwd))
        return found

    async def _accept(self, letter: Letter, named: list[Recipient], *, to_all: bool) -> Sent:
        if twin := await self.repeated(letter):  # it may have come in while the targets were looked up
            return twin
        sender, text, sent = letter.caller.party, letter.text, Sent()
        self.guards.check_text(text)
        recipients = {one.address: one for one in named}
        for recipient in recipients.values():
            self.guards.check_recipient(sender, recipient.party, text)
        if to_all:
            self.guards.check_running(sender)
            recipients |= {one.address: one for one in self._everyone(sender, text, sent)}
        chains = [self.passes.number(sender, one.party) for one in recipients.values()]
        self.guards.spend(sender)
        for recipient, chain in zip(recipients.values(), chains, strict=True):
            others = (self.context.show(address) for address in recipients if address != recipient.address)
            draft = self.ledger.draft(letter.purpose, sender, recipient.party, text, about=letter.about, chain=chain)
            draft.audience = ALL if to_all else ", ".join(others)
            draft.as_user = self._speaks_as_user(sender, recipient.party)
            sent.messages.append((self.ledger.add(draft, text, letter.key), recipient))
        await self.context.store.batch.stored()
        await asyncio.sleep(0)  # the receiver waits for the same commit, and goes before the sender's answer is made
        return sent

    def _everyone(self, sender: Party, text: str, sent: Sent) -> list[Recipient]:
        reachable = []
        for one in self.directory.live():
            if one.address == sender.address.parent:
                continue
            try:
                if one.status is Status.UNREACHABLE:
                    raise Refusal(Code.UNAVAILABLE, one.reason, "")
                self.guards.check_recipient(sender, one.party, text)
                reachable.append(one)
            except Refusal as refusal:
                sent.skipped.append((one, refusal.detail))
        if not reachable and not sent.skipped:
            raise Refusal(Code.NOT_FOUND, "No other session is live.", "Open one, or start one with `start`.")
        return reachable

    def _speaks_as_user(self, sender: Party, recipient: Party) -> bool:
        return (
            self.context.settings.send_as_me
            and sender.is_agent
            and recipient.kind is Kind.SESSION
            and not recipient.address.node
            and self.adapters.harness(recipient.harness).speaks_as_user
        )


def _is_recipient(me: Address, message: Message) -> bool:
    """Which side of a message the caller is on. A fork or a parent may have stood in for the one it names."""
    sender, recipient = message.sender.address, message.recipient.address
    if me in (sender, recipient):
        return me == recipient
    if me.queue in (sender.queue, recipient.queue):
        return me.queue == recipient.queue
    raise Refusal(Code.DENIED, f"{message.id} is neither to you nor from you.", "Use `send` to start an exchange.")
