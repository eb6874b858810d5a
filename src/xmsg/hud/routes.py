"""What the HUD serves: the page's files, the stream of events, and the few calls that the page makes."""

import asyncio
from contextlib import suppress
from importlib import resources
from pathlib import PurePath

from aiohttp import web

from xmsg.client.errors import Refused
from xmsg.core.errors import Code, Json, Refusal
from xmsg.hud.feed import Feed, Tab
from xmsg.hud.guard import Guard, add_headers
from xmsg.hud.line import Daemon
from xmsg.hud.outline import outline

# Each with the fields that the page may set. With `from` or `meta` it could speak as someone else.
_CALLS: dict[str, set[str]] = {
    "list": set(),
    "show": {"message_id"},
    "log": {"with", "grep", "thread", "text", "before", "limit"},
    "needs": set(),
    "dismiss": {"message_ids"},
    "send": {"to", "text", "urgent", "idempotency_key"},
    "reply": {"message_id", "text", "urgent", "idempotency_key"},
    "allow": {"target"},
    "allow_pair": {"message_id"},
    "start": {"resume"},
    "peek": {"target"},
    "close": {"target"},
    "cancel": {"message_id"},
    "stop": set(),
    "resume": set(),
}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_LARGEST_CALL = 7 * 1024 * 1024  # bytes: room for the largest text that the settings allow, escaped as JSON


def application(guard: Guard, feed: Feed, daemon: Daemon) -> web.Application:
    routes, root = _Routes(feed, daemon), f"/{guard.token}"
    app = web.Application(middlewares=[guard.check], client_max_size=_LARGEST_CALL)
    app.on_response_prepare.append(add_headers)
    app.router.add_get(root, routes.to_page)
    app.router.add_get(root + "/events", routes.events)
    app.router.add_post(root + "/call", routes.call)
    app.router.add_post(root + "/outline", routes.outline)
    app.router.add_get(root + "/{name:.*}", routes.file)
    return app


class _Routes:
    def __init__(self, feed: Feed, daemon: Daemon) -> None:
        self._feed, self._daemon = feed, daemon
        # Read now, so that an upgrade under a running HUD cannot mix two versions of the page.
        self._files = {file.name: file.read_bytes() for file in (resources.files(__package__) / "page").iterdir()}

    async def to_page(self, request: web.Request) -> web.Response:
        raise web.HTTPSeeOther(request.path + "/")

    async def file(self, request: web.Request) -> web.Response:
        if (name := request.match_info["name"] or "index.html") not in self._files:
            raise web.HTTPNotFound
        return web.Response(body=self._files[name], content_type=_TYPES.get(PurePath(name).suffix), charset="utf-8")

    async def events(self, request: web.Request) -> web.StreamResponse:
        stream = web.WebSocketResponse(compress=False)
        await stream.prepare(request)
        with self._feed.watching() as tab:
            async with asyncio.TaskGroup() as tasks:
                writing = tasks.create_task(self._write(tab, stream))
                async for _ in stream:  # the page says nothing, but reading shows when it has gone
                    pass
                writing.cancel()
        return stream

    async def call(self, request: web.Request) -> web.Response:
        try:
            fields = await _read_call(request)
            return web.json_response({"status": "ok", **await self._daemon.call(**fields)})
        except Refused as refused:
            return web.json_response(refused.frame)
        except Refusal as refusal:
            return web.json_response(refusal.frame(), status=web.HTTPBadRequest.status_code)

    async def outline(self, request: web.Request) -> web.Response:
        text = (await request.read()).decode(errors="replace")
        return web.json_response({"outline": await asyncio.to_thread(outline, text)})  # Stop must not wait for it

    async def _write(self, tab: Tab, stream: web.WebSocketResponse) -> None:
        with suppress(ConnectionError):
            while True:
                await stream.send_json(await self._feed.next_events(tab))


async def _read_call(request: web.Request) -> Json:
    try:
        frame: Json = await request.json()
        match frame:
            case {"action": str(action), **fields} if action in _CALLS and fields.keys() <= _CALLS[action]:
                return frame
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(Code.TOO_LARGE, "The text is too long.", "Put it in a file, and send its path.") from None
    except (ValueError, LookupError, RecursionError):
        pass
    raise Refusal(Code.BAD_REQUEST, "The HUD makes no such call.", "Programs should use agent.sock.")
