"""Applies the rule of core/passes.py: knows what began each agent's turn, and numbers each message."""

import secrets
from collections.abc import Callable

from xmsg.bus.context import Context
from xmsg.core.addresses import USER, Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal
from xmsg.core.messages import Message, Purpose, State, Via
from xmsg.core.passes import Pass, next_pass
from xmsg.store.chains import Cause


class Passes:
    def __init__(self, context: Context, on_reset: Callable[[Pass], None]) -> None:
        self._context, self._chains, self._on_reset = context, context.store.chains, on_reset

    def number(self, sender: Party, recipient: Party) -> Pass | None:
        """The pass that a message would be; None if it can be part of no loop. Raises Refusal above the limit."""
        if not sender.is_agent or not (recipient.is_agent or self._has_bounced(sender, recipient)):
            return None
        address = sender.address.parent  # a subagent works within its parent's turn
        if not (cause := self._chains.cause(address)):
            self._chains.set_cause(address, cause := Cause(_new_chain()))
        turn = cause.chain
        between = self._chains.between(turn.chain, sender.address, recipient.address)
        epoch = max(turn.epoch, (self._chains.standing(turn.chain) or turn).epoch)
        limit = self._context.settings.passes
        added = self._chains.allowance(turn.chain, epoch) + self._chains.budget(turn.chain)
        return next_pass(turn, between, epoch, limit + added if limit else 0)

    def refuse(self, sender: Address) -> Pass | None:
        """Note that the limit has stopped this agent. Returns its chain, if it is the first in that."""
        if not (cause := self._chains.cause(sender.parent)):
            return None
        is_first = all(chain != cause.chain.chain for chain, _ in self._chains.refused())
        self._chains.refuse(cause.chain.chain, sender)
        return cause.chain if is_first else None

    def allow(self, member: Address, passes: int) -> list[Address]:
        """Add passes to the chains at their limit in which `member` takes part. Returns whom they had refused."""
        refused = self._chains.refused()
        chains = {chain for chain, who in refused if who == member or self._chains.has_member(chain, member.name)}
        for chain in chains:
            self._chains.allow(chain, passes)
        return [who for chain, who in refused if chain in chains]

    def allow_in_advance(self, member: Recipient, passes: int) -> bool:
        """Add passes to the chain that a session works in. If it is at rest, they are for its next prompt's: True.

        They outlast a reset, so the person can help a worker without taking its lead's budget away.
        """
        if not member.party.in_session:
            detail = f"{self._context.show(member.address)} is no session, and no chain of it is at the limit."
            raise Refusal(Code.CONFLICT, detail, "Name the session that leads the work.")
        session = member.address.parent
        is_in_turn = member.status in (Status.BUSY, Status.WAITING)
        is_at_work = is_in_turn or bool(self._context.store.messages.pending_from(session, 1))
        cause = self._chains.cause(session) if is_at_work else None
        self._chains.set_budget(cause.chain.chain if cause else str(session), passes, self._context.calendar())
        return not cause

    def reset(self, member: str | None = None) -> None:
        for chain in self._chains.reset(member):
            self._on_reset(chain)

    def prompted(self, address: Address, prompted: str) -> bool:
        """False unless this prompt is new."""
        if prompted and not ((cause := self._chains.cause(address)) and cause.prompted == prompted):
            chain = _new_chain()
            self._chains.set_cause(address, Cause(chain, cause.message_id if cause else "", prompted, is_typed=True))
            self._chains.move_budget(str(address), chain.chain)
            self.reset(address.name)
            return True
        return False

    def count(self, message: Message, before: Message | None) -> None:
        if not before:
            if message.chain and message.purpose is not Purpose.NOTICE:
                ends = message.sender.address, message.recipient.address
                self._chains.record(message.chain, *ends, self._context.calendar())
        elif _begins_turn(message, before):
            self._begin_turn(message)
        elif message.is_given_up and not before.is_given_up and not (message.chain or message.is_quiet):
            self._bounced(message)

    def _bounced(self, message: Message) -> None:
        """The notice of this wakes its sender, which may send again. So from now on mail between these two counts."""
        sender = message.sender
        if not sender.is_agent or sender.address.node or message.recipient == USER:
            return
        if not (cause := self._chains.cause(sender.address.parent)):
            self._chains.set_cause(sender.address.parent, cause := Cause(_new_chain()))
        first = cause.chain._replace(number=cause.chain.number + 1)
        self._chains.record(first, sender.address, message.recipient.address, self._context.calendar())

    def _has_bounced(self, sender: Party, recipient: Party) -> bool:
        cause = self._chains.cause(sender.address.parent)
        return bool(cause and self._chains.between(cause.chain.chain, sender.address, recipient.address))

    def _begin_turn(self, message: Message) -> None:
        assert message.offer
        cause = self._chains.cause(message.offer.holder) or Cause(_new_chain())
        if message.purpose is Purpose.NOTICE:
            cause = cause._replace(chain=message.chain or cause.chain)
        elif message.chain or cause.message_id != message.id:
            cause = cause._replace(chain=message.chain or _new_chain(), message_id=message.id)
        self._chains.set_cause(message.offer.holder, cause._replace(is_typed=False))


def _begins_turn(message: Message, before: Message) -> bool:
    """True at the offer, because a quick model sends before its record shows the message.

    And true again at the arrival of one that was held, because the person may have typed meanwhile.
    """
    if not (message.offer and message.recipient.is_agent) or message.is_quiet or message.state is before.state:
        return False
    if message.offer.via is not Via.TURN and message.recipient.kind is not Kind.MAILBOX:
        return False  # a session reads mail within a turn; a mailbox has no turns but its mail
    return message.state is State.OFFERED or (before.state is State.HELD and message.has_arrived)


def _new_chain() -> Pass:
    return Pass(f"c-{secrets.token_hex(8)}")
