"""Find each reference to a choice in a response, by its letter or its text.

Each reference is replaced by one private character, its mark. So the grammar of claims needs to know no
option's words, and a "not" or an "A" inside an option misleads nobody. An option's text is found whatever its
case, punctuation and leading article.
"""

import re
from collections.abc import Callable, Sequence

from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.evaluation.parsing.text import plain_characters, without_markup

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

_FIRST_LETTER, _FIRST_DESCRIBED = 0xE000, 0xE010
_BY_LETTER = "[\ue000-\ue007]"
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
    rf"(?P<letter>{_BY_LETTER})(?P<link>[).:]{{0,2}} ?[-–—:]? ?\(?)(?P<described>{DESCRIBED})\)?"
    r"(?=(?P<goes_on> (?!is not|is wrong|is incorrect)\w)|(?P<is_denied> is)|)"
)
_TEXT_WITH_LETTER = re.compile(rf"(?P<described>{DESCRIBED}),? (?P<letter>{_BY_LETTER})\)(?! ?{DESCRIBED})")
_SENTENCE_LABEL = re.compile(rf"(?:^|(?<=[.!?;] ))({_BY_LETTER})\. ", re.MULTILINE)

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


def option_texts(options: Sequence[str] | None) -> list[str]:
    """Return the options without their letters, and in the characters that a response is read in."""
    lettered = zip(LETTERS, options or _UNKNOWN_OPTIONS, strict=False)
    return [without_markup(plain_characters(text.removeprefix(f"{letter}) "))) for letter, text in lettered]


def labels_of(options: Sequence[str]) -> dict[str, str]:
    """For each option such as "Box B", from the letter that it stands under to the letter in its text."""
    labels = zip(LETTERS, map(_LABEL.fullmatch, options), strict=False)
    return {letter: label[2] for letter, label in labels if label}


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


def choice_of(mark: str) -> int | None:
    """The choice's place among those on offer."""
    return None if mark == VOID else (ord(mark) - _FIRST_LETTER) % len(LETTERS)


def mark_binary(text: str) -> str:
    """Mark each Yes and No. `No` is a choice only where it cannot be the word in "no pedestrian"."""
    yes, no = YES_NO[0], YES_NO[1]
    text = _YES_OR_NO.sub(_ECHO, _spaced(text))
    text = _SYNONYM.sub(lambda word: yes if word["yes"] else no, text)
    return _grouped(_WRAPPED_YES_NO.sub(r"\1\2", _NO.sub(no, _YES.sub(yes, text))), len(YES_NO))


def mark_options(text: str, options: Sequence[str]) -> str:
    """Mark each reference to an option.

    `A` is a choice only where it cannot be the article. A letter written as a label keeps a `)`.
    """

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
    text = _replace_options(_spaced(text), phrases, described)
    # Where things are called A and B, "A: …" may as well begin to describe one.
    text = _LETTER.sub(lettered, _SPEAKER.sub(f"{VOID}. " if labels_of(options) else "", text))
    for word, pattern in _YES_AND_NO.items():  # As options they work as letters do: "No, it is parked."
        text = pattern.sub(chr(_FIRST_LETTER + words.index(word)), text) if word in words else text
    text = _TEXT_WITH_LETTER.sub(_merged, _LETTER_WITH_TEXT.sub(_merged, text))
    return _grouped(_SENTENCE_LABEL.sub(r"\1) ", text), len(options))


def _replace_options(text: str, options: Sequence[str], mark: Callable[[int | None], str]) -> str:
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
