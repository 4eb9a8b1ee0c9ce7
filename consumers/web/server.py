"""Runs the routes on a thread of their own, so that no client can hold up the analysis."""

import ipaddress
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware

from phasorwatch.stream.errors import InputError

_LOOPBACK = "127.0.0.1"


def host_and_port(address: str) -> tuple[str, int]:
    """HOST:PORT, or just a port on loopback. Only a host that is spelled out goes beyond loopback."""
    try:
        url = urlsplit(f"//{address}" if ":" in address else f"//:{address}")
        host, port = url.hostname or _LOOPBACK, url.port
    except ValueError:
        port = None
    if port is None:
        raise InputError(f"cannot read --listen {address!r}; write HOST:PORT, such as 127.0.0.1:9718")
    return host, port


def listen(address: str) -> socket.socket:
    host, port = host_and_port(address)
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(f"cannot listen on {host}:{port}: {why}; choose another with --listen") from error


@contextmanager
def serving(app: Starlette, listener: socket.socket) -> Iterator[str]:
    """Yields the URL."""
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_loopback:  # or a web page could read it through a name that points here
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", host, f"[{host}]"])
    config = uvicorn.Config(
        app, log_config=None, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        server.should_exit = True
        thread.join(3)
