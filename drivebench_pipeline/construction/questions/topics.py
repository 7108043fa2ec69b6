"""Which categories a graph supports, in which form, and about whom."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from drivebench_pipeline.construction.questions.experiments import Experiments
from drivebench_pipeline.construction.questions.subjects import Subject
from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.forms import Form
from drivebench_pipeline.domain.graph_rules import DISTRACTOR, DORMANT
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.question_categories import BY_NAME, Category
from drivebench_pipeline.domain.subgraphs import Subgraph, subgraphs_of

_MEDIATION = (("CDE", forms.CONTROLLED), ("NIE", forms.THROUGH), ("NDE", forms.BYPASS))
_CONFOUNDING = (("CoI", forms.RELATION), ("BAS", forms.ADJUSTING))
_BY_KIND = {
    "chain": (("AR", forms.RELATION), ("CA", forms.ROUTE), *_MEDIATION),
    "confounding_observed": (*_CONFOUNDING, *_MEDIATION),
    "confounding_unobserved": (*_CONFOUNDING, _MEDIATION[0]),
    "collider": (("CB", forms.BEYOND), ("NC", forms.HAD_GONE)),
    "direct": (("CaI", forms.WHICH), ("CR", forms.HAD_GONE), ("SC", forms.ALONE)),
}
_BY_STATUS = {
    DORMANT: (
        ("DQ-Binary", forms.INFLUENCE), ("EL-Decouple", forms.ATTRIBUTION), ("AB-Element", forms.ENTERS),
        ("AB-Element", forms.STOPS), ("AB-Ego", forms.VEER),
    ),
    DISTRACTOR: (
        ("CI", forms.ATTRIBUTION), ("NI", forms.GONE), ("WC", forms.ENTERS), ("TWC", forms.HAD_ENTERED),
    ),
}  # fmt: skip
_BESIDE_A_CAUSE = (
    ("DQ-Contrast", forms.WHICH),
    ("EL-Conditional", forms.BEYOND),
    ("AB-Context", forms.EXPOSED),
)
_SHIELDED = (("EL-Shield", forms.RELATION), ("AB-Context", forms.EXPOSED))


@dataclass(frozen=True)
class Topic:
    category: Category
    form: Form
    subject: Subject
    partners: Sequence[Subject]
    """Any one of these can be named beside it."""
    subgraph: Subgraph | None = None
    is_rare: bool = False
    """Whether it is about how two elements are linked, which few samples can ask."""


def topics_of(graph: Graph, experiments: Experiments) -> Iterator[Topic]:
    yield from _of_causes(graph, experiments)
    subjects = experiments.subjects
    causes = [subject for subject in subjects if subject.is_active]
    for subject in subjects:
        others = [other for other in subjects if other is not subject]
        for name, form in _BY_STATUS.get(subject.status, ()):
            yield Topic(BY_NAME[name], form, subject, others)
        if subject.status == DORMANT:
            shields = [cause for cause in causes if cause.label in subject.hidden_by]
            for name, form in _SHIELDED if shields else _BESIDE_A_CAUSE:
                yield Topic(BY_NAME[name], form, subject, shields or causes, is_rare=bool(shields))
        if subject.is_idle and (variant := _empty(graph, subject)):
            yield Topic(BY_NAME[variant], forms.WHICH, subject, others)


def _of_causes(graph: Graph, experiments: Experiments) -> Iterator[Topic]:
    subjects = experiments.subjects
    by_label = {subject.label: subject for subject in subjects}
    subgraphs = subgraphs_of(graph)
    colliding = {label for found in subgraphs if found.kind == "collider" for label in found.members}
    for subgraph in subgraphs:
        members = [by_label[label] for label in subgraph.members if label in by_label]
        is_direct, is_directed = subgraph.kind == "direct", subgraph.kind in ("chain", "confounding_observed")
        if len(members) < len(subgraph.members) or (is_directed and not experiments.holds_up(*members)):
            continue
        for subject in members[:1] if is_directed else members:
            partners = [other for other in (subjects if is_direct else members) if other is not subject]
            for name, form in _BY_KIND[subgraph.kind]:
                is_asked_as_nc = name == "CR" and subject.label in colliding and colliding <= by_label.keys()
                if not is_asked_as_nc and (subgraph.role != "confounder" or name == "CaI"):
                    yield Topic(BY_NAME[name], form, subject, partners, subgraph, is_rare=not is_direct)


def _empty(graph: Graph, subject: Subject) -> str | None:
    """The variant for a graph without an active element or, for a distractor, any element."""
    if any(edge.active for edge in graph.ego_edges):
        return None
    return "DQ-Empty" if subject.status == DORMANT else None if graph.ego_edges else "DR-Empty"
