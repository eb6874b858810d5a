"""Claude Code among many sessions and project folders: what the daemon reads, and that it still finds everything."""

import asyncio
import json
import signal
import sys

from tests.rig import standin_claude
from tests.rig.model import say
from tests.rig.node import only
from tests.rig.world import PATIENCE, wait
from xmsg.core.addresses import Address
from xmsg.core.messages import Offer, Via
from xmsg.harnesses.claude import inbox, transcript

# A daemon that notes each path that it opens or lists, and to which no row is overdue, however slow the machine.
AUDITED = """
import sys
from xmsg import daemon
from xmsg.harnesses.claude import transcript
transcript.OVERDUE_AFTER = 3600
notes = open(sys.argv[1], "w", buffering=1)
sys.addaudithook(lambda event, args: event in ("open", "os.listdir", "os.scandir") and print(args[0], file=notes))
daemon.serve({})
"""


def answer(node, session, text):
    asked = node.call("send", to=session.id, text=node.world.script(say(text)), wait=PATIENCE)
    return only(asked["replies"])["text"]


def test_a_change_reads_no_other_session_and_no_other_folder(cold_node, world):
    world.spawn(sys.executable, "-c", AUDITED, str(notes := world.root / "paths"))
    wait(cold_node.answers)
    bystander, session = (standin_claude.start(cold_node, lag=0.05) for _ in range(2))

    def reads(end):
        return sum(line.endswith(end) for line in notes.read_text().splitlines())

    for status in ("busy", None) * 10:  # before its first turn
        seen = reads(f"/{session.pid}.json")
        session.background(status)
        wait(lambda: reads(f"/{session.pid}.json") > seen)  # noqa: B023
    assert reads("/projects") <= 1
    assert answer(cold_node, session, "first") == "first"

    searches, scans = reads("/projects"), reads(f"/{bystander.pid}.json")
    for number in map(str, range(10)):
        assert answer(cold_node, session, number) == number
    assert reads("/projects") == searches
    assert reads(f"/{bystander.pid}.json") - scans <= 2  # the sweep's


def test_a_transcript_in_an_unexpected_folder_is_found(node):
    session = standin_claude.start(node, entry={"cwd": "/somewhere/else"})
    assert answer(node, session, "before it existed") == "before it existed"
    node.restart()
    session.background("busy")  # only the transcript tells that its turn is over
    session.prompt()
    node.wait_status(session.id, "idle")
    assert answer(node, session, "after a restart") == "after a restart"
    assert len(session.turns()) == 2


def test_a_killed_window_does_not_count_as_a_second_one(node):
    (killed := standin_claude.start(node)).stop(signal.SIGKILL)
    session = killed.resume()
    session.background("busy")
    with session.busy():
        message = node.send(session.id, "after this turn")
    node.wait_state(message, "answered")


def test_a_transcript_that_moves_during_a_turn_is_followed(tmp_path):
    message_id, (file, moved) = "m-0123456789ab", (tmp_path / f"projects/{name}/a.jsonl" for name in ("old", "new"))
    file.parent.mkdir(parents=True)
    mark = transcript.Mark.of(file, 0, tmp_path)._replace(at=1)
    follower = transcript.TranscriptFollower(message_id, Offer(Via.TURN, Address("a"), mark=mark._asdict()), print)
    prompt = {"type": "user", "origin": {"msg_id": inbox.to_uuid(message_id, 1)}, "message": {"content": "hello"}}
    reply = {"type": "assistant", "message": {"content": "hi", "stop_reason": "end_turn"}}
    file.write_text(f"{json.dumps(prompt)}\n")
    assert asyncio.run(follower.read()).seen

    file.parent.rename(moved.parent)
    moved.write_text(f"{json.dumps(prompt)}\n{json.dumps(reply)}\n")
    assert asyncio.run(follower.read()).answer == "hi"
