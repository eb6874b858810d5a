"""Calls that share one connection to an app-server."""

import asyncio
import json

import pytest

from xmsg.harnesses.codex import rpc


def run(scene):
    """`scene` gets the Server, a queue of what it sends, and a function that gives it a message (None hangs up)."""

    async def main():
        sent, coming = asyncio.Queue(), asyncio.Queue()
        server = rpc.Server(lambda text: sent.put(json.loads(text)), coming.get)
        await scene(server, sent, lambda message: coming.put_nowait(json.dumps(message).encode() if message else b""))

    asyncio.run(main())


def test_answers_find_their_calls_in_any_order_and_requests_are_no_answers():
    async def scene(server, sent, give):
        calls = asyncio.gather(server.call("one"), server.call("two"), return_exceptions=True)
        one, two = await sent.get(), await sent.get()
        give({"id": one["id"], "method": "item/commandExecution/requestApproval"})
        give({"id": [one["id"]], "result": "junk"})
        give({"id": two["id"], "error": {"message": "no such thread"}})
        give({"id": one["id"], "result": "first"})
        first, second = await calls
        assert (first, type(second)) == ("first", rpc.Rejected)
        assert (await server.news())["method"].endswith("requestApproval")
        assert sent.empty()

    run(scene)


def test_a_late_answer_is_not_taken_for_the_next():
    async def scene(server, sent, give):
        with pytest.raises(ConnectionError, match="no answer"):
            await server.call("slow", 0)
        call = asyncio.create_task(server.call("next"))
        for result in ("late", "its own"):
            give({"id": (await sent.get())["id"], "result": result})
        assert await call == "its own"

    run(scene)


def test_a_hang_up_ends_all_that_waits():
    async def scene(server, sent, give):
        waiting = asyncio.gather(server.call("one"), server.news(), return_exceptions=True)
        await sent.get()
        give(None)
        assert [str(error) for error in await waiting] == ["it hung up"] * 2
        with pytest.raises(ConnectionError, match="hung up"):
            await server.call("later")

    run(scene)


def test_a_call_that_meets_an_overloaded_server_is_made_again():
    async def scene(server, sent, give):
        call = asyncio.create_task(server.call("thread/read", threadId="T"))
        for answer in [{"error": {"code": -32001, "message": "Server overloaded"}}] * 2 + [{"result": "read"}]:
            asked = await sent.get()
            assert asked["params"] == {"threadId": "T"}
            give({"id": asked["id"], **answer})
        assert await call == "read"

    run(scene)
