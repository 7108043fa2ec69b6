"""A source's samples clustered and, within a budget, chosen."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from drivebench_pipeline.construction.selection.clusters import clusters_of
from drivebench_pipeline.construction.selection.likeness import map_of, vectors_of
from drivebench_pipeline.construction.selection.profiles import Profile
from drivebench_pipeline.construction.selection.sampling import Sampler
from drivebench_pipeline.domain.rows import SampleKey
from drivebench_pipeline.domain.selection import Coverage, Reason, Selected

Picks = Mapping[SampleKey, Reason]


class Corpus:
    """Of at least one sample."""

    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._profiles = sorted(profiles, key=lambda profile: profile.key)
        self._members = clusters_of(self._profiles)
        self._vectors = vectors_of(self._profiles)

    def filled(self, picks: Picks, budget: int) -> dict[SampleKey, Reason]:
        """These picks, and as many more as the budget has room for."""
        taken = [place for place, profile in enumerate(self._profiles) if profile.key in picks]
        sampler = Sampler(self._profiles, self._members, self._vectors)
        more = islice(sampler.picks(taken), budget - len(picks))
        return {**picks, **{self._profiles[place].key: reason for place, reason in more}}

    def rows(self, picks: Picks) -> list[Selected]:
        places = map_of(self._profiles, self._vectors).tolist()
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

    def coverage(self, picks: Picks) -> list[Coverage]:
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
