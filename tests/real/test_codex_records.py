"""A message runs once, whatever becomes of the real Codex's folder, rollout, queue and server."""

import asyncio
import os
import shutil
import signal

import pytest

from tests.rig import codex
from tests.rig.codex_rpc import AppServer
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import tool
from tests.rig.world import PATIENCE, wait
from xmsg.harnesses.codex import queue, rpc

pytestmark = pytest.mark.real


@pytest.fixture
def node(cold_node):
    cold_node.world.run("xmsg", "install", "codex")
    return cold_node.start()


def replace_rollout(session):
    """As sync tools do."""
    file = only(list(session.world.home.glob(f".codex/sessions/*/*/*/*{session.id}.jsonl")))
    os.replace(shutil.copy(file, session.world.root / "copy"), file)


def answer(node, session, text):
    script = session.world.script(say(text))
    replies = node.call("send", to=session.id, text=script, wait=PATIENCE)["replies"]
    assert len(session.requests(script)) == 1
    return only(replies)["text"]


def test_a_replaced_rollout_is_read_where_codex_writes_it_or_else_proves_nothing(world, node):
    session = codex.start(world, "--no-daemon")
    session.prompt()
    replace_rollout(session)
    node.wait_status(session.id, "idle")
    assert answer(node, session, "after the sync") == "after the sync"

    os.kill(session.pid, signal.SIGSTOP)
    unread = node.send(session.id, "runs while nobody reads")
    wait(session.queue)
    node.kill()
    os.kill(session.pid, signal.SIGCONT)
    session.saw("runs while nobody reads")
    session.kill()  # and with it goes the only record of that turn

    assert node.start().wait_state(unread)["confirmed"] is False
    session = session.resume("--no-daemon")
    node.wait_status(session.id, "idle")
    assert answer(node, session, "the queue moves on") == "the queue moves on"
    assert len(session.requests("runs while nobody reads")) == 1


def test_an_overloaded_server_and_a_long_queue_with_other_clients_items(world, node):
    session = codex.start(world)
    session.type(world.script(gate := Gate()))
    session.wait(gate.reached.is_set)
    clients = ["", *(f"other-{number}" for number in range(23)), "xmsg:m-1", "xmsg:m-1", "", "xmsg:m-1"]
    with AppServer(world) as other:
        for client in clients:
            text = [{"type": "text", "text": "waits"}]
            other.call("thread/queue/add", threadId=session.id, clientUserMessageId=client, input=text)

    async def use_the_server():
        async with rpc.shared(world.home / ".codex/app-server-control/app-server-control.sock") as server:
            reads = await asyncio.gather(*(server.call("thread/read", 120, threadId=session.id) for _ in range(1500)))
            assert {read["thread"]["id"] for read in reads} == {session.id}
            assert await queue.remove(server, session.id, "m-1")
            assert not await queue.remove(server, session.id, "m-1")

    asyncio.run(use_the_server())
    assert len(session.queue()) == len(clients) - 3


def test_an_archived_thread_keeps_its_item_so_it_is_not_reported_cancelled(world, node):
    session = codex.start(world, "--no-daemon")
    session.prompt()
    node.wait_status(session.id, "idle")
    os.kill(session.pid, signal.SIGSTOP)
    message = node.send(session.id, "in the archive")
    wait(session.queue)
    node.kill()
    session.kill()
    world.run("codex", "app-server", "daemon", "start")
    with AppServer(world) as server:
        server.call("thread/archive", threadId=session.id)
        node.start()
        with refused("conflict"):
            node.call("cancel", message_id=message)
        server.call("thread/unarchive", threadId=session.id)

    node.call("cancel", message_id=message)
    assert session.queue() == []


def test_a_second_codex_home_takes_part_once_installed_or_once_it_calls(world, node):
    codex.prepare(world)
    homes = {name: world.home / f".codex-{name}" for name in ("installed", "copied")}
    for home in homes.values():
        home.mkdir()
        shutil.copy(world.home / ".codex/config.toml", home)

    world.run("xmsg", "install", "codex", env={"CODEX_HOME": str(homes["installed"])})
    installed = codex.start(world, env={"CODEX_HOME": str(homes["installed"])})
    node.wait_status(installed.id, "idle")
    assert answer(node, installed, "from the second") == "from the second"
    started = node.cli("start", "codex", "a task", env={"CODEX_HOME": str(homes["installed"])})
    node.wait_state(message_id(started), "answered")
    assert len(list(homes["installed"].glob("sessions/*/*/*/*.jsonl"))) == 2

    copied = codex.start(world, "--no-daemon", env={"CODEX_HOME": str(homes["copied"])})
    copied.prompt(world.script(tool("send", to="user", text="from the third")))
    assert only(node.call("inbox")["messages"])["from"] == node.address(copied.id)
    node.wait_status(copied.id, "idle")
    assert answer(node, copied, "and back") == "and back"
