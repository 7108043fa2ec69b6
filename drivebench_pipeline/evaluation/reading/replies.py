"""The JSON object in a judge's reply, whatever stands around it."""

import re
from collections.abc import Callable
from typing import Any

from drivebench_pipeline.evaluation.reading.text import spoken_and_thought
from drivebench_pipeline.files import objects_in

_MOST_CHARACTERS = 40_000
_OBJECTS_TRIED = 50
_INNER_QUOTES = str.maketrans("“”＂", "'''")
"""Made plain, typographic quotes inside the reasoning would end its JSON string."""


def last_object(reply: str, is_wanted: Callable[[dict[str, Any]], object]) -> dict[str, Any] | None:
    """The last wanted one outside the reply's thinking."""
    text = spoken_and_thought(reply.translate(_INNER_QUOTES))[0][-_MOST_CHARACTERS:]
    starts = [opening.start() for opening in re.finditer(r'\{\s*+"', text)][-_OBJECTS_TRIED:]
    found = objects_in(text[min(starts, default=0) :], _OBJECTS_TRIED)
    return [None, *filter(is_wanted, found)][-1]
