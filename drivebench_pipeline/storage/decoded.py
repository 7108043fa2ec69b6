"""The rows of the files last read or written. Stages share their inputs, and decoding them is slow."""

import re
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

_MOST_FILES = 96
"""Enough for the answers and scores of twenty models."""
_BLOCK = re.compile(r"/source=[^/]*/block=[^/]*/")


class DecodedFiles:
    """Holds one block at a time, so that memory does not grow with a source."""

    def __init__(self) -> None:
        self._rows: OrderedDict[str, list[Any]] = OrderedDict()
        self._block: str | None = None

    def rows(self, key: str, decode: Callable[[], list[Any]]) -> list[Any]:
        if (block := _BLOCK.search(key)) and block[0] != self._block:
            self._block = block[0]
            self._rows.clear()
        self._rows[key] = rows = self._rows.pop(key, None) or decode()
        if len(self._rows) > _MOST_FILES:
            self._rows.popitem(last=False)
        return rows

    def forget(self, key: str) -> None:
        self._rows.pop(key, None)
