"""Profiles as sparse vectors whose dot product is their likeness, from 0 to 1, and a map of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse

from drivebench_pipeline.construction.selection.profiles import GRAPH_WEIGHTS, SCENE_WEIGHTS, Profile
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.geometry import Floats

Vectors: TypeAlias = sparse.csr_array
DECIMALS = 9
"""Likenesses are rounded, so that the order of a sum breaks no tie."""
_OVERALL_WEIGHTS = {
    **{name: 0.6 * weight for name, weight in GRAPH_WEIGHTS.items()},
    **{name: 0.3 * weight for name, weight in SCENE_WEIGHTS.items()},
    "scene": 0.1,
}
_MAPPED_TERMS = 300
_SCATTER = 0.02


def vectors_of(profiles: Sequence[Profile], weights: Mapping[str, float] = _OVERALL_WEIGHTS) -> Vectors:
    """The product is the weighted mean of each histogram's overlap (Bhattacharyya's coefficient)."""
    parts = [np.sqrt(weight) * _histograms(profiles, name) for name, weight in weights.items()]
    return Vectors(sparse.hstack(parts, format="csr"))


def _histograms(profiles: Sequence[Profile], name: str) -> Vectors:
    """A word counts for less the more samples use it."""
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


def likeness(vectors: Vectors, others: Vectors) -> Floats:
    """(vectors, others). The caller keeps `others` few."""
    return np.round(np.asarray(vectors @ others.toarray().T), DECIMALS)


def map_of(profiles: Sequence[Profile], vectors: Vectors) -> Floats:
    """The first two principal components, from 0 to 1. Equal samples are scattered a little, to be seen."""
    commonest = np.argsort(-np.bincount(vectors.indices), kind="stable")[:_MAPPED_TERMS]
    kept = vectors[:, commonest]
    mean = kept.mean(axis=0)
    axes = np.linalg.eigh((kept.T @ kept).toarray() / len(profiles) - np.outer(mean, mean))[1][:, :-3:-1]
    places = np.round(kept @ axes, DECIMALS)
    places *= np.where(places[0] > places.mean(axis=0), -1, 1)  # An axis has no sign of its own.
    places -= places.min(axis=0)
    places /= np.maximum(places.max(axis=0), 1e-6)
    scatter = np.array([[stable_int(p.key, axis) % 1000 / 1000 for axis in "xy"] for p in profiles])
    return np.asarray(np.round(places * (1 - _SCATTER) + scatter * _SCATTER, 4))
