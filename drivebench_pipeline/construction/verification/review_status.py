"""Where its reviews leave a sample, for the pipeline and the editor alike, and how well reviewers agree."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from drivebench_pipeline.config.schema import ReviewTeam
from drivebench_pipeline.construction.verification.editing import edit_faults, edited, merged
from drivebench_pipeline.construction.verification.review_files import ReviewFile
from drivebench_pipeline.construction.verification.tables import (
    HELD,
    Review,
    Status,
    edge_claims,
    graph_fingerprint,
    substance,
)
from drivebench_pipeline.domain.fingerprints import fingerprint, stable_int
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.tables import SampleKey

_SHARES = 10_000
_Pairs = list[tuple[object, object]]


@dataclass(frozen=True)
class Opinion:
    """A verdict on the present graph."""

    reviewer: str
    review: Review
    graph: Graph
    """With the reviewer's edit."""


@dataclass(frozen=True)
class ReviewState:
    """A sample's status, and the reviews that lead to it."""

    status: Status
    graph: Graph
    """With the accepted edits, if there are any."""
    files: Sequence[ReviewFile]
    outdated: Sequence[ReviewFile]
    opinions: Sequence[Opinion]
    """The reviewers' own. A settlement is not among them, so it cannot flatter their agreement."""
    settlement: Opinion | None
    assigned_to: Sequence[str]

    @property
    def settlement_file(self) -> ReviewFile | None:
        """The settlement's file, even if it is outdated or damaged."""
        return next((file for file in self.files if file.is_settlement), None)

    @property
    def verified_by(self) -> str | None:
        deciders = [self.settlement] if self.settlement else self.opinions
        return ", ".join(o.reviewer for o in deciders) if self.status == "accepted" else None

    def is_in_use(self, *, needs_acceptance: bool) -> bool:
        """Whether the graph is cleared for questions."""
        is_barred = self.status in (*HELD, "rejected")
        return self.status == "accepted" or not (is_barred or needs_acceptance)


def assigned_reviewers(team: ReviewTeam, key: SampleKey) -> list[str]:
    """Who should review a sample. A hash ranks them, so one who joins or leaves moves no others' samples."""
    ranked = sorted(team.reviewers, key=lambda name: stable_int(key, name))
    return ranked[: 2 if stable_int(key, "overlap") % _SHARES < team.overlap * _SHARES else 1]


def reviews_fingerprint(opinions: Sequence[Opinion]) -> str:
    """A short hash of the verdicts and edits that a settlement decides between."""
    return "r" + fingerprint({o.reviewer: (o.review.verdict, substance(o.graph)) for o in opinions})[:12]


def review_state(
    graph: Graph, labels: Collection[str], files: Sequence[ReviewFile], assigned_to: Sequence[str]
) -> ReviewState:
    """Decide where its review files leave a cleaned graph. `labels` are the sample's road users."""
    present = graph_fingerprint(graph) if files else ""
    files = [_checked(file, graph, present, labels) for file in files]
    opinions, outdated, settlement = list[Opinion](), list[ReviewFile](), None
    for file in sorted(files, key=lambda file: (file.is_settlement, file.reviewer)):
        review = file.review
        if review is None or review.verdict is None:
            continue
        settles_others = file.is_settlement and review.settles != reviews_fingerprint(opinions)
        if review.graph != present or settles_others:
            outdated.append(file)
        elif file.is_settlement:
            settlement = Opinion(file.reviewer, review, edited(graph, review.edit))
        else:
            opinions.append(Opinion(file.reviewer, review, edited(graph, review.edit)))

    deciding = [settlement] if settlement else opinions
    if any(file.review is None for file in files):
        status: Status = "damaged"
    elif deciding:
        status = _status(graph, deciding, needed=1 if settlement else len(assigned_to))
    else:
        objections = [f for f in outdated if f.review and (f.review.verdict != "accept" or f.review.edit)]
        status = "outdated" if objections else "unreviewed"
    editors = [opinion for opinion in deciding if opinion.graph != graph]
    is_applied = editors and status in ("accepted", "awaits_second")
    if is_applied and (joint := merged(graph, [editor.graph for editor in editors])):
        graph = joint.model_copy(update={"edited_by": ", ".join(editor.reviewer for editor in editors)})
    return ReviewState(status, graph, files, outdated, opinions, settlement, assigned_to)


def raw(pairs: _Pairs) -> float | None:
    """The share of pairs whose two values are equal."""
    return sum(one == other for one, other in pairs) / len(pairs) if pairs else None


def kappa(pairs: _Pairs) -> float | None:
    """Cohen's kappa; None where chance alone would give full agreement."""
    first, second = Counter(one for one, _ in pairs), Counter(other for _, other in pairs)
    by_chance, total = sum(count * second[label] for label, count in first.items()), len(pairs) ** 2
    agreed = sum(one == other for one, other in pairs) * len(pairs)
    return None if by_chance == total else (agreed - by_chance) / (total - by_chance)


@dataclass(frozen=True)
class Agreement:
    """How well two reviewers agree on the samples that both judged."""

    reviewers: tuple[str, str]
    n_samples: int
    raw: float | None
    """The share with the same outcome: flagged, rejected, or accepted with the same claims."""
    kappa: float | None
    n_edges: int
    """In samples that both accepted: the edges of the cleaned graph, and those that either added."""
    edge_raw: float | None
    """The share of those to which both gave the same status, deletion included."""
    edge_kappa: float | None


def agreements(samples: Iterable[tuple[Graph, Sequence[Opinion]]]) -> list[Agreement]:
    """The agreement of each pair with a sample in common. A sample is its cleaned graph and opinions."""
    outcomes, edges = defaultdict[tuple[str, str], _Pairs](list), defaultdict[tuple[str, str], _Pairs](list)
    for graph, opinions in samples:
        for one, other in combinations(sorted(opinions, key=lambda opinion: opinion.reviewer), 2):
            pair = one.reviewer, other.reviewer
            outcomes[pair].append((_outcome(graph, one), _outcome(graph, other)))
            if one.review.verdict == other.review.verdict == "accept":
                first, second = edge_claims(one.graph), edge_claims(other.graph)
                edges[pair] += [(first.get(e), second.get(e)) for e in edge_claims(graph) | first | second]
    return [
        Agreement(
            pair, len(said), raw(said), kappa(said), len(edges[pair]), raw(edges[pair]), kappa(edges[pair])
        )
        for pair, said in sorted(outcomes.items())
    ]


def _status(graph: Graph, opinions: Sequence[Opinion], needed: int) -> Status:
    verdicts = {opinion.review.verdict for opinion in opinions}
    if "needs_review" in verdicts:
        return "needs_review"
    if verdicts == {"reject"}:
        return "rejected"
    if "reject" in verdicts or any(substance(o.graph) != substance(opinions[0].graph) for o in opinions):
        return "disputed"
    if merged(graph, [opinion.graph for opinion in opinions]) is None:
        return "disputed"
    return "accepted" if len(opinions) >= needed else "awaits_second"


def _checked(file: ReviewFile, graph: Graph, present: str, labels: Collection[str]) -> ReviewFile:
    """Mark a file as damaged if it has a fault that shows only beside the graph."""
    review = file.review or Review()
    if review.verdict and review.graph is None:
        remedy = f"If it was the current graph, add `graph: {present}`."
        return file.damaged(f"{file.path}, line 1: does not say which graph was reviewed. {remedy}")
    if review.edit and review.graph == present and (faults := edit_faults(graph, review.edit, labels)):
        listed = "; ".join(faults)
        return file.damaged(f"{file.path} (edit): makes an invalid graph: {listed}. Correct the edit.")
    return file


def _outcome(graph: Graph, opinion: Opinion) -> object:
    """What two reviewers can agree on: the verdict, and for an accepted graph the claims that changed."""
    verdict = opinion.review.verdict
    changed = substance(opinion.graph).items() ^ substance(graph).items()
    return verdict, frozenset(changed if verdict == "accept" else ())
