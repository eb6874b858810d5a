"""The link over a command: `xmsg peer add --via`, and `via` in the settings."""

import asyncio
import shutil
import socket

import psutil
import pytest
from pydantic import ValidationError

from tests.federation import test_handoff, test_mail
from tests.federation.far_ends import Container, Sshd, cut
from tests.federation.net import command_to, texts, wait_for_peers
from tests.rig import claude, standin_claude
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, wait
from xmsg.federation.frames import LARGEST_FRAME, Route
from xmsg.federation.links import Away
from xmsg.federation.links.pipe import Cut, Pipe
from xmsg.settings import Settings

# What the other links do, this one does.
test_listing_replies_answers_and_waits_cross = test_mail.test_listing_replies_answers_and_waits_cross
test_the_longest_text_arrives_whole = test_mail.test_the_longest_text_arrives_whole_however_it_is_escaped
test_mail_waits_for_a_node_that_is_away = test_mail.test_mail_waits_for_a_node_that_is_away
test_mail_follows_a_conversation_there_and_back = test_handoff.test_mail_follows_a_conversation_there_and_back


@pytest.fixture
def link():
    return "command"


@pytest.fixture
def laptop(new_node):
    return new_node("laptop", sends_per_minute=0).start()


@pytest.fixture
def desk(new_node):
    return new_node("desk", sends_per_minute=0).start()


def peer(node):
    return only(node.call("peer_list")["peers"])


def wait_until_up(node):
    wait_for_peers(node, lambda peer: peer["reachable"])


def wait_for_reason(node, words):
    wait_for_peers(node, lambda peer: words in (peer["reason"] or ""))


def ask_and_answer(asker, other):
    asked = asker.send(other.address("user"), f"there, {other.name}?", from_="script")
    assert texts(other, "", 1) == [f"there, {other.name}?"]
    other.call("reply", message_id=asked, text="here")
    assert only(asker.call("replies", message_id=asked, from_="script", wait=PATIENCE)["replies"])["text"] == "here"


@pytest.mark.root
@pytest.mark.needs("sshd", "ssh", "ssh-agent")
def test_through_a_real_sshd(laptop, desk):
    sshd = Sshd(laptop.world, desk.world)
    with refused("unavailable") as caught:
        laptop.cli("peer", "add", "--via", sshd.command)
    assert "needs a password, or a key" in caught.value.error["detail"]
    assert "Failed password" not in sshd.log.read_text(), "an empty password was tried"

    (desk.world.home / ".bashrc").write_text("printf 'Welcome to desk'\n")
    agent = sshd.agent(first_socket := laptop.world.root / "agent.1")  # which the daemon has never heard of
    added = laptop.run("peer", "add", "--via", sshd.command, "--own", env=agent).stdout
    assert "it was skipped: Welcome to desk" in added
    assert "the two are paired" in added
    assert (peer(laptop)["own"], peer(desk)["own"], peer(desk)["name"]) == (True, True, "laptop")
    for node in (laptop, desk):
        assert psutil.Process(node.process.pid).net_connections("tcp") == []
    ask_and_answer(laptop, desk)
    ask_and_answer(desk, laptop)

    for node in (laptop, desk):
        node.call("inbox", from_="box")
    words = [f"number {number}" for number in range(40)]
    for number, word in enumerate(words):
        laptop.send("box@desk", word, fyi=True)
        desk.send("box@laptop", word, fyi=True)
        if number == 10:
            cut(laptop)
            wait_until_up(laptop)
        if number == 30:
            sshd.stop()
            cut(laptop)
    wait_for_reason(laptop, "Connection refused")

    # A new login, after which the agent is elsewhere.
    laptop.kill()
    first_socket.unlink()
    sshd.start()
    laptop.start(env=sshd.agent(laptop.world.root / "agent.2"))
    assert (texts(desk, "box", 40), texts(laptop, "box", 40)) == (words, words)
    ask_and_answer(desk, laptop)
    assert [node.call("inbox", from_="box")["messages"] for node in (laptop, desk)] == [[], []]


@pytest.mark.root
@pytest.mark.real
@pytest.mark.needs("nsenter")
def test_with_a_real_claude_code_in_a_container(laptop, new_node):
    box = new_node("4f1c9e", autostart=True).world  # nobody runs `xmsg serve` in there
    container = Container(laptop.world, box)
    container.run("xmsg", "install", "claude")
    is_cut = laptop.world.root / "cut"
    laptop.world.program("enter", f'[ ! -e {is_cut} ] && exec {container.command} "$@"')
    added = laptop.cli("peer", "add", "--via", "enter", "--name", "box")["peer"]
    assert (added["reachable"], added["own"]) == (True, False)
    inside = claude.start(box, "--name", "Reviewer")
    inside.wait_for_tools()
    laptop.wait_status(f"{inside.id}@box")

    def cut_while(gate):
        inside.wait(gate.reached.is_set)
        is_cut.touch()
        cut(laptop)
        wait_for_reason(laptop, "status 1")
        gate.open()

    gate = Gate(say("looks fine"))
    asked = laptop.send("claude@box", f"Please review. {box.script(gate)}", from_="script")
    cut_while(gate)
    inside.wait_idle()
    is_cut.unlink()
    wait_until_up(laptop)
    answer = only(laptop.call("replies", message_id=asked, from_="script", wait=PATIENCE)["replies"])
    assert answer["text"] == "looks fine"

    gate = Gate(tool("send", to="user@laptop", text="May I merge?", wait=100))
    inside.type(box.script(gate, say("merged")))
    cut_while(gate)
    inside.wait(lambda: "May I merge?" in container.run("xmsg", "log", "--text"), what="the question to be stored")
    is_cut.unlink()
    wait_until_up(laptop)
    question = only(laptop.call("inbox", wait=PATIENCE)["messages"])
    assert (question["from"], question["text"]) == (f"{inside.id}@box", "May I merge?")
    laptop.wait_state(message_id(laptop.call("reply", message_id=question["message_id"], text="Go on.")))
    inside.wait(lambda: "Go on." in (inside.tool_result() or ""))
    assert inside.times_seen("Please review.") == 1
    assert laptop.call("inbox")["messages"] == []


def test_each_failure_gives_its_cause_and_stores_nothing(laptop, desk, new_node):
    there, namesake = command_to(desk.world), new_node("laptop").start()
    (bare := desk.world.root / "bare").mkdir()
    (bare / "sh").symlink_to(shutil.which("sh"))
    laptop.world.program("asks", "printf 'Password: ' >&2; exec sleep infinity")
    laptop.world.program("asks-on-stdout", "printf 'Hello.\\nEnter passphrase for key: '; exec sleep infinity")
    laptop.world.program("no-input", f'exec {there} "$@" </dev/null')
    laptop.world.program("with-terminal", f'exec {there} script -qec "$*" /dev/null')
    laptop.world.program("stopped", "echo 'Error: container box is not running' >&2; exit 1")
    for command, code, words in (
        ("asks", "unavailable", "asks 'Password:', and nobody is there to answer"),
        ("asks-on-stdout", "unavailable", "asks 'Enter passphrase for key:'"),
        (f"{there} PATH={bare}", "not_found", "xmsg is not installed"),
        ("no-input", "unavailable", "`docker exec -i NAME`"),
        ("with-terminal", "bad_request", "Take `-t` out"),
        ("stopped", "unavailable", "status 1. It said: Error: container box is not running"),
        ("no-such-program desk", "unavailable", "Cannot run 'no-such-program'"),
        ("ssh 'desk", "bad_request", "no closing quotation"),
        (command_to(new_node("off").world), "unavailable", "At the far end: No daemon answers"),
        ("env", "conflict", "leads back to the same node"),
        (command_to(namesake.world), "conflict", "Both nodes are called laptop"),
    ):
        with refused(code) as caught:
            laptop.call("peer_add", via=command)
        assert words in f"{caught.value.error['detail']} {caught.value.remedy}"
    assert [node.call("peer_list")["peers"] for node in (laptop, desk, namesake)] == [[], [], []]
    assert psutil.Process(laptop.process.pid).children() == []
    assert laptop.run("peer", "add").returncode == 2


def test_only_the_person_makes_a_link_or_an_own_peer(laptop, desk):
    there = command_to(desk.world)
    for node, command in ((laptop, f"add --via '{there}' --json"), (desk, "pipe </dev/null")):
        assert '"denied"' in standin_claude.start(node).shell(f"xmsg peer {command}").stdout
    assert not laptop.call("peer_add", via=there)["peer"]["own"]
    assert not peer(desk)["own"]

    # Whatever the far end says of the near one, the near one's word stands.
    card = laptop.cli("peer", "card")["card"].split("/")
    desk.call("peer_remove", name="laptop")
    desk.configure(federation={"peers": [{"card": "/".join([*card[:2], "pipe", card[3]]), "own": True}]})
    wait(lambda: [one["reachable"] for one in desk.call("peer_list")["peers"]] == [True])
    assert (peer(desk)["own"], peer(laptop)["own"]) == (True, False)


def test_removing_at_either_end_holds_and_a_rebuilt_far_end_is_paired_again(laptop, desk):
    there = command_to(desk.world)
    first_key = laptop.call("peer_add", via=there, name="box", own=True)["peer"]["key"]
    desk.call("peer_remove", name="laptop")
    wait_for_reason(laptop, "laptop was removed as a peer")
    waiting = laptop.send("user@box", "meanwhile")
    assert desk.call("peer_list")["peers"] == []
    again = laptop.call("peer_add", via=there)["peer"]
    assert (again["name"], again["own"], again["reachable"], peer(desk)["own"]) == ("box", False, True, False)
    assert texts(desk, "", 1) == ["meanwhile"]
    laptop.wait_state(waiting)

    desk.kill()
    shutil.rmtree(desk.state)
    laptop.send("user@box", "for the new one")
    desk.start()
    wait_for_peers(laptop, lambda peer: peer["reachable"] and peer["key"] != first_key)
    assert texts(desk, "", 1) == ["for the new one"]

    laptop.call("peer_remove", name="box")
    wait(lambda: not psutil.Process(laptop.process.pid).children(), what="the command to end")
    wait_for_reason(desk, "it is that node which makes the link")


def test_two_nodes_whose_settings_each_name_a_command_for_the_other(new_node):
    laptop, desk = new_node("laptop"), new_node("desk")
    for node, other in ((laptop, desk), (desk, laptop)):
        node.configure(federation={"peers": [{"via": command_to(other.world), "name": other.name, "own": True}]})
    laptop.start().send("user@desk", "before they have ever met")
    assert (peer(laptop)["source"], peer(laptop)["key"]) == ("settings", "")
    desk.start()
    assert texts(desk, "", 1) == ["before they have ever met"]
    ask_and_answer(desk, laptop)
    assert peer(laptop)["key"] == desk.cli("peer", "card")["key"]


@pytest.mark.parametrize("where", ["runtime folder", "systemd"])
def test_a_service_finds_an_agent_that_came_after_it(laptop, desk, where):
    agent = laptop.world.runtime / ("ssh-agent" if where == "runtime folder" else "keyring")
    agent.touch()
    laptop.world.program("systemctl", f"echo LANG=C; echo SSH_AUTH_SOCK={laptop.world.runtime}/keyring")
    laptop.world.program("enter", f'[ "$SSH_AUTH_SOCK" = {agent} ] && exec {command_to(desk.world)} "$@"')
    assert laptop.call("peer_add", via="enter", variables={"SSH_AUTH_SOCK": "/tmp/gone"})["peer"]["reachable"]


@pytest.mark.parametrize(
    ("peers", "words"),
    [
        ([{"via": "ssh desk"}], "a `via` and a `name`"),
        ([{"own": True}], "either a `card`"),
        ([{"via": "ssh 'desk", "name": "desk"}], "no closing quotation"),
        ([{"via": "ssh a", "name": "desk"}, {"via": "ssh b", "name": "Desk"}], "two peers are called desk"),
    ],
)
def test_bad_settings_say_what_is_wrong(peers, words):
    with pytest.raises(ValidationError, match=words):
        Settings(federation={"peers": peers})


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (b"", "nothing came over the link"),
        (b"You have new mail.\n", "something other than xmsg wrote 'You have new mail.'"),
        (b"x" * (LARGEST_FRAME + 100), "a line of over"),
    ],
    ids=["silence", "noise", "no end of line"],
)
def test_a_stream_that_goes_wrong_ends_with_its_cause(written, words):
    async def receive(route, _body):
        pytest.fail(f"nothing was asked, and {route} came")

    async def scene():
        ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        pipe = Pipe(*ours, silence=PATIENCE if written else 0.05)
        asking = asyncio.create_task(pipe.ask(Route.PING, b"{}"))
        theirs[1].write(written)
        with pytest.raises(Cut, match=words):
            await pipe.serve(receive)
        with pytest.raises(Away):
            await asking
        theirs[1].transport.abort()

    asyncio.run(scene())
