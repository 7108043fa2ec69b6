"""Reviews, and the tables between the pruned graphs and the graphs in use."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field

from drivebench_pipeline.construction.graphs.validity import DISTRACTOR, EGO_WORDS
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.graphs import (
    Distractor,
    EgoEdge,
    EgoState,
    FlatEgoEdge,
    Graph,
    Node,
    NodeEdge,
    SceneContext,
)
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Json, Row, SampleRow, Table

Stance = Literal["agree", "disagree", "uncertain"]
Assessment = tuple[Stance, float, str]
"""A finding's stance, weight and reason."""
Verdict = Literal["accept", "needs_review", "reject"]
Status = Literal[
    "unreviewed", "awaits_second", "accepted", "needs_review", "disputed", "outdated", "damaged", "rejected"
]
HELD: tuple[Status, ...] = ("needs_review", "disputed", "outdated", "damaged")
"""With these, a graph is out of use until someone acts, whoever wrote the graph."""
FORMAT_VERSION = 1
MAX_NOTE_CHARACTERS = 10_000
_LETTER = re.compile(r"^[A-H]\) ")
_CHANGE_KEY = (*SAMPLE_KEY, "changed_by", "element")


class GraphChange(SampleRow):
    """One claim or text that changed between two versions of a graph."""

    changed_by: str = Field(description="The clean-up rule; for alignment, `rules` or the model.")
    element: str = Field(description="The node, edge or text that changed.")
    before: str | None = Field(description="Null if it was added.")
    after: str | None = Field(description="Null if it was removed.")

    @classmethod
    def of(cls, graph: Graph, by: str, element: str, before: str | None, after: str | None) -> Self:
        """A change to this graph."""
        key = graph.model_dump(include=set(SAMPLE_KEY))
        return cls(**key, changed_by=by, element=element, before=before, after=after)


class GraphFinding(SampleRow):
    """What a checker says of one claim in a graph."""

    checker: Literal["simulator", "auditor"] = Field(
        description="What checked it. The simulator tests a driver model."
    )
    element: str = Field(
        description="A node's id, an edge such as `car_1 → ego (INHIBITS_PROCEED)`, or `graph`."
    )
    claim: str | None = Field(description="What the graph says of it; null if the graph lacks it.")
    stance: Stance = Field(description="What the checker makes of that claim.")
    weight: float = Field(description="What it adds to the sample's `disagreement`.")
    reason: str = Field(description="Why, in words.")
    request_keys: list[str] = Field(default=[], description="The journalled requests behind it.")


class GraphEdit(Row):
    """A reviewer's edit. Each part that is given replaces that part of the graph."""

    scene_context: SceneContext | None = None
    ego_state: EgoState | None = None
    nodes: list[Node] | None = None
    ego_edges: list[EgoEdge] | None = None
    inter_node_edges: list[NodeEdge] | None = None
    distractors: list[Distractor] | None = None
    uncertain: list[str] | None = None

    @classmethod
    def between(cls, before: Graph, after: Graph) -> "GraphEdit | None":
        """The edit that turns one graph into the other; None if they say the same."""
        parts = {name: getattr(after, name) for name in cls.model_fields}
        changed = {name: part for name, part in parts.items() if part != getattr(before, name)}
        return cls(**changed) if changed else None

    def laid_over(self, graph: Graph) -> Graph:
        """The graph with this edit's parts, and nothing else adjusted."""
        return graph.model_copy(update={name: part for name, part in self if part is not None})


def _as_written(value: object) -> object:
    """YAML reads a bare Yes or No as a truth value, and an empty value as null."""
    return ("Yes" if value else "No") if isinstance(value, bool) else "" if value is None else value


_Text = Annotated[str, BeforeValidator(_as_written)]


class QuestionVerdict(Row):
    """A verdict on one question. It quotes the question, so it never passes to another with that id."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    question: str
    answer: _Text = Field(description="`Yes`, `No` or the right option's text.")
    options: list[str] | None = None
    verdict: Literal["accept", "reject"]

    @classmethod
    def on(cls, question: Question, verdict: Literal["accept", "reject"]) -> "QuestionVerdict":
        """A verdict on this question. A marked one is quoted in words, as many share their marked wording."""
        question = question.in_words()
        options = [_plain(option) for option in question.options or []]
        answer = dict(zip(question.choices, options, strict=False)).get(question.correct_answer)
        return cls(
            question=question.question,
            answer=answer or question.correct_answer,
            options=options or None,
            verdict=verdict,
        )

    def is_about(self, question: Question) -> bool:
        """Whether it quotes this question, in any order of the options."""
        quoted = self.on(question, self.verdict)
        return (
            _plain(self.question) == _plain(quoted.question)
            and _plain(self.answer) in (quoted.answer, question.correct_answer)
            and (self.options is None or sorted(map(_plain, self.options)) == sorted(quoted.options or []))
        )


class Review(Row):
    """A review as its file holds it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    format: int = Field(default=1, ge=1, le=FORMAT_VERSION)
    graph: str | None = None
    """The fingerprint of the cleaned graph that was reviewed. A verdict needs it."""
    verdict: Verdict | None = None
    """None in a review of questions alone."""
    note: _Text = Field(default="", max_length=MAX_NOTE_CHARACTERS)
    by: str | None = None
    settles: str | None = None
    """With `by`, in a settlement: who decided, and the fingerprint of the reviews that they had read."""
    saved_at: datetime | None = None
    questions: list[QuestionVerdict] = []
    edit: GraphEdit | None = None


def graph_fingerprint(graph: Graph) -> str:
    """A short hash of the graph that a reviewer saw. Its letter keeps YAML from reading a number."""
    return "g" + fingerprint(described(graph))[:12]


class ReviewRow(SampleRow):
    """One review file, and whether it still applies."""

    path: str = Field(description="The file, from the project's folder.")
    reviewer: str = Field(description="Whose review it is.")
    is_settlement: bool = Field(description="Whether it decides between the sample's other reviews.")
    state: Literal["current", "outdated", "damaged"] = Field(description="Only current verdicts count.")
    verdict: Verdict | None = Field(default=None, description="Null if damaged, or about questions alone.")
    note: str = Field(default="", description="The reviewer's note.")
    graph_fingerprint: str | None = Field(default=None, description="The cleaned graph that was reviewed.")
    saved_at: str | None = Field(default=None, description="ISO 8601, if the file says.")
    edited: bool = Field(default=False, description="Whether it holds an edited graph.")
    changes: list[str] = Field(default=[], description="The claims and texts that a current edit changes.")
    questions: list[QuestionVerdict] = Field(default=[], description="Its verdicts on single questions.")


class QueueEntry(SampleRow):
    """Where one graph stands in review."""

    author: str = Field(description="The graph's author.")
    disagreement: float = Field(
        description="The weights of its findings, and 10 while it is held. Worst is highest."
    )
    reasons: list[str] = Field(description="The findings that add to `disagreement`, the largest first.")
    status: Status = Field(description="Where its reviews leave it.")
    in_use: bool = Field(description="Whether it is cleared for `verified_graphs`.")
    verified_by: str | None = Field(description="Who accepted it, once that is final.")
    assigned_to: list[str] = Field(description="The named reviewers who should review it.")
    reviewed_by: list[str] = Field(description="Those who have given a verdict on the present graph.")
    graph_fingerprint: str = Field(description="What a review's `graph` must say.")
    reviews_fingerprint: str | None = Field(description="What a settlement's `settles` must say.")


CLEANED_GRAPHS = Table(
    "cleaned_graphs",
    Graph,
    "The pruned graphs after the clean-up rules. These are what checks and reviewers see.",
    key=SAMPLE_KEY,
)
CLEANUP_CHANGES = Table("cleanup_changes", GraphChange, "What each clean-up rule changed.", key=_CHANGE_KEY)
GRAPH_CHECKS = Table(
    "graph_checks",
    GraphFinding,
    "What the simulator and the auditor say of each claim in a cleaned graph.",
    key=(*SAMPLE_KEY, "checker", "element"),
)
REVIEW_QUEUE = Table(
    "review_queue",
    QueueEntry,
    "Each graph's review status. Order it by `disagreement`, descending, to see the worst first.",
    key=SAMPLE_KEY,
)
REVIEWS = Table("reviews", ReviewRow, "One row per file under `reviews/`.", key=(*SAMPLE_KEY, "path"))
REVIEWED_GRAPHS = Table(
    "reviewed_graphs",
    Graph,
    "Every graph that is not rejected, as clean-up and reviews left it.",
    key=SAMPLE_KEY,
)
VERIFIED_GRAPHS = Table(
    "verified_graphs",
    Graph,
    "The graphs in use. Only those with a `verified_by` were verified.",
    key=SAMPLE_KEY,
)
ALIGNMENT_CHANGES = Table(
    "alignment_changes",
    GraphChange,
    "The texts that were reworded because clean-up or an edit changed what they describe.",
    key=_CHANGE_KEY,
)
EGO_EDGES = Table(
    "ego_edges",
    FlatEgoEdge,
    "The ego edges of the graphs in use, one per row.",
    key=(*SAMPLE_KEY, "node_id", "effect_type"),
)


def edge_name(edge: EgoEdge | NodeEdge) -> str:
    """Name an edge, such as `car_1 → ego (INHIBITS_PROCEED)`."""
    kind = edge.effect_type if isinstance(edge, EgoEdge) else edge.relation
    return f"{edge.source} → {edge.target} ({kind})"


def edge_claims(graph: Graph) -> dict[str, str]:
    """What a graph asserts about each edge, by its name."""
    return {
        **{edge_name(edge): edge.causal_status for edge in graph.ego_edges},
        **{edge_name(link): "present" for link in graph.inter_node_edges},
    }


def claims(graph: Graph) -> dict[str, str]:
    """What a graph asserts about each element, without its wording."""
    words = {f"ego_state.{name}": getattr(graph.ego_state, name) for name in EGO_WORDS}
    return {
        **dict.fromkeys(graph.uncertain, "uncertain"),
        **{thing.id: DISTRACTOR for thing in graph.distractors},
        **{node.id: f"{node.type} {node.category}" for node in graph.nodes},
        **edge_claims(graph),
        **{name: word for name, word in words.items() if word is not None},
    }


def substance(graph: Graph) -> dict[str, str | None]:
    """All that two reviewers must agree on: a graph's claims, stop lines and redundant causes."""
    return {**claims(graph), **_particulars(graph)}


def findings(
    graph: Graph, checker: str, assessed: Mapping[str, Assessment], keys: Sequence[str] = ()
) -> list[GraphFinding]:
    """Turn a checker's assessments, by element, into rows. `keys` are the requests behind them."""
    common: Json = graph.model_dump(include=set(SAMPLE_KEY)) | {"checker": checker, "request_keys": keys}
    row, claimed = partial[GraphFinding](GraphFinding, **common), claims(graph)
    return [
        row(element=element, claim=claimed.get(element), stance=stance, weight=weight, reason=reason)
        for element, (stance, weight, reason) in assessed.items()
    ]


def changes_between(before: Graph, after: Graph, changed_by: str) -> list[GraphChange]:
    """List what differs: claims, the particulars of what stays, and the weather, which clean-up moves."""
    staying = _particulars(before).keys() & _particulars(after).keys()

    def compared(graph: Graph) -> dict[str, str | None]:
        weather = graph.scene_context.environment_conditions
        particulars = {place: value for place, value in _particulars(graph).items() if place in staying}
        return {**claims(graph), **particulars, "scene_context.environment_conditions": weather}

    old, new = compared(before), compared(after)
    return [
        GraphChange.of(after, changed_by, element, old.get(element), new.get(element))
        for element in old | new
        if old.get(element) != new.get(element)
    ]


def described(graph: Graph) -> dict[str, Any]:
    """What a graph says of its scene, without who wrote or checked it."""
    return graph.model_dump(include=set(GraphEdit.model_fields), exclude_defaults=True)


def _particulars(graph: Graph) -> dict[str, str | None]:
    """The stop lines and redundant causes, which decide keys and paths besides the claims."""
    lines = {
        f"{n.id}.stop_line_m": None if n.stop_line_m is None else f"{n.stop_line_m:g}" for n in graph.nodes
    }
    partners = {f"{edge_name(e)}.redundant_with": sorted(set(e.redundant_with)) for e in graph.ego_edges}
    return lines | {place: ", ".join(names) or None for place, names in partners.items()}


def _plain(text: str) -> str:
    return _LETTER.sub("", " ".join(text.split()))
