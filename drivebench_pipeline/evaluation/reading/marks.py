"""Every reference to a choice replaced by one private character, so that the grammar of claims needs to know
neither the format nor the options' words.
"""

import re
from collections.abc import Sequence

from drivebench_pipeline.domain.questions import LETTERS

_NAMED_BASE, _DESCRIBED_BASE = 0xE000, 0xE010
NAMED = "[\ue000-\ue007]"
"""A choice called by its letter, or Yes or No."""
DESCRIBED = "[\ue010-\ue017]"
"""A choice called by its text."""
VOID = "\ue020"
"""Stands where an answer would, and is none: two choices, a letter not on offer, "unclear"."""
MARK = "[\ue000-\ue020]"
ECHO = "…"

_ARTICLES = {"a", "an", "the"}
_WORD = re.compile(r"(\w++(?:[.']\w++)?)")
_NEGATIONS = {"no", "not", "never", "neither", "none", "nothing", "without", "don't", "doesn't", "wouldn't"}
_AFTER_LETTER_A = (
    "and|or|is|was|as|because|since|given|due|for|with|which|if|but|over|here|would|should|seems|appears|fits"
    "|looks|matches|describes|explains|best|based|rather|instead|then|too"
)
_LETTER = re.compile(
    r"(?<![\w'])(?<!\w[-./])(?:(?i:option|choice|letter) ?)?"
    r"(?:[(\[<]++ ?(?P<enclosed>[A-Ha-h]) ?[)\]>]++|(?P<labelled>[A-Ha-h])\)"
    rf"|(?P<lone>[B-Hb-h]|[Aa](?! (?!(?:{_AFTER_LETTER_A})\b|\w+:)[\w{MARK[1:-1]}]))(?![\w']|[-.]\w| ?[=<>≈\\]))"
    r"|(?<!\w)(?:(?i:option|choice|letter) |(?<=\b[A-H]/))(?P<prefixed>[A-H])(?!\w)"
)
_LETTER_WITH_TEXT = re.compile(
    rf"(?P<named>{NAMED})(?P<link>[).:]{{0,2}} ?[-–—:]? ?\(?)(?P<described>{DESCRIBED})\)?(?=(?P<rest>.?))"
)
_TEXT_WITH_LETTER = re.compile(rf"(?P<described>{DESCRIBED}),? (?P<named>{NAMED})\)(?! ?{DESCRIBED})")
_SENTENCE_LABEL = re.compile(rf"(?:^|(?<=[.!?;] ))({NAMED})\. ", re.MULTILINE)

_YES_OR_NO = re.compile(
    r"\b(?:yes\)?,? ?(?:or|and|/|-|\|) ?(?:answer: )?\(?no|no ?(?:or|/) ?yes)\b", re.IGNORECASE
)
_AFTER_NO = (
    "the|it|its|i|there|that|this|they|we|you|he|she|my|a|an|because|since|as|if|but|and|or|given|for|not|is"
    "|here|based|due|even|although|though|unless|wait|actually"
)
_YES = re.compile(
    r"(?<![\w-])(?:yes|yeah|yep)(?!\w|-\w|,? (?:that|this)(?:'s| is) (?:right|correct))", re.IGNORECASE
)
_NO = re.compile(rf"(?<![\w-])(?:no|nope)(?!\w|-\w|\. ?\d| (?!(?:{_AFTER_NO})\b|\w+:)\w)", re.IGNORECASE)
_SYNONYM = re.compile(
    r"(?:\A|(?<=answer: )|(?<=answer is )|(?<=answer: \()|(?<=答案: ))"
    r"(?:(true|y|是的?)|false|n|否|不是)(?=[.)]|$|(?<![a-z]),)",
    re.IGNORECASE | re.MULTILINE,
)
_UNDECIDED = re.compile(
    r"(\banswer(?::| is) ?\(?)(?:unclear|unknown|uncertain|unsure|undetermined|ambiguous|maybe(?= ?[.,)]|$)"
    r"|null|n/a|none|neither|both|not sure|it depends|can(?:not|'t) |i (?:can(?:not|'t)|don't know))",
    re.IGNORECASE | re.MULTILINE,
)
_JOIN = r"\)?(?:,? \(?(?:or|and|and/or|&|vs\.?)(?: maybe| possibly| perhaps| also)? | ?[,/|+] ?|(?<=\)) )(?:(?:final )?answer: )?\(?"
_GROUP = re.compile(rf"{MARK}(?:{_JOIN}{MARK})++", re.IGNORECASE)
_OWN_CLAUSE = re.compile(r"\)? (?:is|are|was|would|does|has|can)\b(?P<denied> not| wrong| incorrect|n't)?")


def choice_of(mark: str) -> int | None:
    """The choice's place among those on offer."""
    return None if mark == VOID else (ord(mark) - _NAMED_BASE) % (_DESCRIBED_BASE - _NAMED_BASE)


def mark_binary(text: str) -> str:
    """`No` is a choice only where it cannot be the word in "no pedestrian"."""
    yes, no = chr(_NAMED_BASE), chr(_NAMED_BASE + 1)
    text = _YES_OR_NO.sub(ECHO, _spaced(text))
    text = _SYNONYM.sub(lambda word: yes if word[1] else no, text)
    text = _NO.sub(no, _YES.sub(yes, text))
    return _grouped(re.sub(rf"(?:\(?\b[AB][).:] )?(?:[(\[<]({NAMED})[)\]>]|({NAMED}))", r"\1\2", text), 2)


def mark_options(text: str, options: Sequence[str]) -> str:
    """`A` is a choice only where it cannot be the article."""

    def lettered(match: re.Match[str]) -> str:
        place = LETTERS.index(match[match.lastgroup or 0].upper())
        mark = chr(_NAMED_BASE + place) if place < len(options) else VOID
        return mark + (")" if match.lastgroup in {"enclosed", "labelled"} else "")

    if not text.islower():
        text = re.sub(r"(?<= is) a\Z", "", text)  # An article at which the reply was cut off.
    text = _LETTER.sub(lettered, _described(_spaced(text), options))
    text = _TEXT_WITH_LETTER.sub(_merged, _LETTER_WITH_TEXT.sub(_merged, text))
    return _grouped(_SENTENCE_LABEL.sub(r"\1) ", text), len(options))


def option_named_in_part(phrase: str, options: Sequence[str]) -> int | None:
    """The only option that holds all of a phrase's words, if the phrase starts it or is "the" thing in it."""
    words = _key_words(phrase)
    holding = [place for place, option in enumerate(options) if set(words) <= set(_key_words(option))]
    if not words or len(holding) != 1:
        return None
    whole = _key_words(options[holding[0]])
    starts_it = len(words) > 1 and whole[: len(words)] == words
    is_head = (
        phrase.lower().startswith("the ") and len(whole) <= len(words) + 2 and whole[-len(words) :] == words
    )
    return holding[0] if (starts_it or is_head) and _NEGATIONS.isdisjoint(set(whole) - set(words)) else None


def _spaced(text: str) -> str:
    """Chinese and Japanese put no space between a word and a Latin letter."""
    return re.sub(
        r"(?<=[\u3040-\u9fff])(?=[A-Za-z])|(?<=[A-Za-z])(?=[\u3040-\u9fff])|(?<=答案:)(?! )", " ", text
    )


def _key_words(text: str) -> list[str]:
    words = _WORD.findall(text.lower())
    return [word for place, word in enumerate(words) if word != "the" and (place or word not in _ARTICLES)]


def _described(text: str, options: Sequence[str]) -> str:
    """Options' texts marked, the longest first, whatever their case, punctuation and leading article."""
    keys = [_key_words(option) for option in options]
    usable = [
        key for key in keys if keys.count(key) == 1 and (len("".join(key)) > 1 or "".join(key).isdigit())
    ]
    usable.sort(key=len, reverse=True)
    parts = _WORD.split(text)
    places = [place for place in range(1, len(parts), 2) if parts[place].lower() != "the"]
    words, firsts, taken = [parts[place].lower() for place in places], {key[0] for key in usable}, 0
    for start, word in enumerate(words):
        if start < taken or word not in firsts:
            continue
        if key := next((key for key in usable if words[start : start + len(key)] == key), None):
            taken = start + len(key)
            first, last = places[start], places[taken - 1]
            if parts[first - 1].endswith("-") or parts[last + 1] == "-":
                continue
            if (
                first > 1
                and parts[first - 1] == " "
                and _is_article(parts[first - 2], options[keys.index(key)])
            ):
                first -= 2
            parts[first : last + 1] = [chr(_DESCRIBED_BASE + keys.index(key)), *[""] * (last - first)]
    return "".join(parts)


def _is_article(word: str, option: str) -> bool:
    return word.lower() in _ARTICLES and (word != "A" or option.lower().startswith(("a ", "the ")))


def _merged(match: re.Match[str]) -> str:
    """A letter beside its own text is one reference. Beside another's it is none, unless that starts a clause."""
    if choice_of(match["named"]) == choice_of(match["described"]):
        return f"{match['named']})"
    found = match.groupdict()
    return match[0] if found.get("rest") == " " and ")" not in found["link"] else f"{VOID})"


def _grouped(text: str, n_choices: int) -> str:
    """Choices named together are no answer. All of them together only repeat the question."""

    def group(match: re.Match[str]) -> str:
        marks = re.findall(MARK, match[0])
        choices = set(map(choice_of, marks))
        if len(choices) == 1:
            return marks[0]
        clause = _OWN_CLAUSE.match(text, match.end())
        if clause and len(marks) == 2 and (clause["denied"] or re.search(rf",|\) {MARK}", match[0])):
            return match[0]
        return ECHO if len(choices) >= n_choices else VOID

    text = re.sub(rf"(?<=is )not {MARK}\)?,? but (?:rather )?", "", text)
    return _UNDECIDED.sub(rf"\1{VOID} ", _GROUP.sub(group, text))
