"""How well reviewers agree on the samples that two of them judged."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from drivebench_pipeline.construction.verification.standing import Opinion
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.verification import edge_claims, substance

Pairs = list[tuple[object, object]]


@dataclass(frozen=True)
class Agreement:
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
    """For each pair of reviewers with a sample in common. A sample is its cleaned graph and its opinions."""
    outcomes, edges = defaultdict[tuple[str, str], Pairs](list), defaultdict[tuple[str, str], Pairs](list)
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


def _outcome(graph: Graph, opinion: Opinion) -> object:
    """Each different change of the claims is an outcome of its own."""
    verdict = opinion.review.verdict
    changed = substance(opinion.graph).items() ^ substance(graph).items()
    return verdict, frozenset(changed if verdict == "accept" else ())


def raw(pairs: Pairs) -> float | None:
    return sum(one == other for one, other in pairs) / len(pairs) if pairs else None


def kappa(pairs: Pairs) -> float | None:
    """Cohen's. None where chance alone would give full agreement."""
    first, second = Counter(one for one, _ in pairs), Counter(other for _, other in pairs)
    by_chance, total = sum(count * second[label] for label, count in first.items()), len(pairs) ** 2
    agreed = sum(one == other for one, other in pairs) * len(pairs)
    return None if by_chance == total else (agreed - by_chance) / (total - by_chance)
