"""`xmsg mcp`, as a harness sees it."""

import json

import pytest

from tests.plugin.conftest import Plugin
from tests.rig import standin_claude
from tests.rig.mcp_client import McpClient, unwrap
from tests.rig.node import message_id, only, refused
from tests.rig.world import PATIENCE, wait
from xmsg.client import handshake

pytestmark = pytest.mark.mcp

ARGUMENTS = {
    "list": {"query", "harness", "node", "parked"},
    "send": {"to", "text", "wait", "fyi", "urgent"},
    "reply": {"message_id", "text", "wait", "urgent"},
    "replies": {"message_id", "wait"},
    "inbox": {"wait"},
    "start": {"harness", "text", "cwd", "title", "worktree", "model", "resume", "wait"},
    "close": {"target"},
}


@pytest.fixture
def client(node):
    return node.mcp("--name", "editor")


def test_the_seven_tools_are_small_and_need_no_search(client):
    tools = client.tools()
    assert tools.keys() == ARGUMENTS.keys()
    for name, tool in tools.items():
        assert tool["inputSchema"]["properties"].keys() >= ARGUMENTS[name]
        assert tool["_meta"]["anthropic/alwaysLoad"] is True
    assert [name for name, tool in tools.items() if tool.get("annotations", {}).get("readOnlyHint")] == ["list"]
    schemas = [json.dumps(tool["inputSchema"], separators=(",", ":")) for tool in tools.values()]
    assert len("".join(schemas) + "".join(tool["description"] for tool in tools.values())) <= 3100


def test_every_argument_has_one_plain_type(client):
    fields = [field for tool in client.tools().values() for field in tool["inputSchema"]["properties"].values()]
    assert {field["type"] for field in fields} == {"string", "number", "boolean"}
    assert {key for field in fields for key in field} == {"type", "description"}


@pytest.mark.parametrize("to", [["ann", "bo"], '["ann", "bo"]', ' [ "ann","bo" ]'])
def test_several_recipients_are_a_list_or_one_written_out(node, client, to):
    for name in ("ann", "bo"):
        node.call("inbox", from_=name)
    assert [one["address"] for one in client.call("send", to=to, text="hello")["messages"]] == ["ann@here", "bo@here"]


@pytest.mark.parametrize("title", ["[1]", "[WIP] login, again", '["quoted"] title'])
def test_a_title_with_brackets_is_no_list(node, client, title):
    session = standin_claude.start(node, title)
    assert only(client.call("send", to=title, text="hello")["messages"])["address"] == session.address


@pytest.mark.parametrize(("asked", "agreed"), [("2025-03-26", "2024-11-05"), ("2025-06-18", "2025-06-18")])
def test_the_revision_that_requires_batches_is_not_agreed_to(node, asked, agreed):
    client = McpClient(["xmsg", "mcp", "--name", "editor"], env=node.world.env)
    about = {"capabilities": {}, "clientInfo": {"name": "rig", "version": "0"}}
    assert client.request("initialize", protocolVersion=asked, **about)["result"]["protocolVersion"] == agreed
    client.notify("notifications/initialized")
    assert client.call("list")["you"] == "editor@here"
    assert client.close() == 0


def test_a_result_is_structured_and_the_same_json_as_text(client):
    result = client.finish(client.begin_call("send", {"to": "user", "text": "héllo"}))["result"]
    assert result["structuredContent"] == json.loads(only(result["content"])["text"])
    assert only(result["structuredContent"]["messages"]).keys() >= {
        "message_id",
        "address",
        "state",
        "recipient_status",
    }


@pytest.mark.parametrize(("args", "env"), [(["--reply-only"], {}), ([], {"XMSG_REPLY_ONLY": "1"})])
def test_reply_only(node, args, env):
    node.call("inbox", from_="editor")
    asked = node.send("editor", "a question")
    client = node.mcp("--name", "editor", *args, env=env)

    assert client.tools().keys() == {"reply", "replies"}
    for name, arguments in {"list": {}, "inbox": {}, "send": {"to": "user", "text": "hello"}}.items():
        with refused("denied"):
            client.call(name, **arguments)
    client.call("reply", message_id=asked, text="an answer")
    assert only(node.call("replies", message_id=asked)["replies"])["text"] == "an answer"


def test_bad_calls_are_refused_and_the_session_goes_on(node, client):
    for name, arguments in [
        ("send", {}),
        ("send", {"to": "user", "text": ""}),
        ("send", {"to": 5, "text": "hello"}),
        ("send", {"to": "user", "text": "hello", "wait": "soon"}),
        ("reply", {"message_id": None, "text": "hello"}),
    ]:
        with refused("bad_request"):
            client.call(name, **arguments)
    for name in ("resume", "show", "nonsense"):  # the socket's other actions are no tools
        error = client.finish(client.begin_call(name, {}))["error"]
        assert (error["code"], error["message"].split(". ")[0]) == (-32602, f"There is no tool '{name}'")
    for junk in (b"not json\n", b"[]\n", b"\xff\xfe\n", b"\n", b'{"jsonrpc": "2.0", "id": {}, "method": 5}\n'):
        client.write(junk)
    with refused("too_large"):
        client.call("send", to="user", text="x" * 3_000_000)
    assert client.call("list")["you"] == "editor@here"


def test_half_a_character_gets_an_answer(client):
    with refused("bad_request"):
        client.call("send", to="user", text="cut short \ud83d")


def test_a_model_cannot_choose_its_sender(node, client):
    with refused("bad_request"):
        client.call("send", to="user", text="hello", **{"from": "boss"})
    assert node.call("inbox")["messages"] == []


def test_a_call_that_waits_reports_progress(node, client):
    waiting = client.begin_call("send", {"to": "user", "text": "a question", "wait": PATIENCE}, {"progressToken": 7})
    wait(lambda: [one for one in client.notifications if one["params"]["message"].startswith("Waiting for user")])
    assert {(one["method"], one["params"]["progressToken"]) for one in client.notifications} == {
        ("notifications/progress", 7)
    }
    node.call("reply", message_id=only(node.call("inbox")["messages"])["message_id"], text="an answer")
    assert only(unwrap(client.finish(waiting)["result"])["replies"])["text"] == "an answer"


def test_a_cancelled_call_takes_no_mail(node, client):
    """The first is cancelled as it waits, and the second in the same breath as it is made."""
    waiting = client.begin_call("inbox", {"wait": PATIENCE}, {"progressToken": 7})
    wait(lambda: client.notifications)
    client.cancel(waiting)
    frames = (
        {"id": "hasty", "method": "tools/call", "params": {"name": "inbox", "arguments": {"wait": PATIENCE}}},
        {"method": "notifications/cancelled", "params": {"requestId": "hasty"}},
    )
    client.write(b"".join(json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n" for frame in frames))
    client.call("list")
    node.send("editor", "still there")
    assert only(client.call("inbox", wait=PATIENCE)["messages"])["text"] == "still there"


def test_a_wait_that_must_end_sooner_says_what_to_do(node, client):
    """As if the relay made the call again after a restart, with all but a moment of its time spent."""
    late = {"xmsg/secondsSpent": 110}
    result = client.call("send", late, to="user", text="a question", wait=500)
    assert (result["ended"], result["note"]) == ("timeout", "A call can wait only 110 s here. Wait again if you must.")
    assert "note" not in client.call("replies", late, wait=100)


def test_a_session_whose_wait_is_cut_is_told_to_end_its_turn(node):
    plugin = Plugin(node)
    plugin.attach({"id": "polly", "status": "busy"})
    node.wait_status("polly")
    relay = plugin.connect()
    relay.call("mcp")
    relay.write({**handshake.STAND_IN, "id": 0})
    relay.read()
    meta = {"xmsg/session": "polly", "xmsg/secondsSpent": 3600}
    params = {"name": "send", "arguments": {"to": "user", "text": "a question", "wait": 5000}, "_meta": meta}
    relay.write({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    assert unwrap(relay.read()["result"])["note"].endswith("End your turn: what you wait for will start a new one.")
    for connection in plugin.connections:
        connection.close()


def test_a_wait_blocks_no_other_call(node, client):
    waiting = client.begin_call("inbox", {"wait": 100_000})  # clamped, not refused
    client.call("list")
    node.send("editor", "hello")
    assert only(unwrap(client.finish(waiting)["result"])["messages"])["text"] == "hello"


def test_it_outlives_the_daemon_even_in_mid_call(node, client):
    waiting = client.begin_call("send", {"to": "user", "text": "a question", "wait": PATIENCE})
    asked = only(node.call("inbox", wait=PATIENCE)["messages"])["message_id"]
    node.restart()
    node.call("reply", message_id=asked, text="an answer")

    result = unwrap(client.finish(waiting)["result"])
    assert (message_id(result), only(result["replies"])["text"]) == (asked, "an answer")
    assert node.call("inbox")["messages"] == []
    assert client.tools().keys() == ARGUMENTS.keys()


def test_without_a_daemon_a_call_says_so_and_later_ones_work(node, client):
    node.stop()
    with refused("unavailable"):
        client.call("list")
    node.start()
    assert client.call("list")["you"] == "editor@here"


@pytest.mark.settings(autostart=True)
def test_it_starts_the_daemon_again(node, client):
    node.kill()
    assert client.call("list")["you"] == "editor@here"


def test_it_exits_when_its_harness_hangs_up(node, client):
    client.begin_call("inbox", {"wait": PATIENCE})
    client.call("list")
    assert client.close() == 0
    node.call("whoami")
    node.send("editor", "for the next one")
    assert wait(lambda: node.call("inbox", from_="editor")["messages"])[0]["text"] == "for the next one"


def test_the_relay_and_the_hook_load_nothing_heavy(node):
    for args in (["mcp"], ["register", "claude", "--hook"]):
        imports = node.run(*args, stdin="{}\n", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "xmsg" in loaded
        assert not loaded & {"asyncio", "dataclasses", "mcp", "pydantic", "rich", "typer"}
