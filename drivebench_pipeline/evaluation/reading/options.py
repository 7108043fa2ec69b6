"""Finding options by their text, whatever its case, punctuation and leading article."""

import re
from collections.abc import Callable, Sequence

from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.evaluation.reading.markup import without_markup
from drivebench_pipeline.evaluation.reading.text import plain_characters

_UNKNOWN_OPTIONS = ("",) * 4
_ARTICLES = {"a", "an", "the"}
_NEGATIONS = {"no", "not", "never", "neither", "none", "nothing", "without", "don't", "doesn't", "wouldn't"}
_UNSTRESSED = {"the", "my", "your", "our"}
"""A reply says "to my left" where its option says "to your left"."""
_WORD = re.compile(r"\d++(?:\.\d++)?|[^\W\d]\w*+(?:[.']\w++)?")
_SPELLINGS = dict.fromkeys(("metre", "metres", "meter", "meters"), "m")
_JOINED_BEFORE = re.compile(r"(?:[\w√^-]|\d[,:/])\Z")
_JOINED_AFTER = re.compile(r"\w|-\w|[,:/]\d| ?[√×^+\\]")
_COMPLETE = re.compile(r"[°%]? ?(?:[.!?;:)\n]|\Z)|,? (?:because|since|as|is|which|or)\b")
_ARTICLE_BEFORE = re.compile(r"\b(?:[Tt]he|THE|an?|An|(?P<capital>A)) \Z")
_LETTER_BEFORE = re.compile(r"\b[A-H]\W{1,4}\Z")
_LABEL = re.compile(r"(\w+) ([A-H])")
_PHRASE = re.compile(r"(?:(?:the )?(?:final |correct )?answer(?: is|:) )?([^.,;:!?\n]{1,200})\.?")
_LONGEST_QUALIFIER = 2


def option_texts(options: Sequence[str] | None) -> list[str]:
    """Without their letters, and in the characters that a response is read in."""
    lettered = zip(LETTERS, options or _UNKNOWN_OPTIONS, strict=False)
    return [without_markup(plain_characters(text.removeprefix(f"{letter}) "))) for letter, text in lettered]


def labels_of(options: Sequence[str]) -> dict[str, str]:
    """For each option such as "Box B", from the letter that it stands under to the letter in its text."""
    labels = zip(LETTERS, map(_LABEL.fullmatch, options), strict=False)
    return {letter: label[2] for letter, label in labels if label}


def replace_options(text: str, options: Sequence[str], mark: Callable[[int | None], str]) -> str:
    """Each option's text, with its article, replaced by the mark of its place. The longest goes first.

    Words that are one option and also begin another have no place, unless they end there.
    """
    text = _with_plain_labels(text, options)
    keys = _keys(options)
    first_words = {key[0] for key in keys}
    found = [word for word in _WORD.finditer(text) if word[0].lower() not in _UNSTRESSED]
    words = [_spelt_plainly(word[0]) for word in found]
    pieces, position = [], 0
    for first, word in enumerate(words):
        if word not in first_words or (start := found[first].start()) < position:
            continue
        key = next((key for key in keys if tuple(words[first : first + len(key)]) == key), None)
        if key is None:
            continue
        place, is_beginning = keys[key]
        option, end = options[place], found[first + len(key) - 1].end()
        if _JOINED_BEFORE.search(text, max(start - 2, 0), start) or _JOINED_AFTER.match(text, end):
            continue
        is_clear = not is_beginning or _COMPLETE.match(text, end)
        if not is_clear and _LETTER_BEFORE.search(text, max(start - 6, 0), start):
            continue
        if _LABEL.fullmatch(option) and not _LABEL.fullmatch(text, start, end):  # "In that box, a car…"
            continue
        article = _ARTICLE_BEFORE.search(text, max(start - 4, position), start)
        if article and (not article["capital"] or option.lower().startswith(("a ", "the "))):
            start = article.start()
        pieces += [text[position:start], mark(place if is_clear else None)]
        position = end + 1 if option[-1] in "?°%" and text.startswith(option[-1], end) else end
    return "".join([*pieces, text[position:]])


def _keys(options: Sequence[str]) -> dict[tuple[str, ...], tuple[int, bool]]:
    """From the words that name an option, longest first, to its place and whether they begin a longer name.
    Where all options are quantities, each is also named by its number.
    """
    named = [(tuple(_key_words(option)), place) for place, option in enumerate(options)]
    if all(len(key) == 2 and key[0][0].isdigit() and key[1].isalpha() for key, _ in named):
        named += [(key[:1], place) for key, place in named]
    keys = [key for key, _ in named]
    return {
        key: (place, any(other != key and other[: len(key)] == key for other in keys))
        for key, place in sorted(named, key=lambda pair: -len(pair[0]))
        if keys.count(key) == 1 and _is_telling(key)
    }


def _with_plain_labels(text: str, options: Sequence[str]) -> str:
    """Where an option is "Box B", "the car in box (B)" and "the van marked B" become that."""
    nouns = {label[1].lower() for label in map(_LABEL.fullmatch, options) if label}
    if len(nouns) != 1:
        return text
    noun = nouns.pop()
    thing = r"(?:the|an?) (?:(?!(?:not?|is|was)\b)\w+ ){1,3}"
    marked = r"(?:marked|labell?ed|tagged)(?: as| with| by)?"
    name = (
        rf"(?:{thing}(?:in|inside|{marked}) )?(?:the )?{noun}(?: {marked})?|{thing}{marked}(?: the letter)?"
        r"|car|vehicle|road user"
    )
    letter = r"\(([a-h])\)|((?-i:[A-H]|[b-h]|a(?! \w)))(?![\w'-])"
    return re.sub(rf"(?i)\b(?:{name}) (?:{letter})", lambda m: f"{noun} {(m[1] or m[2]).upper()}", text)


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
    words = [_spelt_plainly(word) for word in _WORD.findall(text)]
    return [w for place, w in enumerate(words) if w not in _UNSTRESSED and (place or w not in _ARTICLES)]


def _spelt_plainly(word: str) -> str:
    if word[0].isdigit() and "." in word:
        return word.rstrip("0").removesuffix(".")
    return _SPELLINGS.get(word.lower(), word.lower())


def _is_telling(key: Sequence[str]) -> bool:
    """An option that is a single letter could not be told from a label."""
    return len("".join(key)) > 1 or "".join(key).isdigit()
