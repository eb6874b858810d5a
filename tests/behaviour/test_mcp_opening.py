"""A session gets its tools from the relay when the daemon is absent or slow."""

import signal

import pytest

from tests.rig.mcp_client import McpClient
from tests.rig.node import refused
from tests.rig.world import wait
from xmsg.api.operations import OPERATIONS
from xmsg.client.tools import TOOLS

pytestmark = pytest.mark.mcp

ABOUT = {"capabilities": {}, "clientInfo": {"name": "rig", "version": "0"}}


def relay(node, *args):
    return McpClient(["xmsg", "mcp", "--name", "editor", *args], env=node.world.env)


def from_the_sdk(node, revision, **hello):
    with node.connect() as connection:
        connection.call("mcp", **hello)
        connection.write(
            {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": revision, **ABOUT}}
        )
        opened = connection.read()["result"]
        connection.write({"jsonrpc": "2.0", "method": "notifications/initialized"})
        connection.write({"jsonrpc": "2.0", "id": 2, "method": "tools/list"})
        return opened, connection.read()["result"]["tools"]


def test_the_schemas_name_what_the_daemon_takes():
    for_scripts = {"send": {"fresh", "model", "effort"}}  # a model uses `start` for these, which asks its person
    for name, tool in TOOLS.items():
        fields, schema = OPERATIONS[name].arguments.model_fields, tool["inputSchema"]
        assert schema["properties"].keys() == fields.keys() - for_scripts.get(name, set())
        assert schema.get("required", []) == [key for key, field in fields.items() if field.is_required()]


def test_a_frozen_daemon_costs_no_tools_and_the_relay_says_what_it_would_have(node):
    for revision, reply_only in [("2024-11-05", False), ("2025-06-18", True), ("2025-11-25", False), ("1999", False)]:
        opened, tools = from_the_sdk(node, revision, reply_only=reply_only)
        opened["capabilities"].pop("experimental", None)
        node.process.send_signal(signal.SIGSTOP)
        client = relay(node, *["--reply-only"] * reply_only)
        assert client.request("initialize", protocolVersion=revision, **ABOUT)["result"] == opened
        client.notify("notifications/initialized")
        assert list(client.tools().values()) == tools
        node.process.send_signal(signal.SIGCONT)
        assert client.call("replies")["messages"] == []
        assert client.request("ping")["result"] == {}


def test_sessions_that_open_while_the_sdk_loads_are_all_served(node):
    node.process.send_signal(signal.SIGSTOP)
    clients = [node.mcp("--name", name) for name in ("ann", "bo", "cy")]
    node.process.send_signal(signal.SIGCONT)
    assert [client.call("list")["you"] for client in clients] == ["ann@here", "bo@here", "cy@here"]


def test_with_no_daemon_the_tools_are_there_and_a_call_says_what_is_wrong(cold_node):
    client = relay(cold_node)
    client.initialize()
    assert client.tools().keys() == TOOLS.keys()
    with refused("unavailable"):
        client.call("list")
    cold_node.start()
    assert client.call("list")["you"] == "editor@here"


@pytest.mark.settings(autostart=True)
def test_listing_the_tools_starts_the_daemon(cold_node):
    client = relay(cold_node)
    client.initialize()
    assert client.tools().keys() == TOOLS.keys()
    wait(cold_node.socket.exists)
    wait(lambda: [one["address"] for one in cold_node.call("list")["recipients"]] == ["editor@here"])


@pytest.mark.settings(enabled=False)
def test_switched_off_it_lists_none_until_that_changes(cold_node):
    client = relay(cold_node)
    client.initialize()
    assert client.tools() == {}
    cold_node.start()
    with refused("disabled"):
        client.call("list")
    cold_node.configure(enabled=True)
    wait(lambda: client.notifications)
    assert client.tools().keys() == TOOLS.keys()


def test_a_ping_needs_no_daemon(cold_node):
    client = relay(cold_node)
    client.initialize()
    assert [client.request("ping")["result"] for _ in range(2)] == [{}, {}]


def test_a_client_of_the_revision_without_a_handshake_is_served(cold_node):
    client = relay(cold_node)
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    listed = client.request("tools/list", _meta=meta)["result"]
    assert (listed["resultType"], listed["ttlMs"], len(listed["tools"])) == ("complete", 0, len(TOOLS))
    for begin in (cold_node.start, cold_node.restart):
        begin()
        result = client.request("tools/call", name="list", _meta=meta)["result"]
        assert (result["resultType"], result["structuredContent"]["you"]) == ("complete", "editor@here")
    assert relay(cold_node).call("list", meta)["you"] == "editor@here"
