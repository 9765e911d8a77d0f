"""Decide who may talk to a server, how much and how fast."""

import re
from asyncio import sleep
from ipaddress import ip_address
from secrets import compare_digest
from time import monotonic
from urllib.parse import quote, unquote

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpuspk.settings.live import LiveSettings

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",  # another site cannot even show a photo
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Pace:
    """Lets `rate` callers a second through, after a burst of as many; the others wait their turn."""

    def __init__(self, rate: float) -> None:
        self._interval = 1 / rate
        self._due = float("-inf")

    async def wait(self) -> None:
        now = monotonic()
        self._due = max(self._due, now - 1) + self._interval
        if self._due > now:
            await sleep(self._due - now)


class Guard:
    """ASGI middleware in front of every route, file and socket.

    Without a token only loopback names are served, which stops a site that points its own name at 127.0.0.1. With one,
    any name is served to those who have it. Either way a browser's request must come from the page itself.
    """

    def __init__(self, app: ASGIApp, settings: LiveSettings, token: str | None) -> None:
        self._app, self._settings, self._token = app, settings, token
        self._pace = Pace(settings.messages_per_second)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        refusal = self._refusal(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                if self._token and not refusal and "token" in request.query_params:
                    cookie = f"{_cookie_name(request)}={quote(self._token)}"
                    headers.append("Set-Cookie", f"{cookie}; Path=/; HttpOnly; SameSite=Lax")
            await send(message)

        if not refusal:
            await self._pace.wait()
            return await self._app(scope, receive, send_with_headers)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})  # before the handshake, this is a 403
        await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        headers = request.headers
        host = headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not self._token and not is_loopback(name):
            return 403, "This server answers only at localhost. For another name, start it with GPUSPK_TOKEN set."
        if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
            return 403, "This server answers only its own page, not other web sites."
        if self._token and not compare_digest(_offered_token(request).encode(), self._token.encode()):
            return 401, "The token is missing or wrong. Open the whole address that gpuspk printed."
        if "transfer-encoding" in headers:
            return 411, "Send the request with a Content-Length."
        if int(headers.get("content-length", 0)) > self._settings.upload_megabytes * 1e6:
            return 413, f"The upload is over {self._settings.upload_megabytes:g} MB. Use a smaller file."
        return None


def _offered_token(request: HTTPConnection) -> str:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    cookie = unquote(request.cookies.get(_cookie_name(request), ""))
    return bearer if scheme.lower() == "bearer" else request.query_params.get("token", cookie)


def _cookie_name(request: HTTPConnection) -> str:
    """Cookies ignore ports, so two servers on one host would overwrite each other's."""
    return "gpuspk-" + re.sub(r"\W", "-", request.headers.get("host", ""))
