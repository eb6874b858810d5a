"""The server under the page: its guards, its command line, and tabs that do not read."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import psutil
import pytest

from tests.hud.driver import Server
from tests.rig.node import only, refused
from tests.rig.world import PATIENCE, wait
from xmsg.hud.feed import BACKLOG

STOP = {"action": "stop"}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def test_a_request_that_fails_a_guard_gets_no_data_and_changes_nothing(node, server):
    secret = node.send("user", "private words", from_="ci")
    own, other_port = server.path, f"127.0.0.1:{server.port + 1}"
    strangers = [
        *((root, {}) for root in ("/", "//", own[:-2] + "/", own[:-1] + "x/", own.swapcase(), "/%C3%A9/")),
        *((own, {"Host": host}) for host in (f"other.test:{server.port}", "127.0.0.1", other_port, "")),
        *((own, {"Origin": origin}) for origin in ("http://other.test", f"http://{other_port}", "null", "")),
    ]
    for root, headers in strangers:
        answers = [
            server.request(root, **headers),
            server.request(root + "main.js", **headers),
            server.request(root + "events", **UPGRADE, **headers),
            server.request(root + "call", {"action": "show", "message_id": secret}, **headers),
            server.request(root + "call", STOP, **headers),
        ]
        refusal = (403, "Open the link that `xmsg hud` printed. Each run has a new one.\n")
        assert {answer[:2] for answer in answers} == {refusal}, (root, headers)
    assert not node.call("status")["stopped"]

    assert server.request(own + "events", **UPGRADE)[0] == 101
    assert server.request(own + "call", STOP, Origin=f"http://127.0.0.1:{server.port}")[0] == 200
    assert node.call("status")["stopped"]


def test_it_serves_only_its_own_files_on_loopback_under_a_strict_policy(server):
    status, page, headers = server.request(server.path, Host=f"localhost:{server.port}")
    assert status == 200
    assert "<title>xmsg</title>" in page
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert server.request(server.path[:-1])[2]["Location"] == server.path
    assert server.request(server.path + "../guard.py")[0] == 404
    listening = [one for one in psutil.Process(server.process.pid).net_connections() if one.status == "LISTEN"]
    assert only(listening).laddr.ip == "127.0.0.1"


def test_a_bad_call_is_refused_without_a_traceback(node, server):
    for body, code in (
        (b"\xff not json", "bad_request"),
        (b"[" * 100_000, "bad_request"),
        ([], "bad_request"),
        ({"action": "start", "harness": "claude", "text": "go"}, "bad_request"),
        ({"action": "send", "to": "user", "text": "hello", "from": "someone"}, "bad_request"),
        ({"action": "send", "to": "user", "text": "\ud800"}, "bad_request"),
        ({"action": "send", "to": "user", "text": "x" * 8_000_000}, "too_large"),
    ):
        answer = json.loads(server.request(server.path + "call", body)[1])
        assert (answer["error"], bool(answer["remedy"])) == (code, True)
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as mistyped:
        mistyped.sendall(b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n")  # how https:// begins
        assert b" 400 " in mistyped.recv(100)
    assert node.call("log")["messages"] == []


def test_the_browser_gets_a_link_that_works_once(node):
    opened = node.world.root / "opened"
    browser = node.world.program("browser", f'printf %s "$1" > {opened}')
    server = Server(node, "hud", "--port", "0", env={"BROWSER": str(browser)})
    path = wait(lambda: opened.exists() and opened.read_text()).removeprefix(f"http://127.0.0.1:{server.port}")

    assert path != server.path
    assert server.request(path)[2]["Location"] == server.path
    assert server.request(path)[0] == 403


def test_a_port_in_use_is_refused(node, server):
    with refused("unavailable"):
        node.cli("hud", "--no-open", "--port", str(server.port))


@pytest.mark.settings(sends_per_minute=0, max_queue=0)
def test_a_stalled_tab_holds_up_neither_the_daemon_nor_another_tab(node, server):
    """The stalled tab is sent more than all the buffers on its way can hold, so the server's write to it blocks."""
    mailboxes = [f"{number:0100}" for number in range(100)]  # each event names them all: 10 kB
    rounds = 2 * BACKLOG // len(mailboxes)
    connection = node.connect()
    for name in mailboxes:
        connection.call("inbox", from_=name)

    async def events_of(tab):
        while True:
            for event in await tab.receive_json():
                yield event

    async def watch():
        async with aiohttp.ClientSession() as http, asyncio.timeout(4 * PATIENCE):
            stalled, lively = [events_of(await http.ws_connect(server.url + "events", max_msg_size=0)) for _ in "ab"]
            assert [(await anext(tab))["event"] for tab in (stalled, lively)] == ["snapshot"] * 2
            for _ in range(rounds):
                last = connection.call("send", to=mailboxes, text="hello")["messages"][-1]["message_id"]
                while (event := await anext(lively)).get("message", {}).get("message_id") != last:
                    assert event["event"] != "snapshot"  # it missed nothing
            # What it missed was dropped, not kept: it starts again from how things are now.
            while (event := await anext(stalled))["event"] != "snapshot":
                assert event.get("message", {}).get("message_id") != last
            assert event["log"]["messages"][-1]["message_id"] == last

    with connection, ThreadPoolExecutor() as threads:  # this thread may have Playwright's event loop
        threads.submit(asyncio.run, watch()).result()
