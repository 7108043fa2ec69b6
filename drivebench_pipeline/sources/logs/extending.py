"""The samples that an extended release already has."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from drivebench_pipeline.sources.base import Source
from drivebench_pipeline.sources.caching import kept

SAME_MOMENT_NS = 250_000_000
"""Half the time between keyframes."""


class Moment(NamedTuple):
    """A sample's place in its log. A release may state any part of it."""

    scene_id: str
    sample_id: str
    log_id: str | None
    timestamp_ns: int | None
    frame_token: str | None
    frame_index: int | None

    def is_at(self, new: "Moment") -> bool:
        """By the best evidence that the release gives: it may have numbered its samples in another way."""
        if self.log_id and new.log_id and self.log_id != new.log_id:
            return False
        if self.frame_token and self.frame_token == new.frame_token:
            return True
        if self.timestamp_ns is not None and new.timestamp_ns is not None:
            return abs(self.timestamp_ns - new.timestamp_ns) < SAME_MOMENT_NS
        if self.scene_id != new.scene_id or self.frame_token:
            return False
        return (
            self.sample_id == new.sample_id
            if self.frame_index is None
            else self.frame_index == new.frame_index
        )


class Released:
    def __init__(self, releases: Sequence[Source], cache_dir: Path) -> None:
        self._releases, self._cache_dir = releases, cache_dir

    def signature(self) -> object:
        return [(release.version, release.signature()) for release in self._releases]

    @cached_property
    def _moments(self) -> dict[str, list[Moment]]:
        """Under their scene's id, and under their log's."""
        found = defaultdict(list)
        for release in self._releases:
            signature = (release.version, release.signature())
            for values in kept(
                self._cache_dir, ("released", signature), signature, partial(_listed, release)
            ):
                moment = Moment(*values)
                for key in {moment.scene_id, moment.log_id or moment.scene_id}:
                    found[key].append(moment)
        return dict(found)

    def of(self, scene_id: str, log_id: str | None = None) -> list[Moment]:
        """The released samples of a scene, and of its log under whatever scene id."""
        return list(dict.fromkeys(self._moments.get(scene_id, []) + self._moments.get(log_id or "", [])))


def _listed(release: Source) -> list[list[Any]]:
    records = (sample.record for scene in release.read(list(release.scan())) for sample in scene.samples)
    return [[getattr(record, name) for name in Moment._fields] for record in records]


def unreleased_id(new: Moment, released: Iterable[Moment]) -> str | None:
    """None for a moment that is released. `_0` marks an id that the release gave to another moment."""
    taken = set()
    for moment in released:
        if moment.is_at(new):
            return None
        if moment.scene_id == new.scene_id:
            taken.add(moment.sample_id.lower())
    sample_id = new.sample_id
    while sample_id.lower() in taken:
        sample_id += "_0"
    return sample_id
