"""Decide what is stale, for `plan`, `run`, the sensor and the schedule alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.tables import Row, SampleKey, Table
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.sources.catalog import is_imported
from drivebench_pipeline.storage.cache import Latest
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.manifests import Manifest, Partition, UnitKey

if TYPE_CHECKING:
    from drivebench_pipeline.engine.stage import Stage, Unit

_Known = dict[Hashable, tuple[object, str]]
"""Hashes by the identity of rows, with those rows, so that no other object can come to have it."""

LAYOUT = "table layout"
_UNFINISHED = {
    "waiting": "left undone",
    "pending": "waiting in a batch",
    "retry": "ended in an error",
}


def partition_inputs(project: Project, stage: Stage[Any], partition: Partition) -> dict[str, str]:
    """A hash of each thing that a partition is made from. Data files are named after their content."""
    settings = stage.settings(stage.inputs(project, partition))
    hashed = {name: input_hash(value) for name, value in settings.items()}
    return _versions(project, stage) | _tables_read(project, stage, partition) | hashed


def input_hash(value: object) -> str:
    """The short hash under which a manifest records one input."""
    return fingerprint(value)[:16]


def changed(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """Name each input whose hash differs, as a reason that `plan` can give."""
    return [f"{name} changed" for name in {**new, **old} if old.get(name) != new.get(name)]


def why_stale(project: Project, stage: Stage[Any], partition: Partition) -> list[str]:
    """The reasons to refresh a partition, found without reading its rows. None means it is up to date."""
    manifest = project.lake.manifest(stage.name, partition)
    inputs = partition_inputs(project, stage, partition)
    if manifest is None:
        return ["not built yet"]
    if not (project.lake.is_intact(manifest) and stage.has_its_files(stage.inputs(project, partition))):
        return ["a file is missing"]
    unfinished = _UNFINISHED | ({"failed": "failed before"} if project.options.retry_failed else {})
    return changed(manifest.inputs, inputs) + [
        why for state, why in unfinished.items() if manifest.count(state)
    ]


def changed_samples(
    project: Project, stage: Stage[Any], old: Manifest, inputs: dict[str, str]
) -> set[SampleKey] | None:
    """The samples in whose rows these `inputs` may differ from the `old` ones. None if that is not all.

    That is known only where this run made each new file from the very one that the partition last read.
    """
    if old.count("waiting") or not stage.lists_by_sample(stage.inputs(project, old.partition)):
        return None
    tables, samples = {table.name: table for table in stage.reads}, set[SampleKey]()
    for name in (name for name in inputs | old.inputs if inputs.get(name) != old.inputs.get(name)):
        if name not in tables:
            return None
        keys = project.file_keys([tables[name]], old.partition)
        earlier = [project.lake.earlier.get(key, (key, frozenset())) for key in keys]
        if input_hash(sorted(key for key, _ in earlier)) != old.inputs.get(name):
            return None
        samples.update(*(differing for _, differing in earlier))
    return samples


def upgraded_partitions(project: Project, stage: Stage[Any], source: str) -> list[Partition]:
    """The blocks, of a source built from logs, whose rows another version of the stage made."""
    if stage.grain != "block" or is_imported(project, source):
        return []
    manifests = filter(
        None, (project.lake.manifest(stage.name, p) for p in stage.partitions(project, source))
    )
    return [
        manifest.partition
        for manifest in manifests
        if not _versions(project, stage).items() <= manifest.inputs.items()
        or stage.has_other_version(stage.inputs(project, manifest.partition))
    ]


def is_earlier_edition(project: Project, stages: Iterable[Stage[Any]], source: str) -> bool:
    """Whether another version of some stage built all of a source. Such an edition is not outdated until a
    run begins to replace it: its tables are held against each other, and not against today's settings.
    """
    return any(
        (upgraded := upgraded_partitions(project, stage, source))
        and upgraded == stage.partitions(project, source)
        for stage in stages
    )


def why_unfinished(project: Project, stage: Stage[Any], partition: Partition) -> list[str]:
    """As `why_stale`, for an earlier edition. It lacks nothing in a stage that has come since."""
    manifest = project.lake.manifest(stage.name, partition)
    if manifest is None:
        others = (project.lake.manifest(stage.name, p) for p in stage.partitions(project, partition.source))
        return ["not built yet"] if any(others) else []
    now = _tables_read(project, stage, partition)
    rewritten = [f"{name} changed" for name in now if manifest.inputs.get(name, now[name]) != now[name]]
    return rewritten + [why for state, why in _UNFINISHED.items() if manifest.count(state)]


def unfinished_models(project: Project, stages: Iterable[Stage[Any]], source: str) -> list[str]:
    """The models whose results on a source are partial: some stage has work for them that is stale, undone,
    pending or to be tried again. An item that has failed for good is a counted outcome, not unfinished work.
    `""` stands for every model.
    """
    return models_with_work(project, [stage for stage in stages if not stage.is_aside], source)


def models_with_work(project: Project, stages: Iterable[Stage[Any]], source: str) -> list[str]:
    """As `unfinished_models`, and a stage that `is_aside` counts too."""
    return list(
        _models_with_work(project, tuple(stages), source, (project.lake, project.lake.n_changes.total()))
    )


def unit_hashes(
    project: Project, stage: Stage[Any], partition: Partition, units: Iterable[Unit[Any]]
) -> dict[UnitKey, dict[str, str]]:
    """Hash what each unit is made from. Rows that units or a block's models share are hashed once."""
    place = stage.name, partition.source, partition.block
    known = _row_hashes(project).get(place, dict)
    of_rows = known if partition.model else {}
    hashed: dict[int, str] = {}  # By identity, which lasts as long as the units do.

    def short(value: object) -> str:
        if id(value) not in hashed:
            if (identity := _identity(value)) is None:
                hashed[id(value)] = fingerprint(value)[:16]
            else:
                if identity not in of_rows:
                    rows = tuple(value) if isinstance(value, list) else (value,)
                    of_rows[identity] = rows, fingerprint(value)[:16]
                hashed[id(value)] = of_rows[identity][1]
        return hashed[id(value)]

    version = {"stage version": str(stage.version), LAYOUT: _layouts(project, stage.tables)[:16]}
    return {
        unit.key: version | {name: short(part) for name, part in unit.made_from.items()} for unit in units
    }


def _versions(project: Project, stage: Stage[Any]) -> dict[str, str]:
    return {"stage version": input_hash(stage.version), LAYOUT: input_hash(_layouts(project, stage.tables))}


@service
def _layouts(project: Project, tables: tuple[Table[Any], ...]) -> str:
    return fingerprint([table.layout for table in tables])


def _tables_read(project: Project, stage: Stage[Any], partition: Partition) -> dict[str, str]:
    """A table that a stage has come to read since, such as a new benchmark's, counts once it has files."""
    manifest = project.lake.manifest(stage.name, partition)
    files = {table.name: project.file_keys([table], partition) for table in stage.reads}
    return {n: input_hash(keys) for n, keys in files.items() if keys or not manifest or n in manifest.inputs}


@service
def _models_with_work(
    project: Project, stages: tuple[Stage[Any], ...], source: str, lake_state: Hashable
) -> list[str]:
    """It looks at every partition, so it is worked out once for each state of the lake."""
    if is_earlier_edition(project, stages, source):
        partitions = ((stage, p) for stage in stages for p in stage.partitions(project, source))
        return sorted({p.model for stage, p in partitions if why_unfinished(project, stage, p)})
    found = (_unfinished_in(project, stage, source, _state_for(project.lake, stage)) for stage in stages)
    return sorted(set[str]().union(*found))


def _state_for(lake: Lake, stage: Stage[Any]) -> Hashable:
    """Changes whenever something that the stage may look at does."""
    names = "", stage.name, *(table.name for table in (*stage.reads, *stage.consults, *stage.tables))
    return lake, *(lake.n_changes[name] for name in names), *(_state_for(lake, s) for s in stage.upstream)


@service
def _unfinished_in(project: Project, stage: Stage[Any], source: str, lake_state: Hashable) -> set[str]:
    unfinished = set()
    for partition in stage.partitions(project, source):
        if partition.model not in unfinished and _has_work(project, stage, partition):
            unfinished.add(partition.model)
    return unfinished


def _has_work(project: Project, stage: Stage[Any], partition: Partition) -> bool:
    """Where only `stamps` differ, as in a copy of the files, the units tell whether their content does."""
    manifest = project.lake.manifest(stage.name, partition)
    if manifest is None or manifest.count(*_UNFINISHED):
        return True
    now = partition_inputs(project, stage, partition)
    if now == manifest.inputs:
        return False
    differing = {name for name, _ in now.items() ^ manifest.inputs.items()}
    if not (differing <= {*stage.stamps} and project.lake.is_sound(manifest.ledger)):
        return True
    stored = {key: entry.made_from for key, entry in project.lake.ledger(manifest).items()}
    return stored != unit_hashes(
        project, stage, partition, list(stage.units(stage.inputs(project, partition)))
    )


def _identity(value: object) -> Hashable | None:
    """Of a row or a list of rows. Rows never change, as other values may from one partition to the next."""
    if type(value) is list:
        return tuple(map(id, value)) if all(isinstance(item, Row) for item in value) else None
    return id(value) if isinstance(value, Row) else None


@service
def _row_hashes(project: Project) -> Latest[_Known]:
    return Latest()
