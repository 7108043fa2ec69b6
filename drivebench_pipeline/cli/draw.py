"""`draw`."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import complain, say
from drivebench_pipeline.errors import InputError, suggest

if TYPE_CHECKING:
    from drivebench_pipeline.pictures.files import Drawings
    from drivebench_pipeline.project import Project
    from drivebench_pipeline.storage.manifests import Partition

DEFAULT_FOLDER = "pictures"


def draw(
    scene: Annotated[str, typer.Argument(help="A scene's id, or SCENE/SAMPLE for one of its samples.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help=f"Where to write; by default the project's {DEFAULT_FOLDER}/."),
    ] = None,
    source: options.Sources = None,
) -> None:
    """Write annotated cameras, bird's-eye views, counterfactual overlays and graph drawings."""
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.pipeline.scope import check_narrowing
    from drivebench_pipeline.project import Project, RunOptions

    with Project(project_root(), RunOptions(sources=source or ())) as project:
        check_narrowing(project)
        root = out.expanduser() if out else project.root / DEFAULT_FOLDER
        for partition, keys in _find(project, scene).items():
            for folder, drawings in _drawings(project, partition, keys):
                _write(root / folder, drawings)


def _find(project: "Project", name: str) -> dict["Partition", set[tuple[str, str]]]:
    from drivebench_pipeline.sources.catalog import catalog, is_scene
    from drivebench_pipeline.storage.tables.logs import RECORDS

    scene, _, sample = name.partition("/")
    held = [
        (partition, row["scene_id"], row["sample_id"])
        for partition, file in project.lake.files(RECORDS)
        if partition.source in catalog(project).names
        for row in project.lake.read_file_columns(file, ["scene_id", "sample_id"])
    ]
    if not held:
        raise InputError(project.root, "has no records yet", "Run `drivebench run --until records` first.")
    if not (in_scene := [entry for entry in held if is_scene(entry[1], scene)]):
        raise InputError("draw", f"unknown scene {scene!r}", suggest(scene, {entry[1] for entry in held}))
    found: dict[Partition, set[tuple[str, str]]] = {}
    for partition, scene_id, sample_id in in_scene:
        if sample in ("", sample_id):
            found.setdefault(partition, set()).add((scene_id, sample_id))
    if not found:
        raise InputError("draw", f"unknown sample {sample!r}", suggest(sample, {e[2] for e in in_scene}))
    return found


def _drawings(
    project: "Project", partition: "Partition", keys: set[tuple[str, str]]
) -> Iterator[tuple[Path, "Drawings"]]:
    from drivebench_pipeline.construction.samples import read_samples
    from drivebench_pipeline.domain.rows import by_sample
    from drivebench_pipeline.pictures import files
    from drivebench_pipeline.sources.catalog import catalog
    from drivebench_pipeline.storage.exports.folder import safe_name
    from drivebench_pipeline.storage.tables.benchmark import CF_TRAJECTORIES
    from drivebench_pipeline.storage.tables.graphs import GRAPHS
    from drivebench_pipeline.storage.tables.verification import REVIEWED_GRAPHS, VERIFIED_GRAPHS

    source = catalog(project).source(partition.source)
    tables = GRAPHS, REVIEWED_GRAPHS, VERIFIED_GRAPHS
    graphs = {graph.sample_key: graph for table in tables for graph in project.lake.read(table, partition)}
    trajectories = by_sample(project.lake.read(CF_TRAJECTORIES, partition))
    for sample in read_samples(project, partition):
        if (key := sample.record.sample_key) in keys:
            drawings = chain(
                files.slot_drawings(source, sample),
                files.counterfactual_drawings(source, sample, trajectories[key]),
                files.graph_drawings([graphs[key]] if key in graphs else []),
            )
            yield Path(*map(safe_name, (partition.source, *key))), drawings


def _write(folder: Path, drawings: "Drawings") -> None:
    n_written, faults = 0, []
    for name, drawn in drawings:
        try:
            data = drawn()
        except InputError as fault:
            faults.append(fault)
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        n_written += 1
    say(f"{folder}: {n_written} pictures")
    if faults:
        complain(f"Warning: {len(faults)} more could not be drawn. {faults[0]}")
