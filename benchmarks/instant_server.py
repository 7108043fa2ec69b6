"""A Chat Completions endpoint on loopback that answers at once and parses no request.

It prints its port. Each line on its input makes it print, and reset, its requests, images and bytes.
"""

import asyncio
import json
import sys
from collections import Counter

_MESSAGE = {"role": "assistant", "content": "Nothing ahead of me constrains my path.\nAnswer: No"}
_BODY = json.dumps(
    {
        "id": "instant",
        "object": "chat.completion",
        "created": 0,
        "model": "instant",
        "choices": [{"index": 0, "message": _MESSAGE, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 9000, "completion_tokens": 12, "total_tokens": 9012},
    }
).encode()
_REPLY = (
    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(_BODY) + _BODY
)
_IMAGE = b";base64,"


def _n_images(data: bytes) -> int:
    """Searching for one byte that base64 lacks is many times quicker than `count`."""
    n_images, at = 0, -1
    while (at := data.find(_IMAGE[0], at + 1)) >= 0:
        n_images += data.startswith(_IMAGE, at)
    return n_images


class _Connection(asyncio.Protocol):
    def __init__(self, received: Counter[str]) -> None:
        self._received, self._head, self._tail, self._bytes_due = received, b"", b"", 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        if not self._bytes_due:
            self._head += data
            head, is_whole, data = self._head.partition(b"\r\n\r\n")
            if not is_whole:
                return
            if head.startswith(b"GET"):  # The list of models.
                self._head = b""
                self._transport.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                return
            self._head, self._bytes_due = b"", int(head.lower().partition(b"content-length:")[2].split()[0])
            self._received.update(requests=1, bytes=self._bytes_due)
        self._bytes_due -= len(data)
        overlap = len(_IMAGE) - 1
        self._received["images"] += _n_images(data) + _n_images(self._tail + data[:overlap])
        self._tail = (self._tail + data[-overlap:])[-overlap:]
        if not self._bytes_due:
            self._transport.write(_REPLY)


async def _serve() -> None:
    received: Counter[str] = Counter()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(received), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        print(received["requests"], received["images"], received["bytes"], flush=True)
        received.clear()


if __name__ == "__main__":
    asyncio.run(_serve())
