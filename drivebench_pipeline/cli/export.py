"""The commands that write files for people: `export`, `report` and `draw`."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import complain, say
from drivebench_pipeline.domain.text import counted
from drivebench_pipeline.errors import InputError, suggest

if TYPE_CHECKING:
    from drivebench_pipeline.pictures.files import Drawings
    from drivebench_pipeline.project import Project
    from drivebench_pipeline.storage.manifests import Partition


EXPORTS_FOLDER = "exports"
PICTURES_FOLDER = "pictures"


def export(
    format: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="One of the formats above. Repeat it for several."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help=f"The folder to write to. By default, {EXPORTS_FOLDER}/ in the project."
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Export only this model's results. It may be a pattern, such as 'ckpt-*'. Repeat it for "
            "several. By default, all.",
        ),
    ] = None,
    source: options.Sources = None,
    splits: Annotated[
        str | None,
        typer.Option(
            metavar="SHARES",
            help="How to divide a benchmark into splits. By default, train=0.7,validation=0.1,test=0.2.",
        ),
    ] = None,
    allow_leaks: Annotated[
        bool,
        typer.Option(
            "--allow-leaks",
            help="Export a benchmark even if its questions can be answered without looking. Its README then "
            "says so.",
        ),
    ] = False,
) -> None:
    """Write your results, or the benchmark that you built, to files.

    By default it writes the results without CausalDriveBench's run folders, and
    any benchmark that you built as `release` and `huggingface`. --format chooses
    among these:

      release          The benchmark, in CausalDriveBench's layout
      huggingface      The benchmark, as Parquet files
      records          Each sample's pictures and state
      training         Training examples for `drivebench adapt`
      question_audit   The questions that an audit found to depend on the scene
      markdown, latex  Tables of results, for papers
      csv              Every summary table
      figures          Charts, as PDF and PNG
      answers          Every response and its score, in one Parquet file per model
      upstream         A CausalDriveBench run folder for each model: many files
      results          markdown, latex, csv, figures, answers and upstream

    Example:
      drivebench export --format latex --format figures
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline import export as exporting
    from drivebench_pipeline.project import Project

    shares = exporting.ExportOptions.splits if splits is None else splits
    wanted = exporting.ExportOptions(format or (), source or (), model or (), shares, allow_leaks)
    warnings: list[str] = []
    with Project(project_root()) as project:
        folder = out.expanduser() if out else project.root / EXPORTS_FOLDER
        counts = exporting.export(project, wanted, folder, warnings.append)
    for name, count in counts.items():
        say(f"{folder / name}: {counted(count, 'file') if count else 'out of date or empty, so no files'}")
    for message in warnings:
        complain(f"Warning: {message}")


def report(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder to write to. By default, report/ in the project."),
    ] = None,
    no_images: Annotated[
        bool,
        typer.Option(
            "--no-images",
            help="Leave out the camera frames, which their dataset's licence may not let you publish.",
        ),
    ] = False,
) -> None:
    """Write an HTML report of the scenes, questions, answers and leaderboards.

    Open its index.html in a browser. It needs no server, and you can publish its
    folder as a static site.

    Example:
      drivebench report --no-images --out public
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.project import Project
    from drivebench_pipeline.web.report.writing import write_report

    with Project(project_root()) as project:
        written = write_report(project, out and out.expanduser(), images=not no_images)
    for warning in written.warnings:
        complain(f"Warning: {warning}")
    if written.has_licensed_images:
        say(
            "The report contains camera frames, which fall under their dataset's licence. Use --no-images "
            "to leave them out."
        )
    say(f"Report: {written.index.absolute()}")


def draw(
    scene: Annotated[str, typer.Argument(help="A scene's id, or SCENE/SAMPLE for one of its samples.")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help=f"The folder to write to. By default, {PICTURES_FOLDER}/ in the project."
        ),
    ] = None,
    source: options.Sources = None,
) -> None:
    """Write pictures of one scene to files.

    For each sample it draws the annotated camera frames, the bird's-eye views,
    the counterfactual trajectories and the causal graph.

    Example:
      drivebench draw scene-0523
    """
    from drivebench_pipeline.config.schema import project_root
    from drivebench_pipeline.pipeline.scope import check_narrowing
    from drivebench_pipeline.project import Project, RunOptions

    with Project(project_root(), RunOptions(sources=source or ())) as project:
        check_narrowing(project)
        root = out.expanduser() if out else project.root / PICTURES_FOLDER
        for partition, keys in _find(project, scene).items():
            for folder, drawings in _drawings(project, partition, keys):
                _write(root / folder, drawings)


def _find(project: "Project", name: str) -> dict["Partition", set[tuple[str, str]]]:
    from drivebench_pipeline.domain.records import RECORDS
    from drivebench_pipeline.sources.catalog import catalog, is_scene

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
    from drivebench_pipeline.construction.graphs.tables import GRAPHS
    from drivebench_pipeline.construction.records import read_samples
    from drivebench_pipeline.construction.verification.tables import REVIEWED_GRAPHS, VERIFIED_GRAPHS
    from drivebench_pipeline.domain.questions import CF_TRAJECTORIES
    from drivebench_pipeline.domain.tables import by_sample
    from drivebench_pipeline.files.names import escape_file_name
    from drivebench_pipeline.pictures import files
    from drivebench_pipeline.sources.catalog import catalog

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
            yield Path(*map(escape_file_name, (partition.source, *key))), drawings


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
        complain(f"Warning: {len(faults)} more pictures could not be drawn. {faults[0]}")
