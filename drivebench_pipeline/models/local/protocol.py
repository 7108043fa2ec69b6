"""Version 1 of what plug-ins are sent and may reply. Later versions of drivebench only add keys to it."""

import itertools
import math
from typing import Any

import orjson

from drivebench_pipeline.config.local import PlugInEntry
from drivebench_pipeline.domain.answers import trajectory_text
from drivebench_pipeline.models.hosted.pictures import Encoded
from drivebench_pipeline.models.inputs import time_s
from drivebench_pipeline.models.local.process import Message
from drivebench_pipeline.models.local.worker import PROTOCOL
from drivebench_pipeline.models.requests import Completion, Ending, Picture, Request

_ENDINGS: tuple[Ending, ...] = ("complete", "refused", "truncated")


def generation_settings(entry: PlugInEntry) -> dict[str, Any]:
    return entry.model_dump(include={"temperature", "max_tokens", "reasoning_effort"})


def request_line(number: int, request: Request, images: list[Encoded], entry: PlugInEntry) -> bytes:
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


def _image(picture: Picture, image: Encoded) -> dict[str, Any]:
    """Its bytes and no path: a container needs no mount, and no file name leads to the frames after T=0."""
    return {
        "camera": picture.camera,
        "t_s": time_s(picture.slot) if picture.slot else None,
        "media_type": f"image/{image.format}",
        "data": image.base64.decode(),
    }


def is_greeting(message: Message) -> bool:
    return "protocol" in message and "id" not in message


def is_reply_to(number: int, message: Message) -> bool:
    """A request that the plug-in printed back while debugging has the id too."""
    return str(message.get("id")) == str(number) and "prompt" not in message


def completion_of(reply: Message, request: Request) -> Completion:
    """Raises `ValueError`, saying what the plug-in did, for a reply that holds no usable response."""
    if reply.get("error"):
        raise ValueError(f"reported {reply['error']}")
    text, answer, ending = reply.get("text"), reply.get("answer"), reply.get("ending") or "complete"
    if not all(isinstance(value, str | None) for value in (text, answer)):
        raise ValueError("gave a `text` or `answer` that is not a string")
    if ending not in _ENDINGS:
        raise ValueError(f"gave an `ending` other than {', '.join(_ENDINGS)}")
    parts = [] if text is None else [text]
    if reply.get("waypoints") is not None and request.query and request.query.task != "qa":
        parts.append(trajectory_text(_points(reply["waypoints"], request.query.times_s), answer))
    elif answer is not None:
        parts.append(f"Answer: {answer}")
    if not parts:
        raise ValueError("gave neither `text`, `answer` nor, for a trajectory, `waypoints`")
    return Completion("\n".join(parts).encode(errors="replace").decode(), ending)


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
