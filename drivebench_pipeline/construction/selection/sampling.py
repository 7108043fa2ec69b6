"""Choosing samples one by one, each as unlike those before it as can be."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.construction.selection.clusters import Membership
from drivebench_pipeline.construction.selection.likeness import Vectors, likeness
from drivebench_pipeline.construction.selection.profiles import Profile
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.selection import Reason

Mask = NDArray[np.bool_]


class Sampler:
    """The order depends on the samples and on those taken so far, never on a budget."""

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
        """Every facet comes first, then every family, then every cluster."""
        if self._uncovered:
            return self._richest(self._gains == self._gains.max()), "coverage"
        for level, unled in zip(self._levels, self._unled, strict=True):
            if unled.any():
                return self._richest(level == level[self._farthest(unled)]), "leader"
        return self._farthest(self._free), "spread"

    def _farthest(self, among: Mask) -> int:
        return self._richest(among & (self._nearest == self._nearest[among].min()))

    def _richest(self, among: Mask) -> int:
        return int(np.where(among, self._merit, -1).argmax())

    def _take(self, place: int) -> None:
        self._free[place] = False
        self._nearest = np.maximum(self._nearest, likeness(self._vectors, self._vectors[[place]])[:, 0])
        for level, unled in zip(self._levels, self._unled, strict=True):
            unled[level == level[place]] = False
        for facet in self._profiles[place].facets & self._uncovered.keys():
            self._gains -= self._uncovered.pop(facet)
