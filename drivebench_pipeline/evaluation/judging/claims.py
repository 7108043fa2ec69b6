"""Read what a response says of the things that a question marks.

The reading never consults the scene, so one text reads the same for both twins and cannot suit them both.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from drivebench_pipeline.domain.questions import RED, Mark
from drivebench_pipeline.evaluation.judging.mentions import NOUN, NOUN_WORDS, places_in, plain

Mood = Literal["actual", "supposed"]
"""What the subject does as things are, which its removal shows too; or what it would do after a change."""

_OTHER, _ALL = "other", "all"
_LONGEST_CLAUSE = 600
_MOST_REMEMBERED = 4096
"""Enough for the questions of a block, which every model is judged on in turn."""
_Names = tuple[tuple[str, str], ...]
"""Each mark's tag, and its subject in words."""

# Whom the words are about. `@red`, `@a`, `@other` and so on are put into the text to say so.
_THING = rf"(?:road users?|objects?|signals?|ones?|things?|{'|'.join(NOUN_WORDS.values())})"
_POINTERS = (
    (rf"\b({_THING}) (?:in|inside|with|marked (?:in|with|by)) (?:the |a )?(red|blue)\b(?: box)?", r"@\2 \1"),
    (r"\b(red|blue)[- ](?:bounding )?(?:box(?:ed)?|mark(?:ed)?|line)\b", r"@\1"),
    (r"\b(?:marked|boxed|highlighted|outlined)\b(?! @)", f"@{RED}"),
)
_LETTERED_POINTERS = (
    (rf"\b({_THING}) (?:in|marked|labell?ed) (@\w+)", r"\2 \1"),
    (r"\b(none|neither|all|both|each)(?: of (?:them|these)| of the(?: \w+){1,3})?\b(?! @)", rf"\1 @{_ALL}"),
)
_LETTER = re.compile(r"\b(?:(?i:box|option) )?([A-H])\b")
_AFTER_THE_ARTICLE = re.compile(r" (?!(?:is|does|has|would|holds|and|or|nor)\b)\w")
_PRONOUN = r"\b(?:it|its|they|them|their|he|she|him|her|(?:this|that|the) (?:road user|object)|this one)\b"
_MENTION = re.compile(rf"@(?P<tag>\w+)|(?P<pronoun>{_PRONOUN})|{NOUN.pattern}")
_SAYS_WHAT_IT_IS = re.compile(
    r"@\w+ (?:(?!the |an? |and |or )[\w-]+ )?$|"
    r"(?:@\w+(?: \w+){0,2}(?:, | \()|(?:\bis|'s|\bbe|\bshows|\bmarks) )(?:an?|the) (?:[\w-]+ ){0,3}$"
)
_SOMEONE_ELSE = re.compile(r"\b(?:a|an|another|other|no|any|lead|leading|second|oncoming)(?: [\w-]+){0,2} $")
_AFTER_A_PREPOSITION = re.compile(r"\b(?:of|behind|beside|than|to|from|past|near|with)(?: [\w-]+){0,2} $")
_BY_WHOM = re.compile(r"(?: \w+){0,2}? (?:by|for|to|of|behind|is)(?: [\w-]+){0,3} @(\w+)| @(\w+)")

# What is said of them.
_MY_WAY = r"(?:my|our|your|the ego'?s?) (?:\w+ )?(?:path|way|lane)"
_CUES = {
    "freed": r"faster|further|speed up|accelerate|proceed",
    "held": r"h[oe]ld\w* (?:me |us |you |ego |the ego )?(?:back|up)|block\w*|constrain\w*|limit(?:s|ing|ed)|"
    r"limit (?:my|me)|restrict\w*|imped\w+|obstruct\w*|slow\w* (?:me|us|you|for|behind)|more slowly|"
    r"(?:to|i|we|i'm|am|must|would|not|'d) (?:slow|brak|stop)\w*|yield\w*|giv\w+ way|wait\w* for|"
    r"(?:i|i'm|am|we) follow\w*|respond\w* to|costs? me|lose|forc\w+|"
    r"mak\w+ (?:me|us|you) (?:slow|stop|wait)",
    "affected": r"affect\w*|influenc\w+|effect|impact|matters?|reason|conflict\w*|difference|change my|"
    r"steer\w* (?:differently|aside|a?round)|swerv\w+|mov\w+ (?:\d+ m )?aside",
    "unaffected": r"the same(?! lane| direction| side)|unchanged|unaffected|irrelevant",
    "in_the_way": rf"(?:in|into|enter\w*|cross\w*|across|reach\w*) (?:{_MY_WAY}|the same lane)",
    "out_of_the_way": rf"(?:clear|out|outside) of {_MY_WAY}|left my path|"
    r"(?:adjacent|other|another|opposite|oncoming|different|neighbou?ring) lane",
}
_CUE = re.compile(r"\b(?:{})\b".format("|".join(f"(?P<{name}>{words})" for name, words in _CUES.items())))
_CLAUSE_END = re.compile(
    r"[;:—]| - |,? (?:but|while|whereas|although|though|however|so|therefore|yet)\b|"
    r", (?=not |and @|as |since |because )| (?=rather than )"
)
_DENIES = re.compile(r"\b(?:not|no|never|neither|nor|nothing|none|cannot|unlikely|little|too)\b|n't")
_NEW_PREDICATE = re.compile(r", |\b(?:and|because|since|which)\b")
_MODAL = re.compile(r"\b(?:would|could|might|will|won't|wouldn't|couldn't)\b|'d\b|'ll\b")
_REMOVED = re.compile(
    r"\b(?:without|remov\w+)(?: [\w-]+){0,3} @(\w+)|"
    r"@(\w+)[^,@]{0,80}(?:\b(?:disappear|vanish|gone\b|remov|absen)|(?:not|n't) (?:been )?there|"
    r"(?:turned|been|were) green)"
)
_DISTANCE = re.compile(r"\b(\d{1,3}(?:\.\d+)?) ?(?:m|metres?|meters?)\b(?!/)")
_MOTION = re.compile(
    r"\b(?:(?P<still>parked|stationary|stopped|standing|waiting|not moving)|"
    r"moving|walking|driving|travell?ing|riding|crossing|approaching)\b"
)


@dataclass(frozen=True)
class EffectClaim:
    """A statement that a marked thing matters to the ego, or does not."""

    matters: bool
    mood: Mood
    is_outright: bool
    """Whether it speaks of the ego's motion, and not only of what is in whose way."""


@dataclass
class Description:
    """What a response first says of a thing's kind, place, distance and motion.

    None where it says nothing.
    """

    kind: str | None = None
    places: frozenset[str] = frozenset()
    distance_m: float | None = None
    is_moving: bool | None = None


@dataclass
class MarkReading:
    """All that a response says of a question's marks."""

    claims: defaultdict[str, list[EffectClaim]] = field(default_factory=lambda: defaultdict(list))
    """By the tag of each mark."""
    description: Description = field(default_factory=Description)
    """Of what the red box marks."""


def read_claims(response: str, marks: Sequence[Mark]) -> MarkReading:
    """Read what a response says of each mark.

    A response that never points at a mark is taken to be about the first thing that it names.
    """
    text = _with_tags(response, _names(marks))
    reader = _Reader([mark.tag.lower() for mark in marks], has_pointed=f"@{RED}" in text)
    for sentence in re.split(r"[.!](?:\s|$)|\n", text):
        reader.read_sentence(sentence)
    return reader.reading


def asked_mood(question: str, marks: Sequence[Mark]) -> Mood | None:
    """The mood in which a Yes says that the subject matters. None for a question about something else."""
    return _mood(question, _names(marks))


def _names(marks: Sequence[Mark]) -> _Names:
    return tuple((mark.tag, mark.in_words) for mark in marks)


@lru_cache(_MOST_REMEMBERED)
def _mood(question: str, names: _Names) -> Mood | None:
    text = _with_tags(question, names)
    if not _CUE.search(text.rpartition(", would")[2]):
        return None
    return "supposed" if _MODAL.search(text) and not _REMOVED.search(text) else "actual"


def _with_tags(text: str, names: _Names) -> str:
    """The text in lower case, with `@red`, `@a` and so on before each way of pointing at a mark."""
    is_lettered = all(tag != RED for tag, _ in names)
    text = text.replace("@", " ")
    text = plain(_LETTER.sub(_tagged_letter, text) if is_lettered else text)
    for tag, in_words in sorted(names, key=lambda name: -len(name[1])):
        text = _described(in_words).sub(rf"@{tag.lower()} \g<0>", text)
    for words, tagged in _LETTERED_POINTERS if is_lettered else _POINTERS:
        text = re.sub(words, tagged, text)
    return text


def _tagged_letter(letter: re.Match[str]) -> str:
    is_the_article = letter[0] == "A" and _AFTER_THE_ARTICLE.match(letter.string, letter.end())
    return letter[0] if is_the_article else f"@{letter[1]}"


@lru_cache(_MOST_REMEMBERED)
def _described(in_words: str) -> re.Pattern[str]:
    """A pattern for the mark in words, from either point of view. Its sideways offset may be left out."""
    lengthwise, _, sideways = in_words.lower().removeprefix("the ").partition(" and ")
    words = re.escape(lengthwise) + (f"(?: and {re.escape(sideways)})?" if sideways else "")
    words = words.replace(r"\ ", " ").replace("behind you", "behind(?: you| me)?+")
    words = re.sub(
        r"(\d+) m\b", r"(?:about |at )?\1 ?(?:m|metres|meters)", words.replace("your", "(?:your|my|the)")
    )
    return re.compile(rf"\b(?<!@[a-h] )(?<!@red )(?<!@blue ){words}\b(?! and \d)")


class _Reader:
    def __init__(self, tags: Sequence[str], *, has_pointed: bool) -> None:
        self.reading, self._tags = MarkReading(), tags
        self._is_unnamed = RED in tags and not has_pointed
        self._topic = RED if RED in tags else _OTHER
        """Whom a pronoun, or a clause that names nobody, is about."""

    def read_sentence(self, sentence: str) -> None:
        removed: str | None = None
        for words in _CLAUSE_END.split(sentence):
            clause = self._resolved(words[:_LONGEST_CLAUSE])
            if gone := _REMOVED.search(clause):
                removed = gone[1] or gone[2]
            for tags, claim in self._claims(clause, removed):
                for tag in self._tags if _ALL in tags else tags:
                    self.reading.claims[tag].append(claim)

    def _resolved(self, clause: str) -> str:
        """With a tag before every noun and in place of every pronoun. It also takes down the description."""
        parts: list[str] = []
        position, first, last = 0, None, self._topic
        for found in _MENTION.finditer(clause):
            before, after = clause[: found.start()], clause[found.end() :]
            if found["tag"] or found["pronoun"]:
                last = found["tag"] or first or self._topic
                tagged = f"@{last}"
            elif first and _SAYS_WHAT_IT_IS.search(before[-60:]):
                tagged = found[0]
            else:
                last = self._whom(found.lastgroup, before[-60:], after)
                tagged = f"@{last} {found[0]}"
            if last == RED and not (found["tag"] or found["pronoun"]):
                self.reading.description.kind = self.reading.description.kind or found.lastgroup
            first = first or last
            parts += [clause[position : found.start()], tagged]
            position = found.end()
        self._topic = first or self._topic
        resolved = "".join([*parts, clause[position:]])
        if first == RED:
            self._describe(resolved)
        return resolved

    def _whom(self, kind: str | None, before: str, after: str) -> str:
        """Whether a noun is the red subject again: the same noun, with no other place or distance."""
        said = self.reading.description
        if self._is_unnamed:
            self._is_unnamed = False
            return RED
        own_words = " ".join(_MENTION.split(after, maxsplit=1)[0].split()[:4]).partition(" is")[0]
        is_elsewhere = places_in(own_words) not in (frozenset(), said.places) or _DISTANCE.search(own_words)
        is_alike = kind == said.kind or (kind == "vehicle" and said.kind in ("car", "truck", "bus"))
        return RED if is_alike and not is_elsewhere and not _SOMEONE_ELSE.search(before) else _OTHER

    def _describe(self, clause: str) -> None:
        said = self.reading.description
        words = re.split(rf"@(?!{RED})|\b(?:i|we|would|if)\b", clause.partition(f"@{RED}")[2])[0]
        if re.search(r"\bif\b", clause.partition(f"@{RED}")[0]):
            return
        said.places = said.places or places_in(f"at {words}".replace("left my path", ""))
        if said.distance_m is None and (distance := _DISTANCE.search(words)):
            said.distance_m = float(distance[1])
        if said.is_moving is None and (motion := _MOTION.search(words)):
            said.is_moving = not motion["still"]

    def _claims(self, clause: str, removed: str | None) -> Iterator[tuple[list[str], EffectClaim]]:
        if ruled_out := re.match(r"(?:not|rather than)(?: [\w-]+){0,3} @(\w+)", clause.strip()):
            yield [ruled_out[1]], EffectClaim(False, "actual", is_outright=True)
            return
        modal = _MODAL.search(clause)
        for cue in _CUE.finditer(clause):
            before, is_supposed = clause[: cue.start()], modal is not None and modal.start() < cue.end()
            if not is_supposed and re.search(r"\b(?:if|unless|had)\b", before):
                continue
            is_denied = bool(_DENIES.search(_NEW_PREDICATE.split(before)[-1] + cue[0]))
            matters = (cue.lastgroup in ("unaffected", "out_of_the_way")) == is_denied
            is_outright = cue.lastgroup not in ("in_the_way", "out_of_the_way")
            if removed and (is_supposed or cue.lastgroup == "freed"):
                # To be held back even without it is to say that it does not matter.
                yield [removed], EffectClaim(not matters if cue["held"] else matters, "actual", is_outright)
            elif cue.lastgroup != "freed" or re.search(r"\b(?:i|we|me|you)\b", before):
                whom = self._responsible(before, clause[cue.end() :])
                yield whom, EffectClaim(matters, "supposed" if is_supposed else "actual", is_outright)
            if is_supposed:
                return

    def _responsible(self, before: str, after: str) -> list[str]:
        """Whoever follows "held back by" and the like, else those that the clause begins with."""
        tags = re.finditer(r"@(\w+)", before)
        named = [m for m in tags if not _AFTER_A_PREPOSITION.search(before[: m.start()])]
        if not named and (by_whom := _BY_WHOM.match(after)):
            return [by_whom[1] or by_whom[2]]
        return list(dict.fromkeys(m[1] for m in named)) or [self._topic]
