"""The hashes of what each unit is made from."""

from collections.abc import Hashable, Iterable
from typing import Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.rows import Row
from drivebench_pipeline.engine.stage import Stage, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition, UnitKey

_Known = dict[Hashable, tuple[object, str]]
"""Hashes by the identity of rows, with those rows, so that no other object can come to have it."""


def unit_hashes(
    project: Project, stage: Stage[Any], partition: Partition, units: Iterable[Unit[Any]]
) -> dict[UnitKey, dict[str, str]]:
    """Units share their large inputs, and a block's models share its rows. Each is hashed once."""
    of_rows = _known_in_block(project, stage, partition)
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

    version = {
        "stage version": str(stage.version),
        "table layout": fingerprint([t.layout for t in stage.tables])[:16],
    }
    return {
        unit.key: version | {name: short(part) for name, part in unit.made_from.items()} for unit in units
    }


def _identity(value: object) -> Hashable | None:
    """Of a row or a list of rows. Rows never change, as other values may from one partition to the next."""
    if type(value) is list:
        return tuple(map(id, value)) if all(isinstance(item, Row) for item in value) else None
    return id(value) if isinstance(value, Row) else None


def _known_in_block(project: Project, stage: Stage[Any], partition: Partition) -> _Known:
    """Only the last stage's and block's are kept."""
    last: dict[object, _Known] = project.once("the last block's hashes", dict)
    place = stage.name, partition.source, partition.block
    if place not in last:
        last.clear()
    return last.setdefault(place, {}) if partition.model else {}
