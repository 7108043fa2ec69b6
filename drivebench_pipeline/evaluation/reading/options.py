"""Finding options by their text, whatever its case, punctuation and leading article."""

import re
from collections.abc import Callable, Sequence

from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.evaluation.reading.markup import without_markup
from drivebench_pipeline.evaluation.reading.text import plain_characters

_UNKNOWN_OPTIONS = ("",) * 4
_ARTICLES = {"a", "an", "the"}
_NEGATIONS = {"no", "not", "never", "neither", "none", "nothing", "without", "don't", "doesn't", "wouldn't"}
_WORD = re.compile(r"(\w++(?:[.']\w++)?)")
_PHRASE = re.compile(r"(?:(?:the )?(?:final |correct )?answer(?: is|:) )?([^.,;:!?\n]{1,200})\.?")
_LONGEST_QUALIFIER = 2


def option_texts(options: Sequence[str] | None) -> list[str]:
    """Without their letters, and in the characters that a response is read in."""
    lettered = zip(LETTERS, options or _UNKNOWN_OPTIONS, strict=False)
    return [without_markup(plain_characters(text.removeprefix(f"{letter}) "))) for letter, text in lettered]


def replace_options(text: str, options: Sequence[str], mark: Callable[[int], str]) -> str:
    """Each option's text, with its article, replaced by the mark of its place. The longest goes first."""
    keys = [_key_words(option) for option in options]
    usable = sorted((key for key in keys if keys.count(key) == 1 and _is_telling(key)), key=len, reverse=True)
    parts = _WORD.split(text)
    places = [place for place in range(1, len(parts), 2) if parts[place].lower() != "the"]
    words, first_words, taken = [parts[place].lower() for place in places], {key[0] for key in usable}, 0
    for start, word in enumerate(words):
        if start < taken or word not in first_words:
            continue
        if key := next((key for key in usable if words[start : start + len(key)] == key), None):
            taken, number = start + len(key), keys.index(key)
            first, last = places[start], places[taken - 1]
            if parts[first - 1].endswith("-") or parts[last + 1] == "-":
                continue
            if first > 1 and parts[first - 1] == " " and _is_article(parts[first - 2], options[number]):
                first -= 2
            parts[first : last + 1] = [mark(number), *[""] * (last - first)]
    return "".join(parts)


def option_named_in_part(response: str, options: Sequence[str]) -> int | None:
    """For a response of one phrase: the only option with all its words, if the phrase begins that option or
    is "the" thing in it.
    """
    phrase = _PHRASE.fullmatch(response.lower())
    words = _key_words(phrase[1]) if phrase else []
    holding = [place for place, option in enumerate(options) if set(words) <= set(_key_words(option))]
    if not phrase or not words or len(holding) != 1:
        return None
    whole = _key_words(options[holding[0]])
    begins_it = len(words) > 1 and whole[: len(words)] == words
    ends_it = whole[-len(words) :] == words and len(whole) <= len(words) + _LONGEST_QUALIFIER
    names_it = begins_it or (ends_it and phrase[1].startswith("the "))
    return holding[0] if names_it and _NEGATIONS.isdisjoint(set(whole) - set(words)) else None


def _key_words(text: str) -> list[str]:
    words = _WORD.findall(text.lower())
    return [word for place, word in enumerate(words) if word != "the" and (place or word not in _ARTICLES)]


def _is_telling(key: list[str]) -> bool:
    """An option that is a single letter could not be told from a label."""
    return len("".join(key)) > 1 or "".join(key).isdigit()


def _is_article(word: str, option: str) -> bool:
    return word.lower() in _ARTICLES and (word != "A" or option.lower().startswith(("a ", "the ")))
