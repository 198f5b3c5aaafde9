"""A socket to serve on."""

import errno
import socket

import uvicorn
from starlette.types import ASGIApp

from lastlook.errors import ConflictError, LastlookError


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConflictError(f"Port {port} is already in use. Choose another with --port.") from None
        raise LastlookError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host."
        ) from None
    # Connections inherit this. Without it a response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(host: str, port: int) -> str:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"


def config_of(app: ASGIApp) -> uvicorn.Config:
    # Longer than clients keep an idle connection, or it could close just as they send on it.
    return uvicorn.Config(app, log_level="warning", ws="none", timeout_keep_alive=75)
