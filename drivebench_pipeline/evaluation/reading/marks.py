"""Every reference to a choice replaced by one private character, so that the grammar of claims needs to know
no option's words, and a "not" or an "A" inside an option misleads nobody.
"""

import re
from collections.abc import Sequence

from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.evaluation.reading.options import labels_of, replace_options

_FIRST_LETTER, _FIRST_DESCRIBED = 0xE000, 0xE010
LETTER = "[\ue000-\ue007]"
"""An option called by its letter."""
YES_NO = "\ue008\ue009"
DESCRIBED = "[\ue010-\ue017]"
"""An option called by its text."""
VOID = "\ue020"
"""Stands where an answer would, and is none: two choices, a letter not on offer, "unclear"."""
MARK = "[\ue000-\ue020]"
_ECHO = "…"

_AFTER_LETTER_A = (
    "and|or|is|was|as|because|since|given|due|for|with|which|if|but|over|here|would|should|seems|appears|fits"
    "|looks|matches|describes|explains|best|based|rather|instead|then|too|[Tt]he|[B-H]"
    "|has|does|can|could|will|blocks|slows|limits|matters|affects|causes|forces"
)
_LETTER = re.compile(
    r"(?<!\w)(?<!\w[-./'])(?:(?i:option|choice|letter) ?)?"
    r"(?:[(\[<]{1,3} ?(?P<enclosed>[A-Ha-h]) ?[)\]>]{1,3}|(?P<labelled>[A-Ha-h])\)"
    rf"|(?P<lone>[B-Hb-h]|[Aa](?! (?!(?:{_AFTER_LETTER_A})\b|\w+:)(?:\w|{MARK})))"
    r"(?![\w']|[-.]\w| ?[=<>≈\\]))"
    r"|(?<!\w)(?:(?i:option|choice|letter) |(?<=\b[A-H]/))(?P<prefixed>[A-H])(?!\w)"
)
_LETTER_WITH_TEXT = re.compile(
    rf"(?P<letter>{LETTER})(?P<link>[).:]{{0,2}} ?[-–—:]? ?\(?)(?P<described>{DESCRIBED})\)?"
    r"(?=(?P<goes_on> (?!is not|is wrong|is incorrect)\w)|(?P<is_denied> is)|)"
)
_TEXT_WITH_LETTER = re.compile(rf"(?P<described>{DESCRIBED}),? (?P<letter>{LETTER})\)(?! ?{DESCRIBED})")
_SENTENCE_LABEL = re.compile(rf"(?:^|(?<=[.!?;] ))({LETTER})\. ", re.MULTILINE)

_SPEAKER = re.compile(r"\AA: (?!\ue010)(?!(?s:.*)\bB:)")
"""The "A:" that follows a "Q:". Before option A's own text, or in a list, it is the letter."""

_YES_OR_NO = re.compile(r"(?i)\b(?:yes\)?,? ?(?:or|and|/|-|\|) ?(?:answer: )?\(?no|no ?(?:or|/) ?yes)\b")
_AFTER_NO = (
    "the|it|its|i|there|that|this|they|we|you|he|she|my|a(?= )|an|because|since|as|if|but|and|or|given|for"
    "|not|is|here|based|due|even|although|though|unless|wait|actually"
)
_YES = re.compile(r"(?i)(?<![\w-])(?:yes|yeah|yep)(?!\w|-\w|,? (?:that|this)(?:'s| is) (?:right|correct))")
_NO = re.compile(rf"(?i)(?<![\w-])(?:no|nope)(?!\w|-\w|\. ?\d| (?!(?:{_AFTER_NO})\b|\w+:)\w)")
_YES_AND_NO = {"yes": _YES, "no": _NO}
_SYNONYM = re.compile(
    r"(?im)(?:\A|(?<=answer: )|(?<=answer is )|(?<=answer: \()|(?<=答案: ))"
    r"(?:(?P<yes>true|y|是的?)|false|n|否|不是)(?=[.)]|$|(?<![a-z]),)"
)
_WRAPPED_YES_NO = re.compile(rf"(?:\(?\b[AB][).:] )?(?:[(\[<]([{YES_NO}])[)\]>]|([{YES_NO}]))")

_UNDECIDED = re.compile(
    r"(?im)(\banswer(?::| is) ?\(?)(?:unclear|unknown|uncertain|unsure|undetermined|ambiguous|null|n/a|none"
    r"|maybe(?= ?[.,)]|$)|neither|both|not sure|it depends|can(?:not|'t) "
    r"|i (?:can(?:not|'t)|don't know)|[i-z](?=[.)]|$))"
)
_GROUP = re.compile(
    rf"(?i){MARK}(?:\)?(?:,? \(?(?:or|and|and/or|&|vs\.?)(?: maybe| possibly| perhaps| also)? "
    rf"| ?[,;:/|+] ?| )(?:(?:final )?answer: )?\(?{MARK})++"
)
_OWN_CLAUSE = re.compile(r"\)? (?:is|are|was|would|does|has|can)\b(?P<denied> not| wrong| incorrect|n't)?")
_REPLACED = re.compile(r"(?i)\b(?:don't|do not|rather than|instead of) \Z")
_SET_ASIDE = re.compile(rf"(?im)(?:^|(?<=is )|(?<=it's )|(?<=ould ))not {MARK}\)?,? but (?:rather )?")
_BETWEEN_SCRIPTS = re.compile(
    r"(?<=[\u3040-\u9fff])(?=[A-Za-z])|(?<=[A-Za-z])(?=[\u3040-\u9fff])|(?<=答案:)(?! )"
)


def choice_of(mark: str) -> int | None:
    """The choice's place among those on offer."""
    return None if mark == VOID else (ord(mark) - _FIRST_LETTER) % len(LETTERS)


def mark_binary(text: str) -> str:
    """`No` is a choice only where it cannot be the word in "no pedestrian"."""
    yes, no = YES_NO[0], YES_NO[1]
    text = _YES_OR_NO.sub(_ECHO, _spaced(text))
    text = _SYNONYM.sub(lambda word: yes if word["yes"] else no, text)
    return _grouped(_WRAPPED_YES_NO.sub(r"\1\2", _NO.sub(no, _YES.sub(yes, text))), len(YES_NO))


def mark_options(text: str, options: Sequence[str]) -> str:
    """`A` is a choice only where it cannot be the article. A letter written as a label keeps a `)`."""

    def lettered(match: re.Match[str]) -> str:
        place = LETTERS.index(match[match.lastgroup or 0].upper())
        is_on_offer = place < len(options) and not (match[0].islower() and match[0] in options)
        mark = chr(_FIRST_LETTER + place) if is_on_offer else VOID
        return mark + (")" if match.lastgroup in {"enclosed", "labelled"} else "")

    def described(place: int | None) -> str:
        return VOID if place is None else chr(_FIRST_DESCRIBED + place)

    if text.endswith(" is a") and not text.islower():  # An article at which the reply was cut off.
        text = text.removesuffix(" a")
    words = [option.lower().rstrip(".") for option in options]
    phrases = ["" if word in _YES_AND_NO else option for word, option in zip(words, options, strict=True)]
    text = replace_options(_spaced(text), phrases, described)
    # Where things are called A and B, "A: …" may as well begin to describe one.
    text = _LETTER.sub(lettered, _SPEAKER.sub(f"{VOID}. " if labels_of(options) else "", text))
    for word, pattern in _YES_AND_NO.items():  # As options they work as letters do: "No, it is parked."
        text = pattern.sub(chr(_FIRST_LETTER + words.index(word)), text) if word in words else text
    text = _TEXT_WITH_LETTER.sub(_merged, _LETTER_WITH_TEXT.sub(_merged, text))
    return _grouped(_SENTENCE_LABEL.sub(r"\1) ", text), len(options))


def _spaced(text: str) -> str:
    """Chinese and Japanese put no space between a word and a Latin letter."""
    return text if text.isascii() else _BETWEEN_SCRIPTS.sub(" ", text)


def _merged(match: re.Match[str]) -> str:
    """A letter beside its own text is one reference. Beside another's it is none, unless that text begins a
    sentence of its own.
    """
    found = match.groupdict()
    if choice_of(found["letter"]) == choice_of(found["described"]):
        explains_opening = match.start() == 0 and found.get("goes_on")
        return f"{found['letter']}){' it' if explains_opening else ''}"
    begins_sentence = (found.get("goes_on") or found.get("is_denied")) and ")" not in found["link"]
    return match[0] if begins_sentence else f"{VOID})"


def _before(match: re.Match[str]) -> str:
    return match.string[max(match.start() - 20, 0) : match.start()]


def _grouped(text: str, n_choices: int) -> str:
    """Choices named together are no answer. All of them together only repeat the question."""

    def group(match: re.Match[str]) -> str:
        marks = re.findall(MARK, match[0])
        choices = set(map(choice_of, marks))
        if len(choices) == 1:
            return str(marks[0])
        if len(marks) == 2 and re.search("[,;]", match[0]) and _REPLACED.search(_before(match)):
            return match[0]
        clause = _OWN_CLAUSE.match(match.string, match.end())
        if clause and len(marks) == 2 and (clause["denied"] or re.search(rf"[,;]|\) {MARK}", match[0])):
            return match[0]
        return _ECHO if len(choices) >= n_choices else VOID

    return _UNDECIDED.sub(rf"\1{VOID} ", _GROUP.sub(group, _SET_ASIDE.sub("", text)))
