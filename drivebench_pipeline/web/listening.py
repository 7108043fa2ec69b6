"""Open a server's port, with an error that says what to do."""

import os
import socket
from collections.abc import Sequence

from drivebench_pipeline.errors import InputError


def listen(host: str, ports: Sequence[int]) -> socket.socket:
    """Open a socket on the first of these ports that is free."""
    for port in ports:
        try:
            return socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown address"
    raise InputError(
        f"{host}:{port}", f"cannot be listened on ({reason})", "Check --host, or choose another --port."
    )


def address_of(host: str, port: int) -> str:
    """The URL of a server at this host and port."""
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
