"""Faults in a question's words."""

import re
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher

from drivebench_pipeline.construction.model_author.drafts import Draft

_LONGEST_TEXT = 1500
_NUMBER_WORD = (
    r"one|two|three|four|five|six|seven|eight|nine|ten|twelve|fifteen|(?:twen|thir|for|fif|six)ty|half a"
)
_UNIT = r"(?:kilo)?met(?:er|re)s?|feet|foot|yards?|miles?|mph|kph|secs?|seconds?|degrees?"
_MEASUREMENT = re.compile(
    rf"\d+(?:[.,]\d+)?[ -]?(?:(?:{_UNIT}|k?m|s|ft)\b|°)|\b(?:{_NUMBER_WORD})[ -](?:{_UNIT})\b", re.IGNORECASE
)
_ID = re.compile(r"\b(?:[a-z]+_\d+|n\d+)\b", re.IGNORECASE)
_JARGON = re.compile(
    r"\b(?:ego|causal(?:ly)?|confound\w*|collider|mediator|dormant|distractors?|counterfactual\w*|(?:sub)?graph|"
    r"nodes?|bounding box(?:es)?|bird.s.eye|annotat\w+)\b|\bT ?= ?[-−]?\d",
    re.IGNORECASE,
)
_YES_NO_CLAUSE = re.compile(
    r"(?:^|[,;:—–]|\s-)\s*(?:(?:and|but|so|then) )?"
    r"(?:is|are|was|were|do|does|did|would|will|could|can|should|must|has|have|might|may)(?:n['’]t)?\b",
    re.IGNORECASE,
)
_OPEN_CLAUSE = re.compile(r"(?:what|which|why|how|who|where)\b", re.IGNORECASE)
_IN_THE_PAST = re.compile(r"\b(?:ago|earlier)\b", re.IGNORECASE)


def wording_faults(draft: Draft, ids: Collection[str]) -> Iterator[str]:
    """`ids` are the graph's. Whoever answers sees plain camera pictures and has never heard of them."""
    description = draft.change.description if draft.change else ""
    options = [option.text for option in draft.options]
    shown = " \n".join([draft.preamble, draft.spatial_context or "", draft.question, description, *options])
    if max(len(shown), len(draft.reasoning)) > _LONGEST_TEXT:
        yield f"its words, and its reasoning, may each have {_LONGEST_TEXT} characters at most"
        return
    everything = f"{shown} {draft.reasoning}"
    odd_ids = [name for name in sorted(ids) if re.search(r"[\d_]", name) and name in everything]
    if named := [*_ID.findall(everything), *odd_ids]:
        yield f"it uses the id {named[0]} instead of describing the thing"
    for pattern, what in ((_MEASUREMENT, "measurement"), (_JARGON, "technical term")):
        if found := pattern.search(shown):
            yield f"it uses the {what} {found[0]!r}"
    if not draft.reasoning:
        yield "it has no reasoning"
    if draft.question.count("?") != 1:
        yield "it must ask exactly one thing, with one question mark"
    elif not draft.options:
        yield from _yes_no_faults(draft.question)
    if draft.change:
        yield from _time_faults(draft.question, description, earlier=draft.change.when == "earlier")


def _yes_no_faults(question: str) -> Iterator[str]:
    asked = re.split(r"(?<=[.!])\s+", question.partition("?")[0])[-1]
    if re.search(r"\bor\b", asked, re.IGNORECASE):
        yield "a Yes/No question may not offer alternatives with 'or'"
    elif _OPEN_CLAUSE.match(asked) or not _YES_NO_CLAUSE.search(asked):
        yield "it cannot be answered with Yes or No"


def _time_faults(question: str, description: str, *, earlier: bool) -> Iterator[str]:
    if not description:
        yield "its change has no description"
    elif earlier and not _IN_THE_PAST.search(question):
        yield "its change is earlier, so it must say 'a moment ago'"
    elif not earlier and _IN_THE_PAST.search(f"{question} {description}"):
        yield "its change is now, so neither it nor the description may say 'ago' or 'earlier'"


def read_alike(first: str, second: str) -> bool:
    """Whether two questions differ in no more than a phrase or two."""
    return SequenceMatcher(None, first.lower().split(), second.lower().split(), autojunk=False).ratio() >= 0.5
