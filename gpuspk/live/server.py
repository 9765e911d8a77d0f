"""Open the port and run a server."""

import logging
import os
import secrets
import socket
from collections.abc import Callable
from ipaddress import ip_address
from urllib.parse import urlencode

import uvicorn
from starlette.types import ASGIApp

from gpuspk.errors import UserError
from gpuspk.live.guard import is_loopback

MESSAGE_BYTES = 1 << 20  # the largest WebSocket message

log = logging.getLogger(__name__)


def serve(create_app: Callable[[str | None], ASGIApp], host: str, port: int, remote_risk: str) -> None:
    """Print the address of `create_app(token)` and serve it until interrupted.

    The token is `GPUSPK_TOKEN`. Off loopback one is made if that is not set, and `remote_risk` is said.
    """
    token = os.environ.get("GPUSPK_TOKEN")
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        everywhere = ip_address(address).is_unspecified
        own = f"[{host}]" if ":" in host else host
        if not (is_loopback(host) and is_loopback(address)):  # without a token, only loopback names are served
            token = token or secrets.token_urlsafe(24)
            log.warning(
                "%s On your own computer run `ssh -N -L %d:%s:%d %s` and open the address below at localhost.",
                *(remote_risk, port, "localhost" if everywhere else own, port, socket.gethostname()),
            )
        config = uvicorn.Config(
            create_app(token),
            log_config=None,
            access_log=False,  # it would hold the token
            ws_max_size=MESSAGE_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=5,
        )
        query = f"?{urlencode({'token': token})}" if token else ""
        print(f"http://{socket.gethostname() if everywhere else own}:{port}/{query}", flush=True)
        log.info("Open this address in a browser. Ctrl-C stops the server.")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Use another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
