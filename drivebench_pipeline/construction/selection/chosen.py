"""The pinned choice. It is kept beside the tables, since it has to outlast a sample's absence."""

from dataclasses import dataclass, field
from functools import lru_cache

import orjson

from drivebench_pipeline.construction.selection.budgets import budget_of
from drivebench_pipeline.domain.selection import Reason
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition, escape

SampleKey = tuple[str, str]


@dataclass(frozen=True)
class Choice:
    draw: str
    """Changes only when the samples are chosen afresh."""
    fresh_for: str | None = None
    """The hash of the inputs that a fresh draw was made from, until the choice is adapted to others."""
    picks: dict[SampleKey, Reason] = field(default_factory=dict)
    """In the order chosen."""
    n_pinned: int = 0
    """The picks after these were made from a part of the source, and last until it is whole."""


def chosen_in(project: Project, partition: Partition) -> set[SampleKey] | None:
    """The selected samples of a block; None where all are kept. Taken on every command: keep it cheap."""
    if budget_of(project, partition.source) is None:
        return None
    choice = stored_choice(project, partition.source)
    scenes = set(catalog(project).blocks(partition.source)[partition.block])
    return {key for key in choice.picks if key[0] in scenes} if choice else set()


def stored_choice(project: Project, source: str) -> Choice | None:
    store, key = project.lake.store, _key(source)
    try:
        return None if (data := store.get(key)) is None else _parse(data)
    except (ValueError, KeyError, TypeError):
        remedy = "Restore it, or delete it to choose the samples afresh."
        raise InputError(store.where(key), "is damaged", remedy) from None


def store_choice(project: Project, source: str, choice: Choice) -> None:
    picks = [[*key, reason] for key, reason in choice.picks.items()]
    project.lake.put(_key(source), orjson.dumps(vars(choice) | {"picks": picks}))


@lru_cache(maxsize=4)
def _parse(data: bytes) -> Choice:
    fields = orjson.loads(data)
    picks = {(scene_id, sample_id): reason for scene_id, sample_id, reason in fields["picks"]}
    return Choice(**fields | {"picks": picks})


def _key(source: str) -> str:
    return f"_meta/selection/{escape(source)}.json"
