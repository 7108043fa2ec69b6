"""Listen, and serve the editor until interrupted."""

import os
import socket

import uvicorn
from starlette.types import ASGIApp

from drivebench_pipeline.errors import InputError

USUAL_PORT = 8765


def listen(host: str, port: int | None) -> socket.socket:
    """Without a port, the usual one or the next that is free: a browser keeps unsaved drafts by port."""
    for number in range(USUAL_PORT, USUAL_PORT + 20) if port is None else [port]:
        try:
            return socket.create_server(
                (host, number), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown address"
    raise InputError(
        f"{host}:{number}", f"cannot be listened on ({reason})", "Check --host, or choose another --port."
    )


def server_of(app: ASGIApp) -> uvicorn.Server:
    """It keeps no access log, where a token would stand."""
    settings = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        proxy_headers=False,
    )
    return uvicorn.Server(settings)
