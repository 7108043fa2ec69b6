"""Cluster a source's samples by likeness and, within a budget, choose those least alike.

There are two levels: families of similar graphs, and in each, clusters of similar scenes. Both use complete
linkage over the `MOST_LINKED` commonest distinct samples. Rarer ones join the most alike of those, which
bounds memory but may leave two members less alike than their level's limit.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from drivebench_pipeline.construction.selection.profiles import GRAPH_WEIGHTS, SCENE_WEIGHTS, Profile
from drivebench_pipeline.construction.selection.tables import Coverage, Reason, Selected
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.tables import SampleKey

Vectors: TypeAlias = sparse.csr_array
_DECIMALS = 9
"""Likenesses are rounded, so that the order of a sum breaks no tie."""
_OVERALL_WEIGHTS = {
    **{name: 0.6 * weight for name, weight in GRAPH_WEIGHTS.items()},
    **{name: 0.3 * weight for name, weight in SCENE_WEIGHTS.items()},
    "scene": 0.1,
}
_MAPPED_TERMS = 300
_SCATTER = 0.02
_FAMILY_LIKENESS, _CLUSTER_LIKENESS = 0.6, 0.45
"""The least likeness of any two members."""
MOST_LINKED = 2000
"""Linkage needs a square of distances, so rarer kinds beyond this many join the most alike of these."""
_CHUNK = 100
_Mask = NDArray[np.bool_]
_Picks = Mapping[SampleKey, Reason]


@dataclass(frozen=True)
class Membership:
    """The family and the cluster that a sample belongs to."""

    family: str
    family_label: str
    cluster: str


class Corpus:
    """A source's samples, of which there is at least one, with their clusters."""

    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._profiles = sorted(profiles, key=lambda profile: profile.key)
        self._members = clusters_of(self._profiles)
        self._vectors = vectors_of(self._profiles)

    def filled(self, picks: _Picks, budget: int) -> dict[SampleKey, Reason]:
        """These picks, and as many more as the budget has room for."""
        taken = [place for place, profile in enumerate(self._profiles) if profile.key in picks]
        sampler = _Sampler(self._profiles, self._members, self._vectors)
        more = islice(sampler.picks(taken), budget - len(picks))
        return {**picks, **{self._profiles[place].key: reason for place, reason in more}}

    def rows(self, picks: _Picks) -> list[Selected]:
        """The rows of `selection`."""
        places = _map_of(self._profiles, self._vectors).tolist()
        return [
            Selected(
                scene_id=profile.key[0],
                sample_id=profile.key[1],
                **vars(member),
                selected=profile.key in picks,
                reason=picks.get(profile.key),
                richness=profile.richness,
                map_x=map_x,
                map_y=map_y,
            )
            for profile, member, (map_x, map_y) in zip(self._profiles, self._members, places, strict=True)
        ]

    def coverage(self, picks: _Picks) -> list[Coverage]:
        """The rows of `selection_coverage`."""
        held, kept = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for profile, member in zip(self._profiles, self._members, strict=True):
            facets = [*profile.facets, ("family", member.family)]
            held.update(facets)
            kept.update(facets if profile.key in picks else [])
        return [
            Coverage(
                dimension=facet[0], value=facet[1], n_samples=n, n_selected=kept[facet], share=kept[facet] / n
            )
            for facet, n in held.items()
        ]


def clusters_of(profiles: Sequence[Profile]) -> list[Membership]:
    """Cluster the profiles, and return each one's membership."""
    found: dict[tuple[str, str], Membership] = {}
    for number, family in enumerate(_groups(profiles, GRAPH_WEIGHTS, _FAMILY_LIKENESS), start=1):
        name, label = f"c{number:02d}", Counter(profile.label for profile in family).most_common(1)[0][0]
        for inner, cluster in enumerate(_groups(family, SCENE_WEIGHTS, _CLUSTER_LIKENESS), start=1):
            found |= {profile.key: Membership(name, label, f"{name}.{inner}") for profile in cluster}
    return [found[profile.key] for profile in profiles]


def vectors_of(profiles: Sequence[Profile], weights: Mapping[str, float] = _OVERALL_WEIGHTS) -> Vectors:
    """Turn profiles into sparse vectors whose dot product is their likeness, from 0 to 1.

    That is the weighted mean of each histogram's overlap (Bhattacharyya's coefficient).
    """
    parts = [np.sqrt(weight) * _histograms(profiles, name) for name, weight in weights.items()]
    return Vectors(sparse.hstack(parts, format="csr"))


def likeness(vectors: Vectors, others: Vectors) -> Floats:
    """The likeness of each vector, by row, to each of a few others, by column."""
    return np.round(np.asarray(vectors @ others.toarray().T), _DECIMALS)


class _Sampler:
    """Picks samples one by one, each as unlike those before as can be. No budget affects the order."""

    def __init__(self, profiles: Sequence[Profile], members: Sequence[Membership], vectors: Vectors) -> None:
        self._profiles, self._vectors = profiles, vectors
        self._levels = [np.unique([m.family for m in members], return_inverse=True)[1]]
        self._levels += [np.unique([m.cluster for m in members], return_inverse=True)[1]]
        self._unled = [np.ones(len(profiles), dtype=bool) for _ in self._levels]
        self._free = np.ones(len(profiles), dtype=bool)
        self._nearest = np.zeros(len(profiles))
        """Each sample's greatest likeness to a taken one."""
        uses = Counter(facet for profile in profiles for facet in profile.facets)
        self._uncovered = {facet: np.array([facet in p.facets for p in profiles]) for facet in uses}
        self._gains = np.array([len(profile.facets) for profile in profiles])
        merits = [
            (p.richness + sum(1 / uses[facet] for facet in sorted(p.facets)), stable_int(p.key))
            for p in profiles
        ]
        self._merit = np.argsort(sorted(range(len(profiles)), key=merits.__getitem__))

    def picks(self, taken: Iterable[int]) -> Iterator[tuple[int, Reason]]:
        """The places of the other samples, with the reason for each."""
        for place in taken:
            self._take(place)
        while self._free.any():
            place, reason = self._next()
            yield place, reason
            self._take(place)

    def _next(self) -> tuple[int, Reason]:
        """The next pick. Every facet is covered first, then every family, then every cluster."""
        if self._uncovered:
            return self._richest(self._gains == self._gains.max()), "coverage"
        for level, unled in zip(self._levels, self._unled, strict=True):
            if unled.any():
                return self._richest(level == level[self._farthest(unled)]), "leader"
        return self._farthest(self._free), "spread"

    def _farthest(self, among: _Mask) -> int:
        return self._richest(among & (self._nearest == self._nearest[among].min()))

    def _richest(self, among: _Mask) -> int:
        return int(np.where(among, self._merit, -1).argmax())

    def _take(self, place: int) -> None:
        self._free[place] = False
        self._nearest = np.maximum(self._nearest, likeness(self._vectors, self._vectors[[place]])[:, 0])
        for level, unled in zip(self._levels, self._unled, strict=True):
            unled[level == level[place]] = False
        for facet in self._profiles[place].facets & self._uncovered.keys():
            self._gains -= self._uncovered.pop(facet)


def _histograms(profiles: Sequence[Profile], name: str) -> Vectors:
    """One part of the vectors. A word counts for less the more samples use it."""
    found = [profile.terms[name] for profile in profiles]
    uses = Counter(term for terms in found for term in terms)
    columns = {term: column for column, term in enumerate(sorted(uses))}
    at = np.fromiter((columns[term] for terms in found for term in sorted(terms)), np.int32)
    counts = np.fromiter((terms[term] for terms in found for term in sorted(terms)), float)
    if name == "words":
        counts *= np.log1p(len(profiles) / np.array([uses[term] for term in columns]))[at]
    rows = np.repeat(np.arange(len(found), dtype=np.int32), [len(terms) for terms in found])
    shares = counts / np.bincount(rows, counts)[rows]
    return Vectors((np.sqrt(shares), (rows, at)), shape=(len(found), len(columns)))


def _map_of(profiles: Sequence[Profile], vectors: Vectors) -> Floats:
    """The first two principal components, from 0 to 1. Equal samples are scattered a little, to be seen."""
    commonest = np.argsort(-np.bincount(vectors.indices), kind="stable")[:_MAPPED_TERMS]
    kept = vectors[:, commonest]
    mean = kept.mean(axis=0)
    axes = np.linalg.eigh((kept.T @ kept).toarray() / len(profiles) - np.outer(mean, mean))[1][:, :-3:-1]
    places = np.round(kept @ axes, _DECIMALS)
    places *= np.where(places[0] > places.mean(axis=0), -1, 1)  # An axis has no sign of its own.
    places -= places.min(axis=0)
    places /= np.maximum(places.max(axis=0), 1e-6)
    scatter = np.array([[stable_int(p.key, axis) % 1000 / 1000 for axis in "xy"] for p in profiles])
    return np.asarray(np.round(places * (1 - _SCATTER) + scatter * _SCATTER, 4))


def _groups(profiles: Sequence[Profile], weights: Mapping[str, float], least: float) -> list[list[Profile]]:
    """Group profiles by complete linkage, the largest group first."""
    equal = defaultdict(list)
    for profile in profiles:
        equal[stable_int([profile.terms[name] for name in weights])].append(profile)
    kinds = [equal[key] for key in sorted(equal, key=lambda key: (-len(equal[key]), key))]
    numbers = _linked(vectors_of([kind[0] for kind in kinds], weights), least) if kinds[1:] else [0]
    groups: defaultdict[int, list[Profile]] = defaultdict(list)
    for number, kind in zip(numbers, kinds, strict=True):
        groups[number] += kind
    return sorted(groups.values(), key=len, reverse=True)


def _linked(vectors: Vectors, least: float) -> list[int]:
    """Each vector's group."""
    linked = vectors[:MOST_LINKED]
    distances = np.maximum(1 - np.round((linked @ linked.T).toarray(), _DECIMALS), 0)
    tree = hierarchy.linkage(squareform(distances, checks=False), "complete")
    numbers: list[int] = hierarchy.fcluster(tree, 1 - least, "distance").tolist()
    for start in range(MOST_LINKED, vectors.shape[0], _CHUNK):
        nearest = likeness(linked, vectors[start : start + _CHUNK]).argmax(axis=0)
        numbers += [numbers[place] for place in nearest]
    return numbers
