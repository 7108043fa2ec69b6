"""A question's options and key in one spelling, and whether Yes or No can answer it."""

import re
from typing import Any

from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.sources.causaldrivebench.values import text, unpacked

_LETTERED = re.compile(rf"\(?([{LETTERS}])(?:\)|[.:](?=\s|$)|$)\s*(.*)", re.IGNORECASE | re.DOTALL)
_YES_NO = {"yes": "Yes", "true": "Yes", "no": "No", "false": "No"}
_VERB = r"(?:is|are|was|were|do|does|did|can|could|will|would|should|has|have|had)"
_OPEN_QUESTION = re.compile(
    rf"""(?:^|[.?!:]\s+)(?:which|what(?!\s+if)|why|how|where|who)\b[^.?!]*\?\W*$  # Which removal would …?
    | [,;—]\s*(?:what|why|how)\s+{_VERB}\b[^.?!]*\?                               # If …, what would …?
    | [,;—]\s*or\s+{_VERB}\s+(?:you|your|it|that|this|the|they|there)\b[^.?!]*\?  # …, or would that …?
    | \bor\s+{_VERB}\s+(?:you|it|they)\b[^.?!]*\?                                 # … or would you …?
    | \bor\s+(?:both|neither)\s*\?""",
    re.IGNORECASE | re.VERBOSE,
)
_LAST_CHARACTERS = 1000


def reads_as_open(question: str) -> bool:
    """Whether the wording asks to choose or explain, so that neither Yes nor No answers it."""
    return _OPEN_QUESTION.search(question[-_LAST_CHARACTERS:]) is not None


def yes_or_no(value: Any) -> str | None:
    return _YES_NO.get((text(value) or "").rstrip(".").lower())


def option_texts(options: Any) -> list[str]:
    """In letter order and without letters, from a list or a letter-keyed object."""
    options = unpacked(options)
    if isinstance(options, dict):
        lettered = [_keyed(key, value) for key, value in options.items() if value is not None]
    elif isinstance(options, list):
        lettered = _listed([text(option) or "" for option in options])
    else:
        raise ValueError("it has no options")
    if not 2 <= len(lettered) <= len(LETTERS):
        raise ValueError(f"it has {len(lettered)} options, not 2 to {len(LETTERS)}")
    letters, texts = zip(*sorted(lettered), strict=True)
    if list(letters) != list(LETTERS[: len(letters)]):
        raise ValueError("its options are not lettered A, B, C and so on")
    if not all(texts):
        raise ValueError("one of its options is blank")
    return list(texts)


def _keyed(key: Any, value: Any) -> tuple[str, str]:
    letter, option = str(key).strip(" ().:").upper(), text(value) or ""
    repeated = _LETTERED.fullmatch(option)
    return letter, repeated[2] if repeated and repeated[2] and repeated[1].upper() == letter else option


def _listed(options: list[str]) -> list[tuple[str, str]]:
    matches = [match for option in options if (match := _LETTERED.fullmatch(option))]
    if len(matches) == len(options):
        return [(match[1].upper(), match[2]) for match in matches]
    if any(match[2] for match in matches):
        raise ValueError("only some of its options are lettered")
    return [(chr(ord("A") + index), option) for index, option in enumerate(options)]


def letter_of(answer: Any, texts: list[str]) -> str | None:
    """The option that an answer names, by its letter, its text or both."""
    said = (text(answer) or "").casefold()
    by_letter = {letter: option.casefold() for letter, option in zip(LETTERS, texts, strict=False)}
    if (match := _LETTERED.fullmatch(said)) and (letter := match[1].upper()) in by_letter:
        return letter if match[2] in {"", by_letter[letter]} else None
    named = [letter for letter, option in by_letter.items() if option == said]
    return named[0] if len(named) == 1 else None
