"""Once, in order, and only `delivered` when seen: whatever the receiver or the daemon does."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.rig import standin_claude
from tests.rig.node import Refused, message_id, refused
from tests.rig.world import wait


def test_background_work_does_not_hold_mail_back(node, b):
    for status in ("busy", "shell"):
        b.background(status)
        b.prompt()
        node.wait_state(node.send(b.id, f"while {status}"))


def test_a_turn_ended_by_esc_frees_the_receiver(node, b):
    with b.busy():
        message = node.send(b.id, "after Esc")
        b.interrupt()
        node.wait_state(message)


def test_each_message_has_a_turn_of_its_own(node, claude):
    b = claude(lag=0.1)
    with b.busy():
        for number in range(4):
            node.send(b.id, f"turn number {number}")
    b.settle()
    assert [request.new_text.count("[xmsg · from") for request in b.requests("turn number")] == [1, 1, 1, 1]


def test_a_stuck_receiver_delays_no_other(node, a, b):
    psutil.Process(a.pid).send_signal(signal.SIGSTOP)
    stuck = node.send(a.id, "x" * 250_000)  # more than its socket takes unread
    node.wait_state(node.send(b.id, "hello"))
    psutil.Process(a.pid).send_signal(signal.SIGCONT)
    node.wait_state(stuck)
    a.settle()
    assert len(a.mail("x" * 250_000)) == 1


def test_a_burst_is_paced_to_the_harnesses_limit(node, b):
    for number in range(33):  # its inbox takes a burst of 30
        node.send(b.id, f"burst {number}.")
    b.settle()
    assert [int(re.search(r"burst (\d+)", mail)[1]) for mail in b.mail("burst")] == list(range(33))
    assert len(b.frames()) == 34


# Writes that the harness takes and loses


def test_a_write_that_leaves_no_trace_is_only_offered_while_it_might_turn_up(node, b):
    b.inbound("swallow")
    message = node.send(b.id, "swallowed")
    wait(b.frames)
    with b.busy():  # for all the daemon knows, it waits in the harness's own queue
        offers = len(b.frames())
        node.restart()
        node.wait_status(b.id, "busy")
        node.call("replies", message_id=message, wait=1)
        assert len(b.frames()) == offers
        assert node.show(message)["state"] == "offered" or b.mail("swallowed")
        b.kill()

    b = b.resume()
    b.settle()
    assert len(b.mail("swallowed")) == 1


def test_a_write_that_an_idle_harness_has_lost_is_offered_again(node, b):
    b.inbound("swallow")
    node.wait_state(node.send(b.id, "swallowed"))
    b.settle()
    assert len(b.mail("swallowed")) == 1


def test_a_dropped_message_is_offered_again_in_its_place(node, b):
    b.inbound("drop")
    first, second = node.send(b.id, "first"), node.send(b.id, "second")
    b.settle()
    assert [first in mail or second in mail for mail in b.mail()] == [True, True, False]
    assert first in b.mail()[0]


def test_a_message_seen_while_the_daemon_was_dead_is_not_repeated(node, b):
    b.inbound("hold")
    message = node.send(b.id, "just once")
    node.wait_state(message, "held")
    node.kill()
    b.release()
    b.got("just once")
    b.kill()

    node.start().wait_state(message)
    b = b.resume()
    node.wait_status(b.id)
    b.settle()
    assert len(b.mail("just once")) == 1


def test_a_hold_shows_and_the_persons_approval_delivers(node, b):
    b.inbound("hold")
    sent = node.call("send", to=b.id, text="may I?", wait=60)
    assert sent["ended"] == "held"
    assert "crossSessionInbound" in node.wait_state(message_id(sent), "held")["reason"]
    node.wait_status(b.id, "waiting")

    b.release()
    node.wait_state(message_id(sent))
    b.settle()
    assert len(b.frames()) == 2


@pytest.mark.parametrize("fate", ["hold", "refuse"])
def test_a_denied_or_refused_message_fails_with_one_notice(node, a, b, fate):
    b.inbound(fate)
    message = message_id(a.call("send", to=b.id, text="unwanted"))
    if fate == "hold":
        node.wait_state(message, "held")
        b.release(approve=False)

    assert node.wait_state(message, "failed")["reason"]
    assert "No answer is needed" in a.got(message)
    node.restart()
    for session in (a, b):
        node.wait_status(session.id)
        session.settle()
    assert (len(a.mail(message)), b.mail("unwanted")) == (1, [])


@pytest.mark.parametrize(("sig", "state", "copies"), [(signal.SIGTERM, "failed", 0), (signal.SIGKILL, "answered", 1)])
def test_a_message_held_at_exit_is_not_lost_silently(node, b, sig, state, copies):
    """Claude Code refuses what it holds as it exits. If it had no time for that, the message goes again."""
    b.inbound("hold")
    message = node.send(b.id, "held at exit")
    node.wait_state(message, "held")
    b.stop(sig)
    node.wait_status(b.id, "parked")
    b = b.resume()
    node.wait_state(message, state)
    b.settle()
    assert len(b.mail("held at exit")) == copies


# Retries and races


def test_a_retry_with_its_key_is_one_message(node, b):
    frame = {"to": b.id, "text": "only once", "idempotency_key": "k1"}
    with node.connect() as cut:
        cut.write({"action": "send", **frame})
        b.got("only once")  # committed, and the answer is never read
    node.restart()
    node.wait_status(b.id)

    assert message_id(node.call("send", **frame)) in b.got("only once")
    with refused("conflict"):
        node.call("send", **frame | {"text": "other words"})
    node.call("send", **frame | {"text": "another sender's key", "from": "script"})
    b.settle()
    assert (len(b.mail("only once")), len(b.mail("another sender's"))) == (1, 1)


@pytest.mark.settings(sends_per_minute=0)
def test_inbox_and_the_courier_never_take_the_same_message(node, claude):
    b = claude(hooks=False)
    pulled = []
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(lambda: [node.send(b.id, f"race {number}.", fyi=True) for number in range(200)])
        while not sending.done() or len(pulled) + len(b.mail("race")) < 200:
            pulled += [message["text"] for message in b.call("inbox", wait=0.05)["messages"]]
    for message in sending.result():
        node.wait_state(message)
    b.settle()

    numbers = re.findall(r"race (\d+)\.", "\n".join([*pulled, *b.mail("race")]))
    assert sorted(map(int, numbers)) == list(range(200))


@pytest.mark.settings(sends_per_minute=0, max_queue=0)
def test_what_was_accepted_survives_kill_9_in_mid_stream(node):
    accepted = {sender: [] for sender in ("one", "two", "three")}

    def stream(sender):
        with node.connect() as connection, pytest.raises(ConnectionError):  # noqa: PT012
            while True:
                accepted[sender].append(message_id(connection.call("send", to="box", text="hello", from_=sender)))

    node.call("inbox", from_="box")
    with ThreadPoolExecutor() as pool:
        streams = [pool.submit(stream, sender) for sender in accepted]
        try:
            wait(lambda: all(len(ids) > 20 for ids in accepted.values()))
        finally:
            node.kill()
    for finished in streams:
        finished.result()

    node.start()
    taken = []
    while messages := node.call("inbox", from_="box")["messages"]:
        taken += messages
    for sender, ids in accepted.items():
        stored = [message["message_id"] for message in taken if message["from"] == f"{sender}@here"]
        assert ids in (stored, stored[:-1])  # the last may have been stored and not yet answered


# Cancelling and expiry


def test_only_the_sender_or_the_user_cancels_and_only_in_time(node, a, b):
    with b.busy():
        own, others = (message_id(a.call("send", to=b.id, text=f"withdrawn {n}")) for n in range(2))
        with refused("denied"):
            node.call("cancel", message_id=own, from_="script")
        assert a.shell(f"xmsg cancel {own}").returncode == 0
        node.cli("cancel", others)
    b.settle()
    assert [node.show(message)["state"] for message in (own, others)] == ["cancelled", "cancelled"]
    assert b.mail("withdrawn") == []
    a.got(others)

    late = node.send(b.id, "too late")
    node.wait_state(late)
    with refused("conflict"):
        node.cli("cancel", late)
    with refused("not_found"):
        node.cli("cancel", "m-000000000000")


def test_mail_expires_with_one_notice(cold_node):
    node = cold_node.start("--reply-ttl", "3")
    a, b = standin_claude.start(node), standin_claude.start(node)
    with b.busy():
        message = message_id(a.call("send", to=b.id, text="too slow"))
        expiry = datetime.fromisoformat(node.show(message)["expires_at"])
        node.kill()
        wait(lambda: datetime.now(UTC) > expiry + timedelta(seconds=1))
        node.start()  # with the usual time to live, so that the notice cannot expire on a slow machine
        assert "expired" in a.got(message)

    for session in (a, b):
        node.wait_status(session.id)
        session.settle()
    assert (len(a.mail(message)), b.mail("too slow")) == (1, [])


@pytest.mark.settings(reply_ttl=1)
def test_parked_ids_records_and_the_users_mail_go_after_the_time_to_live(node, b):
    message = node.send("user", "never read", from_="script")
    b.kill()
    wait(lambda: b.address not in node.recipients(), what="the parked id to go")
    wait(lambda: message not in str(node.call("log")), what="the record to go")
    assert node.call("inbox")["messages"] == []
    with refused("not_found"):
        node.send(b.id, "hello")


# Limits


@pytest.mark.settings(max_text_bytes=10)
def test_the_size_limit_counts_bytes_before_escaping(node, b):
    for text in ("é" * 5, "\x1b" * 10, "a [xmsg b"):
        node.wait_state(node.send(b.id, text))
    with refused("too_large"):
        node.send(b.id, "é" * 5 + "!")


@pytest.mark.parametrize("unit", ["x", "\x01", "\x85", "🙂", '"\\', "</cross-session-message>"])
def test_the_largest_text_arrives_whole_or_is_refused(node, b, unit):
    count = (262_144 - len("start  END")) // len(unit.encode())
    try:
        message = node.send(b.id, f"start {unit * count} END")
    except Refused as refusal:
        assert (refusal.code, unit.isprintable()) == ("too_large", False)  # noqa: PT017
        return
    node.wait_state(message)
    assert len(re.search(r"start (.*) END", b.got(" END"))[1]) >= count * len(unit)
    with refused("too_large"):
        node.send(b.id, "x" * 262_145)


@pytest.mark.settings(max_queue=2)
def test_a_full_queue_refuses_the_whole_send(node, a, b):
    with b.busy():
        for text in ("one", "two"):
            node.send(b.id, text)
        with refused("queue_full"):
            node.call("send", to=[a.id, b.id], text="refused whole")
    b.got("two")
    b.settle()
    a.settle()
    assert "refused whole" not in json.dumps(a.frames() + b.frames())


@pytest.mark.settings(sends_per_minute=2)
def test_the_rate_limit_is_for_each_sender(node):
    def flood():
        for _ in range(20):
            node.send("user", "hello", from_="eager")

    with refused("rate_limited"):
        flood()
    node.send("user", "hello", from_="calm")
    assert [message["from"] for message in node.call("inbox")["messages"]] == ["eager@here"] * 2 + ["calm@here"]
