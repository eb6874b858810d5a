"""Finding out whether an offer arrived or was lost. `turns.py` takes over once it has arrived."""

import asyncio
import logging

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.bus.followers import GRACE, Followers, lives
from xmsg.bus.leases import Leases
from xmsg.bus.ledger import Ledger
from xmsg.bus.ports import OfferStatus, Trace, Unreachable
from xmsg.bus.sessions import Sessions
from xmsg.bus.turns import Turns
from xmsg.core.lifecycle import Cleared, Dropped, Obstructed, Refused, Seen
from xmsg.core.messages import Message, Offer, Via
from xmsg.core.obstacles import Obstacle, ObstacleKind

log = logging.getLogger(__name__)


class Confirmer:
    def __init__(
        self,
        context: Context,
        adapters: Adapters,
        sessions: Sessions,
        ledger: Ledger,
        leases: Leases,
        followers: Followers,
        turns: Turns,
    ) -> None:
        self._messages = context.store.messages
        self._adapters = adapters
        self._sessions = sessions
        self._ledger = ledger
        self._leases = leases
        self._followers = followers
        self._turns = turns

    def offer_status(self, message_id: str, status: OfferStatus, reason: str, attempt: int | None) -> None:
        """What the harness itself says of an offer."""
        message = self._messages.get(message_id)
        if not (message and message.is_open and message.offer) or attempt not in (None, message.attempts):
            return
        match status:
            case OfferStatus.HELD:
                self._ledger.apply(message_id, Obstructed(Obstacle(ObstacleKind.APPROVAL, reason)))
            case OfferStatus.RELEASED:
                self._ledger.apply(message_id, Cleared(ObstacleKind.APPROVAL))
            case OfferStatus.DROPPED:
                self._dropped(message, reason or "the harness dropped it")
            case OfferStatus.REFUSED:
                self._ledger.apply(message_id, Refused(reason or "the receiver refused it"))

    def awaits_approval(self, message_id: str) -> bool:
        message = self._messages.get(message_id)
        return bool(message and message.obstacle and message.obstacle.kind is ObstacleKind.APPROVAL)

    async def check(self, message: Message) -> None:
        """Take one look at a message that is offered, or whose turn is not quite over."""
        offer = message.offer
        if not offer or offer.lead or self._leases.is_in_call(message):
            return
        if not message.is_open:
            await self._turns.check(message, offer)
        elif offer.via in (Via.ACK, Via.WRITE):
            self._ledger.requeue(message)  # its call is over, but the disk was too full to store how that ended
        else:
            await self._check_offer(message, offer)

    async def confirm_results(self, queue: str) -> None:
        """Look now for earlier tool results in the record, since later mail waits behind them."""
        for message in self._messages.followed(queue):
            if message.is_open and message.offer and message.offer.via is Via.TOOL:
                await self.check(message)

    async def take_back(self, message: Message) -> bool:
        """True if an offered turn is sure not to have arrived, and never to arrive."""
        offer = message.offer
        if not offer or offer.via is not Via.TURN:
            return False
        session = self._sessions.holder(offer)
        try:
            if (await self._followers.read(message, offer)).seen:
                return False
            async with self._followers.asking(offer.adapter):
                adapter = self._adapters.named(offer.adapter)
                is_withdrawn = await adapter.withdraw(message.id, offer, session.info if session else None)
            if not is_withdrawn:
                return False
            if lives(offer):
                await asyncio.sleep(GRACE)
            return not (await self._followers.read(message, offer)).seen
        except Unreachable:
            return False

    async def _check_offer(self, message: Message, offer: Offer) -> None:
        # Read the status first: if the turn ends in between, the record shows it.
        session = self._sessions.holder(offer)
        is_over = self._followers.is_over(message, offer)
        is_overdue = session is not None and self._followers.is_over(message, offer, session.info.harness.offer_timeout)
        try:
            trace = await self._followers.read(message, offer)
        except Unreachable:
            self._cannot_tell(message, offer)
            return
        if trace.seen:
            self._arrived(message, offer, trace, is_over=is_over)
        elif offer.via is Via.TOOL:
            if is_over:  # the turn has ended without that result
                self._ledger.requeue(message)
        elif not session or (session.info.hold and not message.is_held):
            if await self.take_back(message):
                self._ledger.requeue(message)
            elif not session:
                self._cannot_tell(message, offer)
        elif is_overdue and not session.info.hold:
            self._followers.count_anew(message, offer)
            if await self.take_back(message):
                self._dropped(message, "the harness took it but never showed it")
            else:
                self._cannot_tell(message, offer)

    def _arrived(self, message: Message, offer: Offer, trace: Trace, *, is_over: bool) -> None:
        began_turn = offer.via is Via.TURN and not trace.joined
        self._ledger.apply(message.id, Seen(trace.confirmed, began_turn))
        if offer.via is Via.TURN and lives(offer):
            # It was idle before this turn began, and its status may lag.
            self._followers.count_anew(message, offer)
            is_over = False
        self._turns.follow(message.id, trace, is_over=is_over)

    def _cannot_tell(self, message: Message, offer: Offer) -> None:
        """Name the obstacle of an offer that can be neither confirmed nor taken back."""
        now = self._messages.get(message.id)
        if not (now and now.is_open and now.offer == offer) or (now.is_held and lives(offer)):
            return
        kind = ObstacleKind.VANISHED if self._followers.is_gone(offer) else ObstacleKind.UNCONFIRMED
        self._ledger.apply(message.id, Obstructed(Obstacle(kind)))

    def _dropped(self, message: Message, reason: str) -> None:
        log.info("%s was dropped: %s", message.id, reason)
        now = self._messages.get(message.id)
        if now and now.attempts == message.attempts:
            self._ledger.apply(message.id, Dropped(reason))
