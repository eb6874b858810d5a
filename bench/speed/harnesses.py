"""What xmsg adds to a direct write into a real, idle harness, up to its model request."""

import time
import uuid
from functools import partial

from bench.speed.kit import TEXT, Row, machine, medians, ms
from tests.rig import claude, codex
from tests.rig.codex_rpc import AppServer

REST = 1.2  # seconds between messages, which also keeps under Claude Code's rate limit


def added_time():
    with machine() as node:
        world = node.world
        claude.prepare(world)
        codex.prepare(world)
        node.start().run("install", "claude", "codex")
        session = claude.start(world)
        session.wait_for_tools()
        yield compare(node, "Claude Code", session, lambda text: session.inject(text, priority="later"))

        thread = codex.start(world)
        thread.prompt()
        with AppServer(world) as server:

            def queue(text):
                items = [{"type": "text", "text": text}]
                server.call("thread/queue/add", threadId=thread.id, clientUserMessageId=str(uuid.uuid4()), input=items)

            yield compare(node, "Codex", thread, queue)


def compare(node, label, session, write):
    address = session.id

    def until_request(send):
        session.wait_idle()
        time.sleep(REST)
        word, began = uuid.uuid4().hex, time.time()
        send(f"{word} {TEXT}")
        time.sleep(0.3)  # looking for the request costs CPU that the harness needs
        return session.saw(word).time - began

    with node.connect() as connection:
        ways = write, lambda text: connection.call("send", to=address, text=text, fyi=True)
        direct, ours = medians([partial(until_request, way) for way in ways], 50)
    measured = f"direct {ms(direct)}, through xmsg {ms(ours)}"
    return Row(f"Time added to a direct write into {label}", measured, (ours / direct - 1) * 100, "%", 20)
