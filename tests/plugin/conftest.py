"""A made-up plugin whose every frame the test writes.

The daemon tells callers by their process, so the frames go through a relay process, which plays the harness.
"""

import sys

import pytest

from tests.rig.node import Connection
from tests.rig.world import wait

RELAY = """
import asyncio, contextlib, sys

async def pump(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)

async def relay(reader, writer):
    there = await asyncio.open_unix_connection(sys.argv[2])
    await asyncio.gather(pump(reader, there[1]), pump(there[0], writer))

async def main():
    await (await asyncio.start_unix_server(relay, sys.argv[1])).serve_forever()

asyncio.run(main())
"""


class Plugin:
    def __init__(self, node):
        self.node, self.path = node, node.world.root / node.world.unique("relay")
        self.process = node.world.spawn(sys.executable, "-S", "-c", RELAY, str(self.path), str(node.socket))
        self.connections = []
        wait(self._is_up)

    def _is_up(self):
        try:
            return self.connect()
        except OSError:
            return None

    def connect(self):
        self.connections.append(Connection(self.path))
        return self.connections[-1]

    def attach(self, *sessions, harness=None, **fields):
        self.link = self.connect()
        harness = {"name": "bird", **(harness or {})}
        return self.link.call("attach", adapter="plugin", harness=harness, sessions=sessions, **fields)

    def announce(self, *sessions, event="sessions"):
        self.link.write({"event": event, "sessions": sessions})

    def call(self, action, session=None, **fields):
        return self.connect().call(action, **fields, **({"meta": {"xmsg/session": session}} if session else {}))

    def answer(self, request, **fields):
        self.link.write({"id": request["id"], **fields})

    def expect(self, name, traces=None, **fields):
        """The next such request. Until it comes, only traces may, and `traces` has the answer for each message."""
        while True:
            request = self.link.read()
            if request.get("request") == name and fields.items() <= request.items():
                return request
            assert request.get("request") == "trace", request
            self.answer(request, **traces[request["message_id"]])

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def new_plugin(node):
    plugins = []
    yield lambda: plugins.append(Plugin(node)) or plugins[-1]
    for connection in (connection for plugin in plugins for connection in plugin.connections):
        connection.close()


@pytest.fixture
def plugin(new_plugin):
    return new_plugin()
