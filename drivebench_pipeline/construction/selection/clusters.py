"""Two levels of clusters: families of similar graphs, and in each, similar scenes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from drivebench_pipeline.construction.selection.likeness import DECIMALS, Vectors, likeness, vectors_of
from drivebench_pipeline.construction.selection.profiles import GRAPH_WEIGHTS, SCENE_WEIGHTS, Profile
from drivebench_pipeline.domain.fingerprints import stable_int

FAMILY_LIKENESS, CLUSTER_LIKENESS = 0.6, 0.45
"""The least that any two members have."""
MOST_LINKED = 2000
"""Linkage needs a square of distances, so rarer kinds beyond this many join the most alike of these."""
_CHUNK = 100


@dataclass(frozen=True)
class Membership:
    family: str
    family_label: str
    cluster: str


def clusters_of(profiles: Sequence[Profile]) -> list[Membership]:
    found: dict[tuple[str, str], Membership] = {}
    for number, family in enumerate(_groups(profiles, GRAPH_WEIGHTS, FAMILY_LIKENESS), start=1):
        name, label = f"c{number:02d}", Counter(profile.label for profile in family).most_common(1)[0][0]
        for inner, cluster in enumerate(_groups(family, SCENE_WEIGHTS, CLUSTER_LIKENESS), start=1):
            found |= {profile.key: Membership(name, label, f"{name}.{inner}") for profile in cluster}
    return [found[profile.key] for profile in profiles]


def _groups(profiles: Sequence[Profile], weights: Mapping[str, float], least: float) -> list[list[Profile]]:
    """By complete linkage, the largest group first."""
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
    distances = np.maximum(1 - np.round((linked @ linked.T).toarray(), DECIMALS), 0)
    tree = hierarchy.linkage(squareform(distances, checks=False), "complete")
    numbers: list[int] = hierarchy.fcluster(tree, 1 - least, "distance").tolist()
    for start in range(MOST_LINKED, vectors.shape[0], _CHUNK):
        nearest = likeness(linked, vectors[start : start + _CHUNK]).argmax(axis=0)
        numbers += [numbers[place] for place in nearest]
    return numbers
