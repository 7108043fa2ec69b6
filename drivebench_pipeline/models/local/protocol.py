"""Speak to a plug-in's process: version 1 of what it is sent and may reply, as JSON Lines.

Later versions of drivebench only add keys to it.
"""

import itertools
import math
import os
import selectors
import subprocess
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import orjson

from drivebench_pipeline.config.models import PlugInEntry
from drivebench_pipeline.domain.predictions import trajectory_text
from drivebench_pipeline.engine.processes import ChildProcess
from drivebench_pipeline.files import objects_in
from drivebench_pipeline.models.images import Encoded
from drivebench_pipeline.models.local.worker import PROTOCOL
from drivebench_pipeline.models.prompting import time_s
from drivebench_pipeline.models.requests import Completion, Ending, Picture, Request

MAX_LINE_BYTES = 16 * 2**20
_CHUNK_BYTES = 2**16
_POLL_S = 0.1
_MAX_OBJECTS_TRIED = 8
_MAX_QUOTED_CHARACTERS = 200

Message = dict[str, Any]

_ENDINGS: tuple[Ending, ...] = ("complete", "refused", "truncated")


class ProcessError(Exception):
    """A plug-in's process gave no reply, and is of no further use."""


class Process:
    """A child process that is spoken to in JSON Lines, and that never outlives its deadline.

    One thread at a time may call `exchange`; any may call `interrupt`.
    """

    def __init__(self, argv: list[str], folder: Path, log: IO[bytes]) -> None:
        self._child = ChildProcess(argv, cwd=folder, stderr=subprocess.PIPE, bufsize=0)
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self._stdin, self._stdout, self._stderr = self._child.stdin, self._child.stdout, self._child.stderr
        os.set_blocking(self._stdin.fileno(), False)
        self._log, self._unended, self._last_stderr = log, bytearray(), b""
        self._lines: deque[bytes] = deque()
        self._interrupted = False

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    def exchange(self, line: bytes, is_reply: Callable[[Message], bool], timeout_s: float) -> Message:
        """Write a line, and return the first object that is its reply. Other output goes to the log."""
        deadline, unsent = time.monotonic() + timeout_s, memoryview(line)
        with selectors.DefaultSelector() as selector:
            selector.register(self._stdout, selectors.EVENT_READ)
            selector.register(self._stderr, selectors.EVENT_READ)
            if unsent:
                selector.register(self._stdin, selectors.EVENT_WRITE)
            while (reply := self._next_reply(is_reply)) is None:
                if self._interrupted or time.monotonic() > deadline:
                    raise ProcessError(f"was silent for {timeout_s:g} s")
                had_ended, ready = not self.is_running, selector.select(_POLL_S)
                if had_ended and not ready:
                    raise ProcessError(f"ended with status {self._child.returncode}{self._last_words()}")
                for key, _ in ready:
                    if key.fileobj is self._stdin:
                        unsent = self._write(unsent)
                    if not (unsent if key.fileobj is self._stdin else self._read(key.fd)):
                        selector.unregister(key.fileobj)
        return reply

    def _write(self, unsent: memoryview) -> memoryview:
        try:
            return unsent[os.write(self._stdin.fileno(), unsent) :]
        except BlockingIOError:
            return unsent
        except BrokenPipeError:
            return unsent[:0]

    def _read(self, descriptor: int) -> bool:
        """Take what a stream holds, and say whether it is still open."""
        data = os.read(descriptor, _CHUNK_BYTES)
        if descriptor == self._stderr.fileno():
            self._log.write(data)
            self._last_stderr = (self._last_stderr + data)[-_CHUNK_BYTES:]
            return bool(data)
        *ends, rest = (data or b"\n").split(b"\n")
        for end in ends:
            self._lines.append(bytes(self._unended) + end)
            self._unended.clear()
        self._unended += rest
        if len(self._unended) > MAX_LINE_BYTES:
            raise ProcessError(f"wrote a line of over {MAX_LINE_BYTES // 2**20} MiB")
        return bool(data)

    def _next_reply(self, is_reply: Callable[[Message], bool]) -> Message | None:
        while self._lines:
            line = self._lines.popleft()
            # The line may start with what a library printed without a line end.
            objects = objects_in(line.decode(errors="replace"), _MAX_OBJECTS_TRIED)
            if (reply := next(filter(is_reply, objects), None)) is not None:
                return reply
            self._log.write(line + b"\n")
        return None

    def _last_words(self) -> str:
        lines = self._last_stderr.decode(errors="replace").strip().splitlines()
        return f" ({lines[-1].strip()[:_MAX_QUOTED_CHARACTERS]})" if lines else ""

    def interrupt(self) -> None:
        """Make a waiting `exchange` give up."""
        self._interrupted = True

    def stop(self, *, ask_first: bool) -> None:
        """End it with its children."""
        self._child.stop(ask_first=ask_first)
        self._stdout.close()
        self._stderr.close()


def generation_settings(entry: PlugInEntry) -> dict[str, Any]:
    """Return the settings of a model entry that its plug-in is sent."""
    return entry.model_dump(include={"temperature", "max_tokens", "reasoning_effort"})


def request_line(number: int, request: Request, images: list[Encoded], entry: PlugInEntry) -> bytes:
    """Encode a request as one line."""
    positions = itertools.count()
    message = {
        "protocol": PROTOCOL,
        "id": number,
        "system": request.system,
        "context": [
            {"image": next(positions)} if isinstance(part, Picture) else {"text": part}
            for part in request.parts
        ],
        "prompt": request.prompt,
        "images": list(map(_image, request.pictures, images)),
        "observation": request.observation and request.observation.model_dump(),
        "query": request.query and request.query.model_dump(),
        "generation": generation_settings(entry) | {"repeat": request.repeat},
    }
    return orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE)


def is_greeting(message: Message) -> bool:
    """Whether a message is the one with which a plug-in says that it is ready."""
    return "protocol" in message and "id" not in message


def is_reply_to(number: int, message: Message) -> bool:
    """Whether a message answers a request. One that only prints the request back has its id too."""
    return str(message.get("id")) == str(number) and "prompt" not in message


def completion_of(reply: Message, request: Request) -> Completion:
    """Read a reply. Raises `ValueError`, saying what the plug-in did, if it holds no usable response."""
    if reply.get("error"):
        raise ValueError(f"reported {reply['error']}")
    text, answer, ending = reply.get("text"), reply.get("answer"), reply.get("ending") or "complete"
    if not all(isinstance(value, str | None) for value in (text, answer)):
        raise ValueError("gave a `text` or `answer` that is not a string")
    if ending not in _ENDINGS:
        raise ValueError(f"gave an `ending` other than {', '.join(_ENDINGS)}")
    parts = [] if text is None else [text]
    if isinstance(reply.get("scores"), dict) and request.schema:
        parts = [orjson.dumps({"reasoning": text, "scores": reply["scores"]}).decode()]
    elif reply.get("waypoints") is not None and request.query and request.query.task != "qa":
        parts.append(trajectory_text(_points(reply["waypoints"], request.query.times_s), answer))
    elif answer is not None:
        parts.append(f"Answer: {answer}")
    if not parts:
        raise ValueError("gave neither `text`, `answer` nor, for a trajectory, `waypoints`")
    return Completion("\n".join(parts).encode(errors="replace").decode(), ending)


def _image(picture: Picture, image: Encoded) -> dict[str, Any]:
    """Its bytes and no path: a container needs no mount, and no file name leads to the frames after T=0."""
    return {
        "camera": picture.camera,
        "t_s": time_s(picture.slot) if picture.slot else None,
        "media_type": f"image/{image.format}",
        "data": image.base64.decode(),
    }


def _points(waypoints: Any, times_s: list[float]) -> list[tuple[float, float, float]]:
    """Objects with `t`, `x` and `y`, or one bare pair of x and y for each time asked."""
    try:
        if all(isinstance(point, list) for point in waypoints):
            waypoints = [{"t": t, "x": x, "y": y} for t, (x, y) in zip(times_s, waypoints, strict=True)]
        points = [(float(point["t"]), float(point["x"]), float(point["y"])) for point in waypoints]
    except (TypeError, KeyError, ValueError, OverflowError):
        raise ValueError(
            "gave waypoints that are neither {t, x, y} objects nor one [x, y] per time"
        ) from None
    if not all(math.isfinite(value) for point in points for value in point):
        raise ValueError("gave a waypoint that is not a finite number")
    return points
