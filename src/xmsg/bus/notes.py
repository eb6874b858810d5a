"""Notes: mail that begins no turn, and is read in the receiver's next.

A note goes along with whatever mail begins a turn. Where the session has a `NoteRoute` it needs no such mail: the
dispatcher offers it by itself, or the harness's hook fetches it for a prompt. Either way it is an ordinary offer, which
`confirm.py` follows in the record.
"""

from collections.abc import Callable
from dataclasses import dataclass

from xmsg.bus.context import Context
from xmsg.bus.directory import Directory
from xmsg.bus.framing import Framer
from xmsg.bus.ledger import Ledger
from xmsg.bus.sessions import Session
from xmsg.core.addresses import Address
from xmsg.core.harness import NoteRoute
from xmsg.core.lifecycle import Refused
from xmsg.core.messages import Message, Offer, Purpose, State, Via

BETWEEN_FRAMES = "\n\n"


@dataclass(slots=True)
class Notes:
    _context: Context
    _directory: Directory
    _ledger: Ledger
    _framer: Framer

    def waiting(self, session: Session, may_go: Callable[[Message], bool] = lambda _: True) -> list[Message]:
        """Those that can go to this session now, oldest first. None overtakes its sender's other mail."""
        messages, queue = self._context.store.messages, session.address.queue
        if not any(messages.notes_in(queue)):
            return []
        notes: list[Message] = []
        behind: set[Address] = set()
        for message in messages.open_in(queue):
            if not message.is_waiting or self._directory.taker(message.recipient.address) != session.address:
                continue
            is_free = message.is_quiet and message.state is State.QUEUED and may_go(message)
            if is_free and message.sender.address not in behind:
                notes.append(message)
            else:
                behind.add(message.sender.address)
        return notes

    def to_offer(self, session: Session) -> Message | None:
        """The next note to be offered by itself: any, unless a hook can fetch them all as they were written."""
        route = session.info.note_route
        notes = [] if route is NoteRoute.NONE else self.waiting(session)
        if route is NoteRoute.PROMPT and all(self._suits_hook(note, session) for note in notes):
            return None
        return next(iter(notes), None)

    def _suits_hook(self, note: Message, session: Session) -> bool:
        altered = session.info.harness.altered_by_hook
        return not altered or set(altered).isdisjoint(self._framer.render(note, session).text)

    def refuse(self, session: Session, reason: str) -> None:
        """Nobody would hear that one of xmsg's own notices has failed, so those still wait for other mail."""
        for note in self.waiting(session):
            if note.purpose is not Purpose.NOTICE:
                self._ledger.apply(note.id, Refused(reason))

    async def for_prompt(self, session: Session, room: int) -> str:
        """See `Host.take_notes`."""
        info = session.info
        if not (self._context.settings.receives(info.harness.name) and self.waiting(session)):
            return ""
        mark = await session.adapter.mark(info)
        offer = Offer(Via.TURN, session.address, session.adapter.name, info.process, mark, is_quiet=True)
        frames: list[str] = []
        for note in self.waiting(session, lambda note: self._suits_hook(note, session)):
            frame = self._framer.render(note, session).text
            if info.harness.count_chars(BETWEEN_FRAMES.join([*frames, frame])) > room:
                break
            if self._ledger.offer(note, offer):
                frames.append(frame)
                offer = offer._replace(lead=offer.lead or note.id)
        await self._context.store.batch.stored()
        return BETWEEN_FRAMES.join(frames)
