"""Whether a model's question fits its graph."""

from collections.abc import Iterator
from dataclasses import dataclass

from drivebench_pipeline.construction.balancing.options import has_a_conspicuous_one
from drivebench_pipeline.construction.model_author.drafts import CORRECT, MOTIONS, Change, Draft
from drivebench_pipeline.construction.model_author.replies import parse
from drivebench_pipeline.construction.model_author.standings import Standings
from drivebench_pipeline.construction.model_author.structured import Reading
from drivebench_pipeline.construction.model_author.wording import wording_faults
from drivebench_pipeline.domain.graph_rules import AGENT, SIGNAL_EFFECTS
from drivebench_pipeline.domain.questions import OPTION_TAGS, QaType
from drivebench_pipeline.domain.rows import Json

_MOST_QUESTIONS, _QUOTED_CHARACTERS = 200, 60
_OPTIONS = (3, 4)
_ASK_WHICH_MATTERS = ("CaI", "DQ-Contrast", "DQ-Empty", "DR-Empty")
_ASK_FOR_AN_EFFECT = ("DQ", "CI", "CDE", "NIE", "NDE", "CR", "SC", "NC", "AB", "NI", "WC", "TWC")
"""As Yes/No questions."""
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


@dataclass(frozen=True)
class QuestionsReader:
    """Keeps the sound questions of a set, whatever is wrong with the others."""

    standings: Standings
    qa_type: QaType

    def __call__(self, data: Json) -> Reading[list[Draft]]:
        items = data.get("questions")
        if not isinstance(items, list) or len(items) > _MOST_QUESTIONS:
            return Reading(None, [f"`questions` must be a list of at most {_MOST_QUESTIONS}"])
        drafts, faults = [], []
        for number, item in enumerate(items, start=1):
            draft, found = parse(Draft, item)
            if draft and not (found := list(self._faults(draft))):
                drafts.append(draft)
            quoted = f" ({draft.question[:_QUOTED_CHARACTERS]!r})" if draft else ""
            faults += [f"question {number}{quoted}: {', and '.join(found)}"] if found else []
        return Reading(drafts if drafts or not faults else None, faults)

    def _faults(self, draft: Draft) -> Iterator[str]:
        standings, change = self.standings, draft.change
        allowed = [category.name for category in standings.categories() if category.qa_type == self.qa_type]
        named = [*draft.elements, *filter(None, (option.element for option in draft.options))]
        named += [*change.targets, *change.held_fixed] if change else []
        if draft.category not in allowed:
            yield f"its category must be one of {', '.join(allowed)}"
        elif unknown := [name for name in named if name not in standings.status]:
            yield f"{unknown[0]} is not in the graph"
        elif not draft.elements:
            yield "it lists no elements"
        else:
            yield from _category_faults(draft, standings)
            yield from _option_faults(draft, standings) if draft.options else _yes_no_faults(draft)
            yield from _change_faults(draft, change, standings) if change else ()
            yield from _key_faults(draft, standings)
            yield from wording_faults(draft, standings.status)


def fits_its_category(draft: Draft, standings: Standings) -> bool:
    """False for a twin: the same words about something of another standing, valid only beside its partner."""
    subject = draft.elements[0]
    if draft.kind.qa_type == "ladder":
        subgraph = standings.subgraphs.get(draft.subgraph_id or "")
        return subgraph is not None and subject in subgraph.members
    subjects = draft.elements if draft.options else [subject]
    return any(standings.status[name] == draft.kind.qa_type for name in subjects)


def _category_faults(draft: Draft, standings: Standings) -> Iterator[str]:
    kind = draft.kind
    subgraphs = [subgraph.subgraph_id for subgraph in standings.subgraphs_for(kind)]
    if draft.answer_format not in kind.formats:
        yield f"{kind.name} {'has no' if draft.options else 'needs'} options"
    if kind.qa_type == "ladder" and draft.subgraph_id not in subgraphs:
        yield f"{kind.name} needs the subgraph {' or '.join(subgraphs)}"
    elif not fits_its_category(draft, standings) and (draft.options or not draft.pair):
        wanted = f"in {draft.subgraph_id}" if kind.qa_type == "ladder" else kind.qa_type
        yield f"its subject {draft.elements[0]} is {standings.status[draft.elements[0]]}, not {wanted}"
    if kind.rung < 2 and draft.change:
        yield f"{kind.name} supposes no change"
    if kind.rung >= 2 and not draft.options and not draft.change:
        yield f"{kind.name} must state its change"


def _yes_no_faults(draft: Draft) -> Iterator[str]:
    if draft.answer not in ("Yes", "No"):
        yield "without options, its answer is Yes or No"
    if draft.kind.code in _ASK_FOR_AN_EFFECT and draft.yes_means == "other":
        yield "it must ask whether there is an effect, so yes_means is effect or no_effect"
    if draft.kind.code in _NEED_GEOMETRY and not draft.spatial_context:
        yield "it needs a spatial_context"


def _option_faults(draft: Draft, standings: Standings) -> Iterator[str]:
    texts, tags = [option.text.casefold() for option in draft.options], [o.tag for o in draft.options]
    if len(texts) not in _OPTIONS or len(set(filter(None, texts))) < len(texts):
        yield "it needs three or four different options"
    elif has_a_conspicuous_one(texts):  # Balancing would drop it.
        yield "one option is much longer than the others"
    if tags.count(CORRECT) != 1 or not set(tags) <= set(OPTION_TAGS) or draft.answer != "see options":
        yield "it needs exactly one option tagged correct, and the answer 'see options'"
    elif draft.category in _ASK_WHICH_MATTERS:
        causes: set[str | None] = {*standings.active} or {None}
        for option in draft.options:
            if option.tag == CORRECT and option.element not in causes:
                yield f"its correct option blames {option.element or 'nothing'}, and the graph does not"
            elif "visual" in option.tag and option.element and standings.matters(option.element) is not False:
                yield f"a wrong option names {option.element}, which does bear on the ego"


def _change_faults(draft: Draft, change: Change, standings: Standings) -> Iterator[str]:
    code, graph = draft.kind.code, standings.graph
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


def _key_faults(draft: Draft, standings: Standings) -> Iterator[str]:
    change, claimed = draft.change, draft.claims_effect
    if change is None:
        implied = standings.matters(draft.elements[0])
    elif change.action in ("remove", "turn_green"):
        implied = standings.removal_matters(
            change.targets, change.held_fixed, earlier=change.when == "earlier"
        )
    else:
        implied = standings.suffices(change.targets) if change.action == "keep_only" else None
    if claimed is not None and implied is not None and claimed != implied:
        yield f"its key claims {'an' if claimed else 'no'} effect on the ego, and the graph says otherwise"
    elif change and claimed != change.alters_ego:
        yield "its answer, yes_means and alters_ego contradict each other"
