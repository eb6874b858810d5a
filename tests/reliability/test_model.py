"""Whatever happens, in whatever order, the bus keeps its promises. model/judge.py holds them."""

import sys

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.reliability.model.far import FAR
from tests.reliability.model.harness import CHILD, ENDINGS, FATES, FAULTS
from tests.reliability.model.world import SCRIPT, TTL, USER, Actor, World
from tests.reliability.seeded import seeded

CONVERSATIONS = st.sampled_from(["a", "a", "b", "c"])
TARGETS = st.sampled_from(["a", "a", "a", "a", "b", "b", SCRIPT, f"a/{CHILD}", "a~2", "c", "all", ["a", "b"]])
ANY = st.integers(0, 5)  # picks from a list that only the moment knows
WAITS = st.sampled_from([0, 0, 20])
MOSTLY = st.sampled_from([True, True, False])
# What follows a step: the daemon catches up, or gets only so many turns of its event loop, and then may be killed.
TURNS = range(11)  # enough for a message to go all the way
THEN = st.sampled_from([None] * 24 + [(turns, is_killed) for turns in TURNS for is_killed in (False, True)])


def pick(items, index):
    return items[index % len(items)] if items else None


class Promises(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World()
        self.do_faults_end = True
        self.toy, self.machine = self.world.toy, self.world.machine

    def teardown(self):
        try:
            if not sys.exception():
                self.world.drain() if self.do_faults_end else self.world.outlast()
        finally:
            self.machine.dispose()

    @initialize(can_withdraw=st.booleans(), do_faults_end=MOSTLY)
    def two_sessions_and_a_script(self, can_withdraw, do_faults_end):
        self.do_faults_end = do_faults_end
        for conversation in "ab":
            self.world.happen(self.toy.open, conversation, can_withdraw)
        self.call(Actor(SCRIPT), "inbox", None)

    @invariant()
    def promises_hold(self):
        self.world.judge.check()

    # What agents and scripts do

    @rule(who=ANY, to=TARGETS, wait=WAITS, then=THEN)
    def send(self, who, to, wait, then):
        self.call(pick(self.world.actors(), who), "send", then, to=to, wait=wait)

    @rule(who=ANY, to=TARGETS, then=THEN)
    def send_a_note(self, who, to, then):
        self.call(pick(self.world.actors(), who), "send", then, to=to, quiet=True)

    @rule(who=ANY, to=CONVERSATIONS, fyi=st.booleans(), then=THEN)
    def send_urgent(self, who, to, fyi, then):
        self.call(pick(self.world.actors(), who), "send", then, to=to, fyi=fyi, urgent=True)

    @rule(to=TARGETS, count=st.integers(1, 3), fyi=st.booleans(), then=THEN)
    def script_sends(self, to, count, fyi, then):
        for left in reversed(range(count)):
            self.call(Actor(SCRIPT), "send", None if left else then, to=to, fyi=fyi)

    @rule(who=ANY, which=ANY, wait=WAITS, then=THEN)
    def reply(self, who, which, wait, then):
        if actor := pick(self.world.actors(), who):
            arrivals = reversed(self.world.judge.arrivals.items())
            seen = [key for key, arrival in arrivals if arrival.letter and arrival.route[1].startswith(actor.name)]
            if seen:
                self.call(actor, "reply", then, message_id=pick(seen, which), wait=wait)

    @rule(who=ANY, which=ANY, wait=WAITS, is_heard=MOSTLY, then=THEN)
    def replies(self, who, which, wait, is_heard, then):
        if actor := pick(self.world.actors(), who):
            sent = [key for key, letter in reversed(self.world.judge.accepted.items()) if letter.author == actor.name]
            if sent:
                self.call(actor, "replies", then, message_id=pick(sent, which), wait=wait, is_heard=is_heard)

    @rule(who=ANY, wait=WAITS, is_heard=MOSTLY, then=THEN)
    def inbox(self, who, wait, is_heard, then):
        self.call(pick(self.world.actors(), who), "inbox", then, wait=wait, is_heard=is_heard)

    @rule(which=ANY, how=st.sampled_from(ENDINGS), then=THEN)
    def turn_ends(self, which, how, then):
        self.happen(self.toy.end_turn, which, then, how, ends_calls_of=("",))

    @rule(which=ANY, is_active=st.booleans(), then=THEN)
    def subagent_starts_or_stops(self, which, is_active, then):
        self.happen(self.toy.set_child, which, then, is_active, ends_calls_of=(CHILD,))

    # What the person does

    @rule(which=ANY, then=THEN)
    def prompt(self, which, then):
        self.happen(self.toy.prompt, which, then)

    @rule(conversation=CONVERSATIONS, can_withdraw=st.booleans(), then=THEN)
    def resume_or_fork(self, conversation, can_withdraw, then):
        if len(self.toy.windows) < 4:
            self.world.happen(self.toy.open, conversation, can_withdraw)
            self.go_on(then)

    @rule(which=ANY, conversation=st.none() | CONVERSATIONS, then=THEN)
    def exit_or_clear(self, which, conversation, then):
        event, *args = (self.toy.switch, conversation) if conversation else (self.toy.exit,)
        self.happen(event, which, then, *args, ends_calls_of=("", CHILD))

    @rule(which=ANY, approve=st.booleans(), then=THEN)
    def answer_dialog(self, which, approve, then):
        self.happen(self.toy.answer_dialog, which, then, approve)

    @rule(which=ANY, then=THEN)
    def cancel(self, which, then):
        if message_id := pick(list(self.world.judge.open), which):
            self.call(Actor(USER), "cancel", then, message_id=message_id)

    @rule(action=st.sampled_from(["resume", "resume", "stop"]), then=THEN)
    def stop_or_resume(self, action, then):
        self.call(Actor(USER), action, then)

    # What goes wrong

    @rule(which=ANY, fate=st.sampled_from(FATES), then=THEN)
    def harness_mishandles_a_message(self, which, fate, then):
        if window := pick(self.toy.windows, which):
            window.fate = fate
            self.call(Actor(SCRIPT), "send", then, to=window.conversation)

    @rule(which=ANY, turns=st.sampled_from(TURNS), conversation=st.none() | CONVERSATIONS, then=THEN)
    def receiver_goes_while_a_message_is_on_its_way(self, which, turns, conversation, then):
        if window := pick(self.toy.windows, which):
            self.turn_ends(which, "answer", None)
            self.call(Actor(SCRIPT), "send", (turns, False), to=window.conversation)
            self.exit_or_clear(which, conversation, then)

    @rule(which=ANY, damage=st.sampled_from(["replaced", "lost", "silent"]), then=THEN)
    def record_is_replaced_lost_or_silent(self, which, damage, then):
        if window := pick(self.toy.windows, which):
            self.world.happen(self.toy.damage_record, window, damage)
            self.call(Actor(SCRIPT), "send", then, to=window.conversation)

    @rule(which=ANY, fault=st.sampled_from(FAULTS), who=ANY, then=THEN)
    def record_is_unreadable_or_adapter_raises(self, which, fault, who, then):
        if window := pick(self.toy.windows, which):
            self.toy.faults[window.conversation] = fault
            self.call(pick(self.world.actors(), who), "send", then, to=window.conversation)

    @rule(who=ANY, wait=WAITS, is_missed=st.booleans(), then=THEN)
    def mail_goes_to_a_node_that_never_returns(self, who, wait, is_missed, then):
        self.call(pick(self.world.actors(), who), "send", then, to=f"x@{FAR}", wait=wait)
        if is_missed:
            self.world.lose_far_node()

    @rule(which=ANY, conversation=CONVERSATIONS, comes_back=st.booleans(), then=THEN)
    def conversation_moves_while_an_offer_is_held(self, which, conversation, comes_back, then):
        if window := pick(self.toy.windows, which):
            first = window.conversation
            self.harness_mishandles_a_message(which, "hold", None)
            self.exit_or_clear(which, conversation, then)
            if comes_back:
                self.machine.advance(8)
                self.exit_or_clear(which, first, None)

    @rule(which=ANY, is_heard=st.booleans(), then=THEN)
    def busy_receiver_takes_a_message(self, which, is_heard, then):
        if window := pick(self.toy.windows, which):
            self.prompt(which, None)
            self.call(Actor(SCRIPT), "send", None, to=window.conversation)
            self.call(Actor(window.conversation, window), "inbox", then, is_heard=is_heard)

    @rule(seconds=st.sampled_from([1, 2, 8, TTL * 0.7]))
    def time_passes(self, seconds):
        self.machine.advance(seconds)

    @rule(days=st.sampled_from([-1, 1]))
    def clock_jumps(self, days):
        self.world.jump(days * 86400)

    @rule(is_full=st.sampled_from([False, False, True]))
    def disk_fills_or_frees(self, is_full):
        self.machine.is_full = is_full

    def call(self, actor, action, then, **fields):
        if actor and actor not in self.world.requests:
            self.world.call(actor, action, **fields)
            self.go_on(then)

    def happen(self, event, which, then, *args, ends_calls_of=()):
        if window := pick(self.toy.windows, which):
            self.world.hang_up(window, ends_calls_of)
            self.world.happen(event, window, *args)
            self.go_on(then)

    def go_on(self, then):
        if not then:
            self.machine.advance(0.01)
            return
        turns, is_killed = then
        self.machine.tick(turns)
        if is_killed:
            self.world.crash()


TestPromises = Promises.TestCase
TestPromises.settings = seeded(200, stateful_step_count=40)
