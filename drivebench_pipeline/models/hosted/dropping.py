"""Notice a server that shortens a prompt without an error, as Ollama does when its context is too small.

Models count anything from 64 to several thousand tokens for an image, so a low count proves nothing by
itself. A count that stays the same when the first image is left out does.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models import tokens
from drivebench_pipeline.models.requests import Picture, Request

_SUSPECT_SHARE = 0.5
_FEWEST_KEPT_TOKENS = 1024
"""A shortened prompt fills most of a context, and none has less than twice this."""
_REMEDY = (
    "Give the server a longer context (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768 or more), "
    "or choose a preset with fewer or smaller images. No reply to a shortened prompt was kept."
)


class PromptCheck:
    def __init__(self, count: Callable[[Request], Awaitable[int]], where: Callable[[], str]) -> None:
        """`count` asks the server how many tokens a request has."""
        self._count, self._where = count, where
        self._largest_whole = 0
        self._turn = asyncio.Lock()

    async def check(self, request: Request, n_counted: int, *, is_ollama: bool) -> None:
        """Raise `InputError` if the server, which counted so many tokens, did not read the whole request."""
        n_expected = tokens.input_tokens(request)
        if not n_counted or not (is_ollama or _FEWEST_KEPT_TOKENS <= n_counted < n_expected * _SUSPECT_SHARE):
            return
        words = replace(request, shared=tuple(p for p in request.shared if isinstance(p, str)), marked=None)
        if n_counted < (n_words := tokens.input_tokens(replace(words, schema=None))) * _SUSPECT_SHARE:
            raise self._error(f"it counted {n_counted:,} tokens, and the text alone has about {n_words:,}")
        async with self._turn:
            if not request.pictures or n_expected <= self._largest_whole:
                return
            is_unseen = await self._count(_without_first_image(request)) >= n_counted
            # Another server may count no image at all.
            if is_unseen and (is_ollama or await self._count(words) < n_counted):
                n_images = len(request.pictures)
                raise self._error(
                    f"it counted {n_counted:,} tokens, with or without the first of {n_images} images"
                )
            self._largest_whole = n_expected

    def _error(self, evidence: str) -> InputError:
        return InputError(self._where(), f"the server drops the start of the prompt: {evidence}", _REMEDY)


def _without_first_image(request: Request) -> Request:
    for index, part in enumerate(request.shared):
        if isinstance(part, Picture):
            return replace(request, shared=request.shared[:index] + request.shared[index + 1 :])
    return replace(request, marked=None)
