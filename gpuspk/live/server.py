"""Open the port and run the live page's server."""

import logging
import secrets
import socket
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlencode

import torch
import uvicorn

from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.live.app import create_app
from gpuspk.live.guard import is_loopback
from gpuspk.settings import Settings

MESSAGE_BYTES = 1 << 20  # the largest WebSocket message

log = logging.getLogger(__name__)


def serve(bank: Path, settings: Settings, host: str, port: int, token: str | None = None) -> None:
    """Print the page's address and serve it until interrupted. Off loopback a token is made if none is given."""
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        everywhere = ip_address(address).is_unspecified
        own = f"[{host}]" if ":" in host else host
        if not (is_loopback(host) and is_loopback(address)):  # without a token, only loopback names are served
            token = token or secrets.token_urlsafe(24)
            log.warning(
                "Browsers give no microphone to a remote plain-HTTP page. On your own computer run "
                "`ssh -N -L %d:%s:%d %s` and open the address below at localhost.",
                *(port, "localhost" if everywhere else own, port, socket.gethostname()),
            )
        torch.set_num_threads(1)  # a block is too little to share: more threads would only spin
        config = uvicorn.Config(
            create_app(Bank(bank, create=True), settings, token),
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
