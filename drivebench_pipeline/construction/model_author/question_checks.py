"""A question as a model writes it, and the checks that it fits its graph."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from drivebench_pipeline.construction.balancing.rules import has_a_conspicuous_one
from drivebench_pipeline.construction.categories import BY_NAME, QuestionCategory
from drivebench_pipeline.construction.graphs.validity import AGENT, SIGNAL_EFFECTS
from drivebench_pipeline.construction.model_author.graph_queries import GraphQueries
from drivebench_pipeline.construction.model_author.structured import CheckedReply, Shape, one_of, parse
from drivebench_pipeline.domain.questions import OPTION_TAGS, AnswerFormat, Frame, QaType
from drivebench_pipeline.domain.tables import Json

CORRECT = OPTION_TAGS[0]
ChangeAction = Literal[
    "remove", "keep_only", "let_by", "freeze", "keep_speed", "brake", "speed_up", "enter_path", "turn_red",
    "turn_green", "veer", "other",
]  # fmt: skip
MOTIONS = ("freeze", "keep_speed", "brake", "speed_up", "enter_path")
"""What only a road user can do."""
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
_MOST_QUESTIONS, _QUOTED_CHARACTERS = 200, 60
_OPTIONS = (3, 4)
_ASK_WHICH_MATTERS = ("CaI", "DQ-Contrast", "DQ-Empty", "DR-Empty")
_ASK_FOR_AN_EFFECT = ("DQ", "CI", "CDE", "NIE", "NDE", "CR", "SC", "NC", "AB", "NI", "WC", "TWC")
"""These ask for an effect when they are Yes/No questions."""
_NEED_GEOMETRY = ("AB", "WC", "TWC")
_INTRUSIONS = (*MOTIONS, "turn_red", "other")
_ACTIONS = {
    "SC": ("keep_only",),
    "NIE": ("let_by",),
    "NI": ("remove",),
    "NC": ("remove", "turn_green"),
    **dict.fromkeys(["WC", "TWC"], _INTRUSIONS),
}
_TIMES = {"AB": "now", "WC": "now", "TWC": "earlier"}


class _Option(Shape):
    """One option of a multiple-choice question."""

    text: str
    element: str | None = None
    tag: str = one_of(OPTION_TAGS)


class Change(Shape):
    """What a question supposes to be different."""

    action: ChangeAction
    targets: list[str]
    held_fixed: list[str] = []
    when: Literal["now", "earlier"]
    description: str
    alters_ego: bool

    @property
    def frame(self) -> Frame:
        return "T=0" if self.when == "now" else "T=-1.5"


class DraftQuestion(Shape):
    """A question as a model writes it, with what it must declare so that code can check it."""

    category: str = one_of(BY_NAME)
    subgraph_id: str | None = None
    elements: list[str]
    pair: str | None = None
    preamble: str = ""
    spatial_context: str | None = None
    question: str
    change: Change | None = None
    reasoning: str
    options: list[_Option] = []
    yes_means: Literal["effect", "no_effect", "other"] = "other"
    answer: Literal["Yes", "No", "see options"]

    @property
    def kind(self) -> QuestionCategory:
        return BY_NAME[self.category]

    @property
    def answer_format(self) -> AnswerFormat:
        return "mcq" if self.options else "binary"

    @property
    def claims_effect(self) -> bool | None:
        """Whether the key says that the change, or else the subject, makes a difference to the ego."""
        if not self.options and self.yes_means != "other":
            return (self.answer == "Yes") == (self.yes_means == "effect")
        return self.change.alters_ego if self.change else None


class QuestionsReply(Shape):
    """A set of questions as a model writes it."""

    questions: list[DraftQuestion]


@dataclass(frozen=True)
class QuestionsReader:
    """Keeps the sound questions of a set, whatever is wrong with the others."""

    queries: GraphQueries
    qa_type: QaType

    def __call__(self, data: Json) -> CheckedReply[list[DraftQuestion]]:
        items = data.get("questions")
        if not isinstance(items, list) or len(items) > _MOST_QUESTIONS:
            return CheckedReply(None, [f"`questions` must be a list of at most {_MOST_QUESTIONS}"])
        drafts, faults = [], []
        for number, item in enumerate(items, start=1):
            draft, found = parse(DraftQuestion, item)
            if draft and not (found := list(self._faults(draft))):
                drafts.append(draft)
            quoted = f" ({draft.question[:_QUOTED_CHARACTERS]!r})" if draft else ""
            faults += [f"question {number}{quoted}: {', and '.join(found)}"] if found else []
        return CheckedReply(drafts if drafts or not faults else None, faults)

    def _faults(self, draft: DraftQuestion) -> Iterator[str]:
        queries, change = self.queries, draft.change
        allowed = [category.name for category in queries.categories() if category.qa_type == self.qa_type]
        named = [*draft.elements, *filter(None, (option.element for option in draft.options))]
        named += [*change.targets, *change.held_fixed] if change else []
        if draft.category not in allowed:
            yield f"its category must be one of {', '.join(allowed)}"
        elif unknown := [name for name in named if name not in queries.status]:
            yield f"{unknown[0]} is not in the graph"
        elif not draft.elements:
            yield "it lists no elements"
        else:
            yield from _category_faults(draft, queries)
            yield from _option_faults(draft, queries) if draft.options else _yes_no_faults(draft)
            yield from _change_faults(draft, change, queries) if change else ()
            yield from _key_faults(draft, queries)
            yield from wording_faults(draft, queries.status)


def wording_faults(draft: DraftQuestion, ids: Collection[str]) -> Iterator[str]:
    """The faults in a question's words. `ids` are the graph's, which whoever answers has never seen."""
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
        yield from _yes_no_wording_faults(draft.question)
    if draft.change:
        yield from _time_faults(draft.question, description, earlier=draft.change.when == "earlier")


def read_alike(first: str, second: str) -> bool:
    """Whether two questions differ in no more than a phrase or two."""
    return SequenceMatcher(None, first.lower().split(), second.lower().split(), autojunk=False).ratio() >= 0.5


def fits_its_category(draft: DraftQuestion, queries: GraphQueries) -> bool:
    """Whether a question's subject has the status that its category asks about.

    It is false for a twin: the same words about something of another status, valid only beside its partner.
    """
    subject = draft.elements[0]
    if draft.kind.qa_type == "ladder":
        subgraph = queries.subgraphs.get(draft.subgraph_id or "")
        return subgraph is not None and subject in subgraph.members
    subjects = draft.elements if draft.options else [subject]
    return any(queries.status[name] == draft.kind.qa_type for name in subjects)


def _yes_no_wording_faults(question: str) -> Iterator[str]:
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


def _category_faults(draft: DraftQuestion, queries: GraphQueries) -> Iterator[str]:
    kind = draft.kind
    subgraphs = [subgraph.subgraph_id for subgraph in queries.subgraphs_for(kind)]
    if draft.answer_format not in kind.formats:
        yield f"{kind.name} {'has no' if draft.options else 'needs'} options"
    if kind.qa_type == "ladder" and draft.subgraph_id not in subgraphs:
        yield f"{kind.name} needs the subgraph {' or '.join(subgraphs)}"
    elif not fits_its_category(draft, queries) and (draft.options or not draft.pair):
        wanted = f"in {draft.subgraph_id}" if kind.qa_type == "ladder" else kind.qa_type
        yield f"its subject {draft.elements[0]} is {queries.status[draft.elements[0]]}, not {wanted}"
    if kind.rung < 2 and draft.change:
        yield f"{kind.name} supposes no change"
    if kind.rung >= 2 and not draft.options and not draft.change:
        yield f"{kind.name} must state its change"


def _yes_no_faults(draft: DraftQuestion) -> Iterator[str]:
    if draft.answer not in ("Yes", "No"):
        yield "without options, its answer is Yes or No"
    if draft.kind.code in _ASK_FOR_AN_EFFECT and draft.yes_means == "other":
        yield "it must ask whether there is an effect, so yes_means is effect or no_effect"
    if draft.kind.code in _NEED_GEOMETRY and not draft.spatial_context:
        yield "it needs a spatial_context"


def _option_faults(draft: DraftQuestion, queries: GraphQueries) -> Iterator[str]:
    texts, tags = [option.text.casefold() for option in draft.options], [o.tag for o in draft.options]
    if len(texts) not in _OPTIONS or len(set(filter(None, texts))) < len(texts):
        yield "it needs three or four different options"
    elif has_a_conspicuous_one(texts):  # Balancing would drop it.
        yield "one option is much longer than the others"
    if tags.count(CORRECT) != 1 or not set(tags) <= set(OPTION_TAGS) or draft.answer != "see options":
        yield "it needs exactly one option tagged correct, and the answer 'see options'"
    elif draft.category in _ASK_WHICH_MATTERS:
        causes: set[str | None] = {*queries.active} or {None}
        for option in draft.options:
            if option.tag == CORRECT and option.element not in causes:
                yield f"its correct option blames {option.element or 'nothing'}, and the graph does not"
            elif "visual" in option.tag and option.element and queries.matters(option.element) is not False:
                yield f"a wrong option names {option.element}, which does bear on the ego"


def _change_faults(draft: DraftQuestion, change: Change, queries: GraphQueries) -> Iterator[str]:
    code, graph = draft.kind.code, queries.graph
    things = {node.id: (node.type, node.category) for node in graph.nodes}
    things |= {thing.id: (thing.type, thing.category) for thing in graph.distractors}
    if (draft.category == "AB-Ego") != (change.action == "veer"):
        if draft.category != "AB-Ego" or change.action != "other" or change.targets:
            yield "only in AB-Ego does the ego itself change: by veer, or by other with no targets"
    elif not change.targets:
        yield "its change has no targets"
    elif draft.category != "AB-Context" and draft.elements[0] not in change.targets:
        yield "its subject, the first of its elements, must be a target of its change"
    if set(change.targets) & set(change.held_fixed):
        yield "a target cannot be held fixed"
    if code in ("CDE", "NDE") and not change.held_fixed:
        yield f"{code} holds the other element fixed"
    if change.action not in _ACTIONS.get(code, (change.action,)):
        yield f"the action of {code} is {' or '.join(_ACTIONS[code])}"
    if change.when != _TIMES.get(code, change.when):
        yield f"the change of {code} is {_TIMES[code]}"
    for target in change.targets:
        kind, category = things[target]
        bars = SIGNAL_EFFECTS.get(category) == "INHIBITS_PROCEED"
        can = dict.fromkeys(MOTIONS, kind == AGENT)
        can |= {"turn_green": bars, "turn_red": category.startswith("signal.") and not bars}
        if not can.get(change.action, True):
            yield f"{target} ({category}) cannot {change.action}"


def _key_faults(draft: DraftQuestion, queries: GraphQueries) -> Iterator[str]:
    change, claimed = draft.change, draft.claims_effect
    if change is None:
        implied = queries.matters(draft.elements[0])
    elif change.action in ("remove", "turn_green"):
        implied = queries.removal_matters(change.targets, change.held_fixed, earlier=change.when == "earlier")
    else:
        implied = queries.suffices(change.targets) if change.action == "keep_only" else None
    if claimed is not None and implied is not None and claimed != implied:
        yield f"its key claims {'an' if claimed else 'no'} effect on the ego, and the graph says otherwise"
    elif change and claimed != change.alters_ego:
        yield "its answer, yes_means and alters_ego contradict each other"
