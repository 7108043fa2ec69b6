"""How many tokens a request will take: a typical figure for `plan`, and a ceiling for budgets."""

from dataclasses import replace

import orjson

from drivebench_pipeline.models.hosted.pictures import size_of
from drivebench_pipeline.models.requests import Request

CHARACTERS_PER_TOKEN = 4
_PIXELS_PER_TOKEN = 750
_FEWEST_PIXELS_PER_TOKEN = 400
_SCALED_IMAGE_TOKENS = 1600
"""Most providers scale a large image down to about this, and some count as much for a small one."""
_FRAMING_TOKENS = 200


def prefix_tokens(request: Request, image_factor: float = 1) -> int:
    """Typical tokens of `system` and `shared`."""
    return _tokens_before_prompt(replace(request, marked=None), image_factor)


def _tokens_before_prompt(request: Request, image_factor: float) -> int:
    images = sum(min(pixels / _PIXELS_PER_TOKEN, _SCALED_IMAGE_TOKENS) for pixels in _pixels(request))
    return round(len(_prefix_text(request)) / CHARACTERS_PER_TOKEN + images * image_factor)


def input_tokens(request: Request, image_factor: float = 1) -> int:
    return _tokens_before_prompt(request, image_factor) + text_tokens(_own_text(request))


def text_tokens(text: str) -> int:
    return -(-len(text) // CHARACTERS_PER_TOKEN)


def most_input_tokens(request: Request, image_factor: float) -> int:
    """No tokeniser makes more than one token of a byte."""
    images = sum(max(pixels / _FEWEST_PIXELS_PER_TOKEN, _SCALED_IMAGE_TOKENS) for pixels in _pixels(request))
    text = _prefix_text(request) + _own_text(request)
    return _FRAMING_TOKENS + len(text.encode()) + round(images * image_factor)


def _pixels(request: Request) -> list[int]:
    return [width * height for width, height in map(size_of, request.pictures)]


def _prefix_text(request: Request) -> str:
    return request.system + "".join(part for part in request.shared if isinstance(part, str))


def _own_text(request: Request) -> str:
    return request.prompt + (orjson.dumps(request.schema).decode() if request.schema else "")
