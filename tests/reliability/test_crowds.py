"""Work that must not grow with a crowd. It is counted, in lines of xmsg and steps of SQLite, on virtual time."""

import asyncio
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

import xmsg
from tests.reliability.model.harness import ToyAdapter
from tests.reliability.model.world import SCRIPT, SWEEP, USER, Actor, World
from tests.rig.node import message_id, only
from xmsg.bus.attention import Attention
from xmsg.bus.dispatch import Dispatcher
from xmsg.bus.ports import Observer, Remote
from xmsg.bus.words import Words
from xmsg.core.addresses import Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Refusal
from xmsg.core.messages import Purpose

SOURCE = str(Path(xmsg.__file__).parent)


class Crowd(World):
    """One session that works, and whose adapter reports only on its process."""

    def __init__(self, others=0):
        super().__init__()
        self.bus = self.machine.bus
        self.machine.context.settings = self.machine.settings.model_copy(update={"sends_per_minute": 0, "max_queue": 0})
        for number in range(others):
            self.toy.open(f"other{number}", True)
        self.happen(self.toy.open, "a", True)
        self.window = self.toy.windows[-1]
        self.agent = Actor("a", self.window)
        self.toy.report = lambda: self.toy.host.report([self.window.info], of=self.window.process)
        self.machine.advance(1)

    def ask(self, actor, action, **fields):
        request = self.call(actor, action, **fields)
        self.machine.advance(0.5)
        return request

    def round_trip(self):
        asking = self.ask(Actor(SCRIPT), "send", to="a", wait=20)
        self.happen(self.toy.end_turn, self.window, "answer")
        self.machine.advance(0.5)
        assert only(asking.result["replies"])["source"] == "transcript"

    def park(self, name, title="", cwd=""):
        party = Party(Address(name), Kind.SESSION, "gone", title)
        self.machine.do(self.machine.context.store.names.remember, party, str(cwd), self.clock.now())
        self.clock.uptime += 0.001

    def resolve(self, word):
        """The name that it finds, or else those that are suggested."""
        try:
            return self.bus.border.resolve(word, "").address.name
        except Refusal as refusal:
            return [one.removesuffix("@here") for one in refusal.extra["candidates"]]

    def work(self, action):
        self.machine.committed()  # so that the judge has read the rows already, and that is not counted
        count, earlier = 0, sys.gettrace()

        def step(*_):
            nonlocal count
            count += 1

        def line(*_):
            step()
            return line

        self.machine._connection.set_progress_handler(step, 20)
        sys.settrace(lambda frame, *_: line if frame.f_code.co_filename.startswith(SOURCE) else None)
        try:
            action()
        finally:
            sys.settrace(earlier)
        return count


@pytest.fixture
def crowd():
    crowd = Crowd()
    yield crowd
    crowd.machine.dispose()


def test_a_delivery_does_no_work_for_the_other_sessions():
    def work(others):
        crowd = Crowd(others)
        try:
            crowd.round_trip()
            return crowd.work(crowd.round_trip)
        finally:
            crowd.machine.dispose()

    assert work(300) < 1.1 * work(3)


def test_a_burst_of_changes_in_a_turn_does_not_ask_the_harness_after_each(crowd):
    asking = crowd.ask(Actor(SCRIPT), "send", to="a", wait=20)
    with mock.patch.object(ToyAdapter, "refresh", autospec=True) as refresh:
        for _ in range(20):
            crowd.machine.do(crowd.toy.host.changed, "a")
            crowd.machine.advance(0.002)
    assert refresh.call_count == 1
    crowd.happen(crowd.toy.end_turn, crowd.window, "answer")
    crowd.machine.advance(0.05)
    assert only(asking.result["replies"])["source"] == "transcript"


def test_a_reply_ends_its_own_wait_and_does_no_work_for_the_others(crowd):
    def reply():
        asking = crowd.ask(Actor(SCRIPT), "send", to="user", wait=20)
        crowd.ask(
            Actor(USER), "reply", message_id=only(crowd.ask(Actor(USER), "inbox").result["messages"])["message_id"]
        )
        assert only(asking.result["replies"])["source"] == "reply"

    def open_waits(numbers):
        waits = [crowd.call(Actor(SCRIPT, child=str(number)), "send", to="user", wait=40) for number in numbers]
        crowd.machine.advance(0.5)
        crowd.ask(Actor(USER), "inbox")
        return waits

    waits = open_waits(range(3))
    few = crowd.work(reply), crowd.work(crowd.round_trip)
    waits += open_waits(range(3, 200))
    many = crowd.work(reply), crowd.work(crowd.round_trip)
    assert [wait.result for wait in waits] == [None] * 200
    assert max(after / before for before, after in zip(few, many, strict=True)) < 1.1


def test_a_title_or_a_typo_does_no_work_for_the_other_parked_conversations(crowd, tmp_path):
    def look_up():
        assert crowd.resolve("STRASSE 0") == "parked0"
        assert crowd.resolve("Starße 299")[0] == "parked299"

    def work(numbers):
        for number in numbers:
            crowd.park(f"parked{number}", f" Straße {number}", tmp_path / str(number))
        crowd.park("parked299", "Straße 299")
        look_up()
        return crowd.work(look_up)

    few = work(range(300))  # more than suggestions are taken from
    assert work(range(300, 1500)) < 1.1 * few


def test_a_harness_only_suggests_its_parked_conversations_and_does_no_work_for_the_older_ones(crowd):
    crowd.machine.do(crowd.toy.exit, crowd.window)
    assert crowd.resolve("toy") == ["a"]

    def work(numbers):
        for number in numbers:
            crowd.park(f"parked{number}")
        crowd.resolve("toy")
        return crowd.work(lambda: crowd.resolve("toy"))

    few = work(range(100))
    assert work(range(100, 500)) < 1.1 * few


def test_recipients_on_a_silent_node_cost_one_timeout(crowd):
    class Silent(Remote):
        def knows(self, node):
            return True

        async def resolve(self, target, repository):
            await asyncio.sleep(5)
            return Recipient(Party(Address(target.word, node=target.node), Kind.MAILBOX), Status.UNREACHABLE)

    crowd.machine.context.remote = Silent()
    to = [*(f"box{number}@desk" for number in range(7)), "user@here", "last@desk"]
    sending = crowd.call(Actor(SCRIPT), "send", to=to)
    crowd.machine.advance(5.5)
    assert [one["address"] for one in sending.result["messages"]] == to


def test_a_node_is_asked_about_a_receiver_after_a_wait_only_if_that_has_not_answered(crowd):
    there = Recipient(Party(Address("box", node="desk"), Kind.MAILBOX), Status.IDLE)
    remote = crowd.machine.context.remote = mock.create_autospec(Remote, instance=True)
    remote.why_away.return_value = ""
    remote.resolve.return_value, remote.locate.return_value = there, there._replace(status=Status.UNREACHABLE)
    asking = crowd.ask(Actor(SCRIPT), "send", to="box@desk", wait=20)
    request = crowd.bus.message(only(crowd.machine.committed()))
    ends = {"sender": there.party, "recipient": request.sender}
    reply = replace(request, id="m-000000000000", purpose=Purpose.REPLY, about=request.id, **ends)
    crowd.machine.do(crowd.bus.border.add, reply, "the reply")
    with mock.patch.object(crowd.judge, "arrived"):  # which knows only the mail of this node
        crowd.machine.advance(0.5)
    assert only(asking.result["messages"])["recipient_status"] == "idle"
    remote.locate.assert_not_called()
    unanswered = crowd.ask(Actor(SCRIPT), "send", to="box@desk", wait=0.1)
    assert only(unanswered.result["messages"])["recipient_status"] == "unreachable"


def test_a_sweep_and_a_new_session_tell_of_no_change_to_the_others(crowd):
    crowd.happen(crowd.toy.prompt, crowd.window)
    crowd.ask(Actor(SCRIPT), "send", to="a")
    with crowd.bus.observed_by(observer := mock.Mock(Observer)):
        crowd.machine.advance(SWEEP)
    observer.recipient_changed.assert_not_called()
    crowd.toy.open("new", True)
    newcomer = crowd.toy.windows[-1]
    with mock.patch.object(Dispatcher, "wake") as wake:
        crowd.machine.do(crowd.toy.host.report, [newcomer.info], newcomer.process)
    assert wake.mock_calls == [mock.call("new")]


def test_mail_that_does_not_concern_the_person_does_not_make_their_list_again(crowd):
    with mock.patch.object(Attention, "needs", return_value=[]) as needs:
        crowd.round_trip()
        needs.assert_not_called()
        crowd.ask(Actor(SCRIPT), "send", to="user")
        needs.assert_called_once()


def test_a_plain_answer_comes_from_the_notice_that_the_wait_took(crowd):
    crowd.toy.open("asker", True)
    asker = crowd.toy.windows[-1]
    del crowd.toy.report
    asking = crowd.ask(Actor("asker", asker), "send", to="a", wait=20)
    with mock.patch.object(Words, "answer") as read_again:
        crowd.happen(crowd.toy.end_turn, crowd.window, "answer")
        crowd.machine.advance(0.5)
    assert only(asking.result["replies"])["text"] == f"the answer to {message_id(asking.result)}"
    read_again.assert_not_called()


def test_replies_with_no_id_gives_the_person_their_unread_plain_answer_once(crowd):
    asked = message_id(crowd.ask(Actor(USER), "send", to="a").result)
    crowd.happen(crowd.toy.end_turn, crowd.window, "answer")
    crowd.machine.advance(1)
    assert only(crowd.ask(Actor(USER), "replies").result["replies"])["text"] == f"the answer to {asked}"
    assert crowd.ask(Actor(USER), "replies").result["messages"] == []
