"""The direct link: HTTP over TLS 1.3, with each side's certificate pinned by the other."""

import asyncio
import json
import logging
import os
import ssl
import tempfile
from http import HTTPStatus

import aiohttp
from aiohttp import web

from xmsg import paths
from xmsg.core.errors import Code, Refusal
from xmsg.federation.addresses import listening_at
from xmsg.federation.frames import LARGEST_FRAME, Route
from xmsg.federation.links import Away, LocalNode, NotSent
from xmsg.federation.peers import Peer
from xmsg.settings.cards import Endpoint

PREFIX = "/fed/v2/"
_CONNECT_TIMEOUT = 4.0
_SILENCE = 20.0  # seconds without an answer, after which a connection counts as cut
_JSON = "application/json"
_STATUS = {
    Code.DENIED: HTTPStatus.FORBIDDEN,
    Code.NOT_FOUND: HTTPStatus.NOT_FOUND,
    Code.TOO_LARGE: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    Code.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
}

logging.getLogger("aiohttp.server").disabled = True  # it would log a malformed request, words and all


class Https:
    def __init__(self, local: LocalNode) -> None:
        self._local = local
        self._peers = {peer.card.certificate: peer for peer in local.peers}
        self._addresses = {peer.name: list(peer.card.addresses) for peer in local.peers}  # the last good one first
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # so that one peer that hangs cannot use up another's connections
            timeout=aiohttp.ClientTimeout(total=6 * _SILENCE, connect=_CONNECT_TIMEOUT, sock_read=_SILENCE),
            headers={"Content-Type": _JSON},
            auto_decompress=False,
        )

    async def close(self) -> None:
        await self._session.close()

    async def run(self) -> None:
        if not (endpoint := listening_at(self._local.border.settings.federation)):
            self._local.came_up(self)
            await asyncio.Future()
            return
        application = web.Application(client_max_size=LARGEST_FRAME)
        application.router.add_post(PREFIX + "{route:.*}", self._serve)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1, auto_decompress=False)
        await runner.setup()
        try:
            context = self._context(ssl.PROTOCOL_TLS_SERVER, *self._local.peers)
            host = None if endpoint.host in ("", "::") else endpoint.host
            await web.TCPSite(runner, host, endpoint.port, ssl_context=context).start()
            self._local.came_up(self)
            await asyncio.Future()
        except OSError as error:
            remedy = "Set `federation.listen` to a free port, and give the peers the new card."
            raise Refusal(Code.UNAVAILABLE, f"Cannot listen on {endpoint}: {_cause(error)}.", remedy) from None
        finally:
            await runner.cleanup()

    async def ask(self, peer: Peer, route: Route, body: bytes) -> bytes:
        addresses, faults = self._addresses[peer.name], []
        for address in tuple(addresses):
            try:
                answer = await self._request(peer, address, route, body)
            except NotSent as error:
                faults.append(f"{address}: {error}")
            else:
                addresses.sort(key=lambda one: one != address)
                return answer
        raise NotSent("; ".join(faults))

    post = ask

    async def _request(self, peer: Peer, address: Endpoint, route: Route, body: bytes) -> bytes:
        url, answer = f"https://{address}{PREFIX}{route}", bytearray()
        try:
            if peer.name not in self._contexts:
                self._contexts[peer.name] = self._context(ssl.PROTOCOL_TLS_CLIENT, peer)
            context = self._contexts[peer.name]
            async with self._session.post(url, data=body, ssl=context, allow_redirects=False) as response:
                async for chunk in response.content.iter_any():
                    answer += chunk
                    if len(answer) > LARGEST_FRAME:
                        raise Away("its answer is too large")
                if response.content_type != _JSON:
                    raise Away(f"it answered with HTTP status {response.status}")
        except aiohttp.ClientConnectorCertificateError:
            raise NotSent("its key is not the one on its card") from None
        except aiohttp.ClientConnectorError as error:
            raise NotSent(_cause(error.os_error)) from None
        except (aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL, UnicodeError):
            raise NotSent("it cannot be reached") from None
        except TimeoutError:
            raise Away("it does not answer") from None
        except (aiohttp.ClientError, OSError):
            # In TLS 1.3 a client learns that its certificate was turned down only after it has sent its request.
            raise Away("it hung up, as it does if it has not added this node's card") from None
        return bytes(answer)

    async def _serve(self, request: web.Request) -> web.Response:
        try:
            peer = self._caller(request)
            answer = await self._local.receive(peer, request.match_info["route"], await _body(request))
        except Refusal as refusal:
            status = _STATUS.get(refusal.code, HTTPStatus.BAD_REQUEST)
            return web.Response(body=json.dumps(refusal.frame()).encode(), status=status, content_type=_JSON)
        return web.Response(body=answer, content_type=_JSON)

    def _caller(self, request: web.Request) -> Peer:
        tls: ssl.SSLObject | None = request.get_extra_info("ssl_object")
        if not (peer := tls and self._peers.get(tls.getpeercert(binary_form=True) or b"")):
            raise Refusal(Code.DENIED, "That node does not know this one's key.", "Run `xmsg peer add` there.")
        return peer

    def _context(self, protocol: ssl._SSLMethod, *trusted: Peer) -> ssl.SSLContext:
        context, key = ssl.SSLContext(protocol), self._local.key
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        for peer in trusted:
            context.load_verify_locations(cadata=peer.card.certificate)
        with tempfile.NamedTemporaryFile("w", dir=paths.state_dir()) as certificate:  # ssl reads it only from a file
            print(ssl.DER_cert_to_PEM_cert(key.certificate), file=certificate, flush=True)
            context.load_cert_chain(certificate.name, key.file)
        return context


async def _body(request: web.Request) -> bytes:
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(Code.TOO_LARGE, f"A frame is over {LARGEST_FRAME} bytes.", "Send less at a time.") from None


def _cause(error: OSError) -> str:
    """asyncio hides the system's words behind its own."""
    is_plain = (error.errno or 0) > 0 and not isinstance(error, ssl.SSLError)
    return (os.strerror(error.errno or 0) if is_plain else error.strerror or type(error).__name__).lower()
