"""The rule of passes, played out by agents that do whatever they like."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xmsg.core.errors import Code, Refusal
from xmsg.core.passes import Pass, next_pass

seeded = settings(derandomize=True, deadline=None, database=None)


class Agents:
    """The least bookkeeping that the rule needs. A message begins its receiver's turn when `deliver` is called."""

    def __init__(self, limit=10):
        self.limit, self.turns, self.last, self.epochs = limit, {}, {}, {}
        self._chains = (f"chain{number}" for number in itertools.count())

    def prompt(self, agent):
        for chain in {chain for chain, pair in self.last if agent in pair}:
            self.epochs[chain] = self.epochs.get(chain, 0) + 1
        self.turns[agent] = Pass(next(self._chains))

    def send(self, sender, receiver):
        """The pass, or None if it is refused."""
        turn = self.turns[sender]
        key = turn.chain, frozenset({sender, receiver})
        try:
            self.last[key] = next_pass(turn, self.last.get(key), self.epochs.get(turn.chain, 0), self.limit)
        except Refusal as refusal:
            assert refusal.code is Code.TOO_MANY_PASSES  # noqa: PT017
            return None
        return self.last[key]

    def tell(self, sender, receiver):
        """Send and deliver at once. Returns the number."""
        if passed := self.send(sender, receiver):
            self.turns[receiver] = passed
        return passed and passed.number


@pytest.mark.parametrize("size", [2, 3, 7])
def test_a_ring_stops_at_exactly_the_limit(size):
    agents = Agents()
    agents.prompt(0)
    assert [agents.tell(step % size, (step + 1) % size) for step in range(11)] == [*range(1, 11), None]


def test_nagging_within_one_turn_counts_up():
    agents = Agents(limit=3)
    agents.prompt("a")
    assert [agents.tell("a", "b") for _ in range(4)] == [1, 2, 3, None]


def test_zero_is_no_limit():
    agents = Agents(limit=0)
    agents.prompt("a")
    assert [agents.tell("a", "b") for _ in range(50)][-1] == 50


@pytest.mark.parametrize("typed_in", "abc")
def test_a_prompt_in_any_session_of_the_chain_resets_it(typed_in):
    agents = Agents(limit=3)
    agents.prompt("a")
    assert [agents.tell(*pair) for pair in ("ab", "bc", "ca", "ab")] == [1, 2, 3, None]
    agents.prompt(typed_in)
    assert [agents.tell(*pair) for pair in ("ab", "bc", "ca", "ab")] == [1, 2, 3, None]


def test_a_prompt_elsewhere_resets_nothing():
    agents = Agents(limit=1)
    agents.prompt("a")
    agents.tell("a", "b")
    agents.prompt("stranger")
    assert agents.tell("b", "a") is None


@seeded
@given(
    limit=st.integers(1, 6),
    size=st.integers(2, 5),
    prompted=st.integers(1, 3),
    chooser=st.randoms(use_true_random=False),
)
def test_every_loop_ends(limit, size, prompted, chooser):
    """Agents send whenever the rule lets them, to anyone, and mail arrives in any order."""
    agents, in_flight, accepted = Agents(limit), [], 0
    for agent in range(min(prompted, size)):
        agents.prompt(agent)
    most = limit * prompted * size * (size - 1) // 2  # the limit, for each pair in each chain
    pairs = list(itertools.permutations(range(size), 2))
    while True:
        if in_flight and chooser.random() < 0.5:
            agents.turns.update([in_flight.pop(chooser.randrange(len(in_flight)))])
        chooser.shuffle(pairs)
        sent = next(((to, passed) for by, to in pairs if by in agents.turns and (passed := agents.send(by, to))), None)
        if sent:
            in_flight.append(sent)
            accepted += 1
            assert accepted <= most
        elif in_flight:
            agents.turns.update([in_flight.pop()])
        else:
            break
    assert accepted >= limit


@seeded
@given(order=st.permutations(range(40)))
def test_fan_out_and_fan_in_use_two_passes(order):
    agents = Agents(limit=2)
    agents.prompt("lead")
    assert {agents.tell("lead", worker) for worker in range(40)} == {1}
    assert {agents.tell(worker, "lead") for worker in order} == {2}


@seeded
@given(rounds=st.lists(st.integers(1, 8), min_size=1, max_size=30))
def test_a_long_lived_reviewer_can_always_answer_a_newcomer(rounds):
    agents = Agents()
    for newcomer, count in enumerate(rounds):
        agents.prompt(newcomer)
        numbers = [agents.tell(*pair) for pair in [(newcomer, "reviewer"), ("reviewer", newcomer)] * count]
        assert numbers[:2] == [1, 2]
