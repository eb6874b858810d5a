"""A make-believe harness, and its adapter. Its processes and records outlive the daemon."""

import asyncio
import itertools
from collections import defaultdict
from dataclasses import dataclass, field

from xmsg.bus.ports import Adapter, Identity, OfferStatus, Rendered, SubagentEvent, Trace, Unreachable
from xmsg.core.addresses import Status
from xmsg.core.harness import Harness, NoteRoute, SessionInfo
from xmsg.core.messages import Process, Via
from xmsg.core.outcomes import Failure, Outcome

FACTS = Harness(name="toy", label="Toy")
CHILD = "kid"
# What a window does with the next offer. `linger` leaves it queued, `drop` sends a receipt and `swallow` does not.
FATES = ("linger", "drop", "swallow", "hold", "refuse", "unreachable")
ENDINGS = ("answer", "answer", "answer", "empty", "interrupted", "error", "limit")
# What can stay wrong with a conversation: its record cannot be read, one of the adapter's methods raises for it, or
# the harness takes no offer.
FAULTS = ("unreadable", "mark", "offer", "follow", "read", "withdraw", "declines")


class Bug(Exception):
    """What an adapter raises that nobody has foreseen."""


@dataclass(eq=False)
class Row:
    """A turn or a tool's result in a conversation's record."""

    via: Via
    child: str
    message_ids: list[str]
    text: str
    ended: bool = False
    answer: str | None = None
    failure: Failure | None = None
    joined: bool = False
    damage: str = ""  # how the record came not to show it


@dataclass(eq=False)
class Window:
    process: Process
    conversation: str
    can_withdraw: bool  # like Codex; else like Claude Code
    busy_since: float | None = None
    turn: list[Row] = field(default_factory=list)  # the message that began it, and those that joined
    is_silent: bool = False  # it writes no record
    prompts: int = 0
    has_child: bool = False
    fate: str = ""
    queue: list[Rendered] = field(default_factory=list)
    held: list[Rendered] = field(default_factory=list)
    held_for: str = ""  # the conversation in which that came; a dialog outlives it

    @property
    def info(self):
        status = Status.WAITING if self.held else Status.IDLE if self.busy_since is None else Status.BUSY
        return SessionInfo(
            harness=FACTS, conversation=self.conversation, process=self.process, status=status,
            prompted=str(self.prompts or ""), has_tools=True, takes_urgent=self.can_withdraw,
            note_route=NoteRoute.OFFER,
        )  # fmt: skip


class Toy:
    def __init__(self, clock, judge):
        self.clock, self.judge = clock, judge
        self.windows: list[Window] = []
        self.records: dict[str, list[Row]] = defaultdict(list)
        self.faults: dict[str, str] = {}  # by conversation
        self.host = None
        self._pids = itertools.count(100)
        self._exit_watches = {}

    # What the daemon's machine asks

    def adapter(self, host):
        self.host = host
        return ToyAdapter(self)

    def unplug(self):
        self.host, self._exit_watches = None, {}

    def window(self, process):
        return next((window for window in self.windows if window.process == process), None)

    def is_alive(self, process):
        return bool(self.window(process))

    def is_suspended(self, process):
        return False

    def check(self, conversation, method):
        if self.faults.get(conversation) == method:
            raise Bug(method)

    def on_exit(self, process, callback):
        self._exit_watches[process] = callback
        return lambda: self._exit_watches.pop(process, None)

    # What happens in its windows

    def report(self):
        if self.host:
            self.host.report([window.info for window in self.windows])

    def open(self, conversation, can_withdraw):
        self.windows.append(Window(Process(next(self._pids), "0"), conversation, can_withdraw))

    def exit(self, window):
        self.windows.remove(window)
        if callback := self._exit_watches.get(window.process):
            callback()

    def switch(self, window, conversation):
        """`/clear`, or `/resume` within the process."""
        if conversation != window.conversation:
            window.conversation, window.queue = conversation, []
            window.busy_since, window.turn, window.has_child = None, [], False

    def prompt(self, window):
        window.prompts += 1
        self.work(window)

    def work(self, window):
        if window.busy_since is None:
            window.busy_since = self.clock.steady()

    def end_turn(self, window, how):
        for row in window.turn:
            row.ended, row.answer = True, f"the answer to {window.turn[0].message_ids[0]}" if how == "answer" else None
            row.failure = None if how in ("answer", "empty") else Failure(Outcome(how))
        window.busy_since, window.turn = None, []
        self.take_next(window)

    def take_next(self, window):
        is_busy = window.busy_since is not None
        if window.queue and (not is_busy or window.queue[0].is_urgent):
            rendered = window.queue.pop(0)
            row = Row(Via.TURN, "", [rendered.message_id], rendered.text, joined=is_busy)
            row.damage = "silent" * window.is_silent
            if not rendered.is_quiet:
                self.work(window)
                window.turn.append(row)
            self.records[window.conversation].append(row)
            self.judge.began_turn(window.conversation, rendered)

    def damage_record(self, window, damage):
        window.is_silent = damage != "replaced"
        for row in self.records[window.conversation] if damage != "silent" else ():
            row.damage = damage

    def answer_dialog(self, window, approve):
        held, window.held = window.held, []
        for rendered in held:
            self.receipt(rendered, OfferStatus.RELEASED if approve else OfferStatus.REFUSED)
            window.queue += [rendered] * (approve and window.held_for == window.conversation)
        self.take_next(window)

    def set_child(self, window, is_active):
        window.has_child = is_active
        self.report()
        self.host.subagent(window.info, SubagentEvent.START if is_active else SubagentEvent.STOP, CHILD)

    def receipt(self, rendered, receipt):
        self.host.offer_status(rendered.message_id, receipt, "", rendered.attempt)


class ToyAdapter(Adapter):
    """Each step takes a turn of the event loop, so that anything can happen in between."""

    name = FACTS.name
    harnesses = (FACTS,)

    def __init__(self, toy):
        self._toy = toy

    async def run(self):
        pass

    async def refresh(self, info=None):
        self._toy.report()

    async def identify(self, evidence):
        if not (window := self._toy.window(evidence.ancestry[0])):
            return None
        self._toy.report()
        return Identity(window.info, evidence.as_agent)

    async def mark(self, info, child=""):
        await asyncio.sleep(0)
        self._toy.check(info.conversation, "mark")
        return {"rows": len(self._toy.records[info.conversation])}

    async def offer(self, info, rendered):
        toy, window = self._toy, self._toy.window(info.process)
        if not window or window.conversation != info.conversation:
            raise Unreachable("the session has ended")
        toy.judge.offered(window, rendered)
        toy.check(info.conversation, "offer")
        if toy.faults.get(info.conversation) == "declines":
            raise Unreachable("its plugin threw an error")
        fate, window.fate = window.fate, ""
        match fate:
            case "unreachable":
                raise Unreachable("its socket failed")
            case "drop" | "refuse":
                toy.receipt(rendered, OfferStatus.DROPPED if fate == "drop" else OfferStatus.REFUSED)
            case "hold":
                window.held.append(rendered)
                window.held_for = window.conversation
                toy.receipt(rendered, OfferStatus.HELD)
            case "linger":
                window.queue.append(rendered)
            case "":
                window.queue.append(rendered)
                toy.take_next(window)
        await asyncio.sleep(0)

    def follow(self, message_id, offer):
        self._toy.check(offer.holder.name, "follow")
        return Reader(self._toy, message_id, offer)

    async def withdraw(self, message_id, offer, info):
        await asyncio.sleep(0)
        self._toy.check(offer.holder.name, "withdraw")
        if not (window := self._toy.window(offer.process)):
            return True
        if window.can_withdraw:
            window.queue = [rendered for rendered in window.queue if rendered.message_id != message_id]
        return all(rendered.message_id != message_id for rendered in (*window.queue, *window.held))


@dataclass
class Reader:
    toy: Toy
    message_id: str
    offer: object

    async def read(self):
        await asyncio.sleep(0)
        conversation = self.offer.holder.name
        self.toy.check(conversation, "read")
        if self.toy.faults.get(conversation) == "unreadable":
            raise Unreachable("its record cannot be read")
        is_turn = self.offer.via is Via.TURN
        for row in self.toy.records[conversation][self.offer.mark["rows"] :]:
            is_place = (row.via is Via.TURN) == is_turn and row.child == self.offer.holder.child
            if is_place and self.message_id in row.message_ids:
                if row.damage:  # a turn ran, and the record cannot say whose
                    return Trace(seen=True, confirmed=False)
                facts = {"answer": row.answer, "failure": row.failure, "joined": row.joined}
                return Trace(seen=True, text=row.text, ended=row.ended, **facts)
        return Trace()
