"""The model: what was sent and what each conversation saw. It knows the promises, and nothing of how they are kept."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass

from xmsg.core.messages import ARRIVED, FINAL, OPEN

FRAME = re.compile(r"^(\[xmsg · from .*? · (m-[0-9a-f]{12}).*?)\n(.*?)\n\[xmsg · ", re.MULTILINE | re.DOTALL)


@dataclass(eq=False)
class Letter:
    """One call of `send` or `reply`. `began` and `returned` are places in the order of all events."""

    text: str
    author: str  # the conversation or mailbox that wrote it
    began: int
    sent_at: float
    returned: float = float("inf")
    is_refused: bool = False


@dataclass(eq=False)
class Arrival:
    letter: Letter | None  # None for a notice
    route: tuple[str, str]  # the sender's address and the recipient's
    may_overtake: bool


def is_request(row):
    return row["purpose"] == "request" or row["asks"]


class Judge:
    def __init__(self, clock, ttl):
        self.clock, self.ttl = clock, ttl
        self.committed = dict  # gives the stored messages; the test puts the machine's here
        self.texts: dict[str, str] = {}  # and the words of all that were ever stored
        self.outcomes: dict[str, str] = {}
        self.letters: dict[str, Letter] = {}  # by text
        self.accepted: dict[str, Letter] = {}  # by message id
        self.arrivals: dict[str, Arrival] = {}
        self.states: dict[str, str] = {}  # as last committed
        self.unacked: set[str] = set()  # a mailbox has them, and a crash cut off its ack
        self.is_stopped = False
        self._events = itertools.count()

    def write(self, author):
        text = f"letter {len(self.letters)}\nof {author}."
        letter = self.letters[text] = Letter(text, author, next(self._events), self.clock.steady())
        return letter

    def accept(self, letter, message_ids):
        stored = self.committed()
        letter.returned = next(self._events)
        for message_id in message_ids:
            assert message_id in stored, "a send returned before its message was on disk"
            self.accepted[message_id] = letter

    def refuse(self, letter):
        letter.is_refused = True
        assert all(arrival.letter is not letter for arrival in self.arrivals.values()), "refused, yet it arrived"

    def offered(self, window, rendered):
        assert not self.is_stopped, "offered while traffic is stopped"
        is_idle = window.busy_since in (None, self.clock.steady())
        assert is_idle or rendered.is_urgent, "offered in the middle of a turn"
        assert not window.queue + window.held, "offered while the last offer still waits there"

    def began_turn(self, conversation, rendered):
        frames = FRAME.findall(rendered.text)
        assert frames[0][1] == rendered.message_id
        for head, message_id, text in frames:
            self.arrived(conversation, message_id, text, may_overtake=" · urgent" in head)
            sender, _ = self.arrivals[message_id].route
            assert f" · {sender}@here · {message_id}" in head, "the frame names another sender"
            assert len(frames) == 1 or not is_request(self.committed()[message_id]), "a request shares its turn"

    def arrived(self, conversation, message_id, text, *, may_overtake=False):
        assert message_id not in self.arrivals, "it arrived twice"
        row = self.committed().get(message_id)
        assert row, "it arrived, and a crash now would lose all knowledge of that"
        assert row["queue"] == conversation, "it landed in another conversation"
        letter = None if row["purpose"] == "notice" else self.letters.get(text)
        assert letter or row["purpose"] == "notice", f"the text is not whole: {text!r}"
        arrival = Arrival(letter, (row["sender"], row["recipient"]), may_overtake)
        if letter:
            assert not letter.is_refused, "refused, yet it arrived"
            assert row["sender"].partition("/")[0].partition("~")[0] == letter.author, "it has another sender"
            for earlier in self.arrivals.values():
                if earlier.letter and earlier.route == arrival.route:
                    assert earlier.letter is not letter, "one send arrived as two messages"
                    assert earlier.may_overtake or row["urgent"] or earlier.letter.began < letter.returned, (
                        "it arrived out of order"
                    )
        self.arrivals[message_id] = arrival

    def forget(self, message_ids):
        """Their ack was refused, so the client's call raises and its program never gets them."""
        for message_id in message_ids:
            if self.committed()[message_id]["state"] not in ARRIVED:
                del self.arrivals[message_id]

    def check(self):
        stored = self.committed()
        notices = Counter(row["about"] for row in stored.values() if self.tells_outcome(row))
        assert max(notices.values(), default=0) <= 1, "an asker hears an outcome twice"
        for message_id, state in self.states.items():
            assert message_id in stored or state not in OPEN, "an open message has vanished"
        for message_id, row in stored.items():
            state, before = row["state"], self.states.get(message_id)
            self.states[message_id] = state
            assert before not in FINAL or state == before, "a final state changed"
            assert state not in ARRIVED or message_id in self.arrivals, f"{state}, yet the receiver never saw it"
            if state in FINAL:
                assert message_id not in self.arrivals.keys() - self.unacked, f"{state}, yet the receiver saw it"
            if state in FINAL and before != state:
                assert notices[message_id] == (row["purpose"] != "notice"), f"{state}, without its one notice"
            if row["outcome"] and message_id not in self.outcomes:
                self.outcomes[message_id] = row["outcome"]
                is_told = row["outcome"] == "answered" and row["turn"] != "answered"  # by the reply
                needs_notice = row["sender_harness"] and not (is_told or row["joins"])
                assert row["reason"], "an outcome has no reason"
                assert notices[message_id] or not needs_notice, "an agent is left waiting in silence"
            assert row["outcome"] == self.outcomes.get(message_id), "an outcome changed"
            if state == "expired" and (letter := self.accepted.get(message_id)):
                assert self.clock.steady() - letter.sent_at >= self.ttl, "it expired early"

    def tells_outcome(self, row):
        return row["purpose"] == "notice" and row["about"] and "is held up" not in self.texts[row["id"]]

    @property
    def unsettled(self):
        """Requests to sessions that have no outcome. A mailbox may take its time."""
        rows = self.committed().values()
        return [row["id"] for row in rows if is_request(row) and row["recipient_harness"] and not row["outcome"]]

    @property
    def open(self):
        return {message_id: state for message_id, state in self.states.items() if state in OPEN}
