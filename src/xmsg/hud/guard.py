"""Who may use the HUD. Any program on this machine, and any page in the browser, can reach a loopback port.

The token is the first part of every path, not a cookie, because a browser shares cookies between all ports of a host.
"""

import secrets
from collections.abc import Awaitable, Callable

from aiohttp import web

HOST = "127.0.0.1"

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, port: int) -> None:
        self.token = secrets.token_urlsafe(24)
        self._port = port
        self._ticket = ""
        self._hosts = {f"{name}:{port}" for name in (HOST, "localhost")}

    @property
    def link(self) -> str:
        return self._link(self.token)

    def link_for_one_use(self) -> str:
        """For a browser's command line, which other users can read."""
        self._ticket = secrets.token_urlsafe(24)
        return self._link(self._ticket)

    @web.middleware
    async def check(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        host, given = request.headers.get("Host", "").lower(), request.path.removeprefix("/").partition("/")[0]
        if host in self._hosts and request.headers.get("Origin") in (None, f"http://{host}"):
            if _same(given, self.token):
                return await handler(request)
            if self._ticket and _same(given, self._ticket):
                self._ticket = ""
                raise web.HTTPSeeOther(f"/{self.token}/")
        raise web.HTTPForbidden(text="Open the link that `xmsg hud` printed. Each run has a new one.\n")

    def _link(self, secret: str) -> str:
        return f"http://{HOST}:{self._port}/{secret}/"


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)
