"""A review as its file holds it, and the tables that say where each sample stands."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.graphs import (
    Distractor,
    EgoEdge,
    EgoState,
    Graph,
    Node,
    NodeEdge,
    SceneContext,
)
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.rows import Row, SampleRow

Verdict = Literal["accept", "needs_review", "reject"]
Status = Literal[
    "unreviewed", "awaits_second", "accepted", "needs_review", "disputed", "outdated", "damaged", "rejected"
]
HELD: tuple[Status, ...] = ("needs_review", "disputed", "outdated", "damaged")
"""Out of use until someone acts, whoever wrote the graph."""
FORMAT_VERSION = 1
MAX_NOTE_CHARACTERS = 10_000
_LETTER = re.compile(r"^[A-H]\) ")


def _as_written(value: object) -> object:
    """YAML reads a bare Yes or No as a truth value, and an empty value as null."""
    return ("Yes" if value else "No") if isinstance(value, bool) else "" if value is None else value


Text = Annotated[str, BeforeValidator(_as_written)]


class GraphEdit(Row):
    """Each part that is given replaces that part of the graph."""

    scene_context: SceneContext | None = None
    ego_state: EgoState | None = None
    nodes: list[Node] | None = None
    ego_edges: list[EgoEdge] | None = None
    inter_node_edges: list[NodeEdge] | None = None
    distractors: list[Distractor] | None = None
    uncertain: list[str] | None = None

    @classmethod
    def between(cls, before: Graph, after: Graph) -> "GraphEdit | None":
        parts = {name: getattr(after, name) for name in cls.model_fields}
        changed = {name: part for name, part in parts.items() if part != getattr(before, name)}
        return cls(**changed) if changed else None

    def laid_over(self, graph: Graph) -> Graph:
        return graph.model_copy(update={name: part for name, part in self if part is not None})


def described(graph: Graph) -> dict[str, Any]:
    """What a graph says of its scene, without who wrote or checked it."""
    return graph.model_dump(include=set(GraphEdit.model_fields), exclude_defaults=True)


def graph_fingerprint(graph: Graph) -> str:
    """Names what a reviewer saw. The letter keeps YAML from reading it as a number."""
    return "g" + fingerprint(described(graph))[:12]


class QuestionVerdict(Row):
    """It quotes the question, so it never passes to another that takes the same id."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    question: str
    answer: Text = Field(description="`Yes`, `No` or the right option's text.")
    options: list[str] | None = None
    verdict: Literal["accept", "reject"]

    @classmethod
    def on(cls, question: Question, verdict: Literal["accept", "reject"]) -> "QuestionVerdict":
        """A marked question is quoted in words, as many on one sample share their marked wording."""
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
        """The order of options does not matter."""
        quoted = self.on(question, self.verdict)
        return (
            _plain(self.question) == _plain(quoted.question)
            and _plain(self.answer) in (quoted.answer, question.correct_answer)
            and (self.options is None or sorted(map(_plain, self.options)) == sorted(quoted.options or []))
        )


def _plain(text: str) -> str:
    return _LETTER.sub("", " ".join(text.split()))


class Review(Row):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    format: int = Field(default=1, ge=1, le=FORMAT_VERSION)
    graph: str | None = None
    """The fingerprint of the cleaned graph that was reviewed. A verdict needs it."""
    verdict: Verdict | None = None
    """None in a review of questions alone."""
    note: Text = Field(default="", max_length=MAX_NOTE_CHARACTERS)
    by: str | None = None
    settles: str | None = None
    """With `by`, in a settlement: who decided, and the fingerprint of the reviews that they had read."""
    saved_at: datetime | None = None
    questions: list[QuestionVerdict] = []
    edit: GraphEdit | None = None


class ReviewRow(SampleRow):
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
    author: str = Field(description="The graph's author.")
    disagreement: float = Field(
        description="The weights of its findings, and 10 while it is held. Worst is highest."
    )
    reasons: list[str] = Field(description="The findings that weigh, heaviest first.")
    status: Status = Field(description="Where its reviews leave it.")
    in_use: bool = Field(description="Whether it is cleared for `verified_graphs`.")
    verified_by: str | None = Field(description="Who accepted it, once that is final.")
    assigned_to: list[str] = Field(description="The named reviewers who should review it.")
    reviewed_by: list[str] = Field(description="Those who have given a verdict on the present graph.")
    graph_fingerprint: str = Field(description="What a review's `graph` must say.")
    reviews_fingerprint: str | None = Field(description="What a settlement's `settles` must say.")
