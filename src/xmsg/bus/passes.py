"""Applies the rule of core/passes.py: knows what began each agent's turn, and numbers each message."""

import secrets

from xmsg.bus.context import Context, Signal
from xmsg.bus.ledger import Ledger
from xmsg.bus.sessions import Sessions
from xmsg.core.addresses import Address, Kind, Party
from xmsg.core.messages import ARRIVED, Message, Purpose, State, Via
from xmsg.core.passes import Pass, next_pass
from xmsg.store.chains import Origin


class Passes:
    def __init__(self, context: Context, sessions: Sessions, ledger: Ledger) -> None:
        self.was_reset: Signal[[Pass]] = Signal()
        self._context, self._chains = context, context.store.chains
        sessions.prompted.connect(self._prompted)
        ledger.changed.connect(self._message_changed)

    def number(self, sender: Party, recipient: Party) -> Pass | None:
        """The pass that a message would be; None unless both ends are agents. Raises Refusal above the limit."""
        if not (sender.is_agent and recipient.is_agent):
            return None
        address = sender.address.parent  # a subagent works within its parent's turn
        if not (origin := self._chains.origin(address)):
            self._chains.set_origin(address, origin := Origin(_new_chain()))
        turn = origin.chain
        between = self._chains.between(turn.chain, sender.address, recipient.address)
        epoch = max(turn.epoch, (self._chains.standing(turn.chain) or turn).epoch)
        return next_pass(turn, between, epoch, self._context.settings.passes)

    def last_message(self, address: Address) -> str:
        """The id of the last message that began a turn there, notices aside."""
        origin = self._chains.origin(address)
        return origin.message_id if origin else ""

    def reset(self, member: str | None = None) -> None:
        for chain in self._chains.reset(member):
            self.was_reset(chain)

    def _prompted(self, address: Address, prompted: str) -> None:
        origin = self._chains.origin(address)
        if prompted and not (origin and origin.prompted == prompted):
            self._chains.set_origin(address, Origin(_new_chain(), origin.message_id if origin else "", prompted))
            self.reset(address.name)

    def _message_changed(self, message: Message, before: Message | None) -> None:
        if not before:
            if message.chain and message.purpose is not Purpose.NOTICE:
                ends = message.sender.address, message.recipient.address
                self._chains.record(message.chain, *ends, self._context.calendar())
        elif _begins_turn(message, before):
            self._begin_turn(message)

    def _begin_turn(self, message: Message) -> None:
        assert message.offer
        origin = self._chains.origin(message.offer.holder) or Origin(_new_chain())
        if message.purpose is Purpose.NOTICE:
            origin = origin._replace(chain=message.chain or origin.chain)
        elif message.chain or origin.message_id != message.id:
            origin = origin._replace(chain=message.chain or _new_chain(), message_id=message.id)
        self._chains.set_origin(message.offer.holder, origin)


def _begins_turn(message: Message, before: Message) -> bool:
    """True at the offer, because a quick model sends before its record shows the message.

    And true again at the arrival of one that was held, because the person may have typed meanwhile.
    """
    if not (message.offer and message.recipient.is_agent) or message.state is before.state:
        return False
    if message.offer.via is not Via.TURN and message.recipient.kind is not Kind.MAILBOX:
        return False  # a session reads mail within a turn; a mailbox has no turns but its mail
    return message.state is State.OFFERED or (before.state is State.HELD and message.state in ARRIVED)


def _new_chain() -> Pass:
    return Pass(f"c-{secrets.token_hex(8)}")
