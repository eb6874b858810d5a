"""The model: what was sent and what each conversation saw. It knows the promises, and nothing of how they are kept."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass

from tests.reliability.model.far import FAR

OPEN = {"queued", "held", "offered"}
ARRIVED = {"delivered", "answered"}
FINAL = {"failed", "expired", "cancelled"}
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
        self.doubtful: set[str] = set()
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
        waiting = [one for one in (*window.queue, *window.held) if not self.is_in_doubt(one.message_id)]
        assert not waiting, "offered while the last offer still waits there"

    def is_in_doubt(self, message_id):
        """Its sender has been told that it may or may not arrive. Its record may be gone by now."""
        self.doubtful.update(key for key, row in self.committed().items() if row["is_in_doubt"])
        return message_id in self.doubtful

    def began_turn(self, conversation, rendered):
        frames = FRAME.findall(rendered.text)
        stored = self.committed()
        waking = [one for _, one, _ in frames if one not in stored or not stored[one]["is_quiet"]]
        if not self.is_in_doubt(rendered.message_id):
            assert waking[:1] == ([] if rendered.is_quiet else [rendered.message_id]), "a note began a turn"
        for head, message_id, text in frames if not self.is_in_doubt(rendered.message_id) else ():
            self.arrived(conversation, message_id, text, may_overtake=" · urgent" in head)
            sender, _ = self.arrivals[message_id].route
            assert f" · {sender}@here · {message_id}" in head, "the frame names another sender"
            assert len(waking) == 1 or not is_request(stored[message_id]), "a request shares its turn"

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
            if state in FINAL and not self.is_in_doubt(message_id):
                assert message_id not in self.arrivals.keys() - self.unacked, f"{state}, yet the receiver saw it"
            if state in FINAL and before != state:
                assert notices[message_id] == (row["purpose"] != "notice"), f"{state}, without its one notice"
            if row["outcome"] and message_id not in self.outcomes:
                self.outcomes[message_id] = row["outcome"]
                is_told = row["outcome"] == "answered" and not row["answer_turn_of"]  # by the reply
                needs_notice = row["sender_harness"] and not (is_told or row["joins"])
                assert row["reason"], "an outcome has no reason"
                assert notices[message_id] or not needs_notice, "an agent is left waiting in silence"
            assert row["outcome"] == self.outcomes.get(message_id), "an outcome changed"
            if state == "expired" and (letter := self.accepted.get(message_id)):
                assert self.clock.steady() - letter.sent_at >= self.ttl, "it expired early"

    def tells_outcome(self, row):
        return row["purpose"] == "notice" and row["about"] and "is held up" not in self.texts[row["id"]]

    def is_work_on(self, turn, request):
        """Whether the turn that this message began is the request's own, or was woken by one that its receiver sent."""
        stored = self.committed()
        if turn == request or turn not in stored:
            return True
        own_request = stored.get(stored[turn]["about"])
        if own_request and own_request["sent_in"] and self.is_work_on(own_request["sent_in"], request):
            return True
        return bool(stored[request]["joins"]) and self.is_work_on(turn, stored[request]["joins"])

    def check_stalls_are_named(self, stalled):
        """Each of these requests has stood still for longer than `blocked_after`."""
        stored = self.committed()
        held_up = [row for row in stored.values() if "is held up" in self.texts[row["id"]]]
        for request in (stored[message_id] for message_id in stalled):
            assert request["why"], f"nothing names what holds it up: {request}"
            assert request["told"] == request["obstacle"] or self.is_stopped, f"its asker has not heard: {request}"
            waiting = [row for row in held_up if row["about"] == request["id"] and row["state"] in OPEN]
            assert len(waiting) <= 1, "its asker hears of one obstacle twice"

    @property
    def unsettled(self):
        """Requests to sessions here that have no outcome. A mailbox may take its time."""
        rows = (row for row in self.committed().values() if row["recipient_harness"] and row["queue"] != f"@{FAR}")
        return [row["id"] for row in rows if is_request(row) and not (row["outcome"] or self.waits_for_far(row))]

    def waits_for_far(self, request):
        rows = self.committed()
        if request["joins"] in rows:
            return self.waits_for_far(rows[request["joins"]])
        own = [row for row in rows.values() if row["sent_in"] == request["id"]]
        own += [row for row in rows.values() if row["about"] in {sent["id"] for sent in own} and row["asks"]]
        return any(not row["outcome"] and (row["queue"] == f"@{FAR}" or self.waits_for_far(row)) for row in own)

    @property
    def open(self):
        """Leaves out mail for the far node, which only its age can end."""
        rows = self.committed()
        return {key: state for key, state in self.states.items() if state in OPEN and rows[key]["queue"] != f"@{FAR}"}
