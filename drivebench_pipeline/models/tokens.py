"""How many tokens a request will take: a typical figure for `plan`, and a ceiling for budgets."""

import math
from dataclasses import replace

import orjson

from drivebench_pipeline.config.hosted import Price
from drivebench_pipeline.models.hosted.pictures import size_of
from drivebench_pipeline.models.requests import Request

CHARACTERS_PER_TOKEN = 4
_PATCH_PX = 28
_LARGE_IMAGE_TOKENS = 4784
"""Claude from Opus 4.7 on counts a token for each patch, up to this. Qwen and newer GPTs are close."""
_FEWEST_PIXELS_PER_TOKEN = 400
_MOST_FOR_A_SMALL_IMAGE = 1600
_FRAMING_TOKENS = 200


def prefix_tokens(request: Request, price: Price | None = None) -> int:
    """Typical tokens of `system` and `shared`. A price may say how its model counts images."""
    return _tokens_before_prompt(replace(request, marked=None), price)


def input_tokens(request: Request, price: Price | None = None) -> int:
    return _tokens_before_prompt(request, price) + text_tokens(_own_text(request))


def text_tokens(text: str) -> int:
    return -(-len(text) // CHARACTERS_PER_TOKEN)


def most_input_tokens(request: Request, price: Price | None) -> int:
    """No tokeniser makes more than one token of a byte."""
    sizes = map(size_of, request.pictures)
    images = sum(max(w * h / _FEWEST_PIXELS_PER_TOKEN, _MOST_FOR_A_SMALL_IMAGE) for w, h in sizes)
    text = _prefix_text(request) + _own_text(request)
    return _FRAMING_TOKENS + len(text.encode()) + round(images * (price.image_token_factor if price else 1))


def _tokens_before_prompt(request: Request, price: Price | None) -> int:
    images = sum(_image_tokens(size_of(picture), price) for picture in request.pictures)
    return round(len(_prefix_text(request)) / CHARACTERS_PER_TOKEN + images)


def _image_tokens(size_px: tuple[int, int], price: Price | None) -> float:
    factor = price.image_token_factor if price else 1
    most = (price and price.max_image_tokens) or _LARGE_IMAGE_TOKENS * factor
    return min(math.prod(math.ceil(side / _PATCH_PX) for side in size_px) * factor, most)


def _prefix_text(request: Request) -> str:
    return request.system + "".join(part for part in request.shared if isinstance(part, str))


def _own_text(request: Request) -> str:
    return request.prompt + (orjson.dumps(request.schema).decode() if request.schema else "")
