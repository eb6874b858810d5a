"""Antigravity's local service, the only thing that can wake an idle conversation."""

import ipaddress
import re
from typing import NamedTuple

from xmsg.bus.ports import Rendered, Unreachable
from xmsg.core.addresses import Status
from xmsg.core.errors import Code, Json, Refusal, quoted
from xmsg.harnesses.records import dig, parse_row

_PATH = "exa.language_server_pb.LanguageServerService"
_TOKEN_HEADERS = ("x-codeium-csrf-token", "x-antigravity-csrf-token")  # versions differ
_ADDRESS = re.compile(r"(?:http://)?\[?(?P<host>[^\[\]]+)\]?:(?P<port>[0-9]{1,5})")
_STATUSES = {
    "CASCADE_RUN_STATUS_IDLE": Status.IDLE,
    "CASCADE_RUN_STATUS_RUNNING": Status.BUSY,
    "CASCADE_RUN_STATUS_CANCELING": Status.BUSY,
    "CASCADE_RUN_STATUS_BUSY": Status.BUSY,
}
_QUICK_TIMEOUT, TIMEOUT = 1.5, 10.0  # seconds; the bus allows a refresh two
REMEDY = "Have the Antigravity agent run `xmsg register antigravity` in its own shell."


class Stale(Unreachable):
    """The address or the token no longer holds."""


class Uncertain(Unreachable):
    """The request may have been carried out."""


class Service(NamedTuple):
    address: str
    token: str

    @classmethod
    def checked(cls, address: object, token: object) -> "Service":
        """Raises Refusal unless it is on loopback: every message and the token will be sent there."""
        if not (isinstance(token, str) and re.fullmatch(r"[!-~]{1,1024}", token)):
            raise Refusal(Code.BAD_REQUEST, "The token is missing, or is not printable ASCII.", REMEDY)
        try:
            if not (parts := _ADDRESS.fullmatch(str(address))):
                raise ValueError
            host = ipaddress.ip_address("127.0.0.1" if parts["host"] == "localhost" else parts["host"])
            if not (host.is_loopback and 0 < int(parts["port"]) < 2**16):
                raise ValueError
        except ValueError:
            raise Refusal(
                Code.BAD_REQUEST, f"{quoted(str(address))} is no loopback address and port.", REMEDY
            ) from None
        return cls(f"[{host}]:{parts['port']}" if host.version == 6 else f"{host}:{parts['port']}", token)

    async def status(self, conversation: str, timeout: float = _QUICK_TIMEOUT) -> Status:
        """Raises Unreachable. The service would take mail even for a conversation that it does not have."""
        listing = await self._call("GetAllCascadeTrajectories", {}, timeout)
        if (summary := dig(listing, "trajectorySummaries", conversation)) is None:
            raise Unreachable("its local service does not list it")
        if (said := str(dig(summary, "status"))) not in _STATUSES:
            raise Unreachable(f"its local service gives a status that xmsg does not know: {quoted(said)}")
        return _STATUSES[said]

    async def send(self, conversation: str, rendered: Rendered) -> None:
        """It wakes an idle conversation, and a running turn reads it at its next step."""
        message = {
            "recipient": conversation,
            "content": rendered.text,
            "senderId": "xmsg",
            "displayTitle": rendered.sender,
        }
        await self._call("SendAgentMessage", message, TIMEOUT)

    async def _call(self, method: str, request: Json, seconds: float) -> Json:
        import aiohttp

        try:
            async with aiohttp.request(
                "POST",
                f"http://{self.address}/{_PATH}/{method}",
                json=request,
                headers=dict.fromkeys(_TOKEN_HEADERS, self.token),
                timeout=aiohttp.ClientTimeout(total=seconds),
                allow_redirects=False,
            ) as response:
                status, body = response.status, await response.read()
        except aiohttp.ClientConnectorError:
            raise Stale("its local service has gone") from None
        except (aiohttp.ClientError, TimeoutError):
            raise Uncertain("its local service does not answer") from None
        if status in (401, 403):
            raise Stale("its local service refuses the token")
        if status != 200:
            raise (Uncertain if status >= 500 else Unreachable)(
                f"its local service answers {method} with HTTP {status}"
            )
        return parse_row(body) or {}
