"""Choose the results that an export holds, and write their summary tables as files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.text import counted
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.engine.staleness import unfinished_models
from drivebench_pipeline.evaluation.display import sheets
from drivebench_pipeline.evaluation.judging.stage import partly_judged
from drivebench_pipeline.evaluation.summaries.leaderboard import LeaderboardStage
from drivebench_pipeline.evaluation.summaries.notes import EVERY_MODEL, as_of_now
from drivebench_pipeline.evaluation.tables import LEADERBOARD, SCORES, TRAJECTORY_SCORES
from drivebench_pipeline.files import csv_text
from drivebench_pipeline.models.selection import models_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import PrintedTable
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File


# MERGED Which results an export holds, and which of them are partial.
@dataclass(frozen=True)
class ExportedModels:
    """The scored models of one source."""

    source: str
    models: list[str]
    partial: set[str]
    """As things stand now, which may be later than the last run."""
    partly_judged: set[str]


def select(
    project: Project, stages: Sequence[Stage[Any]], sources: Sequence[str], models: Sequence[str]
) -> list[ExportedModels]:
    """No model means all. `stages` are those up to the leaderboard."""
    selection = []
    for source in sources:
        scored = [
            model
            for model in models_for(project, source)
            if (not models or model in models)
            and any(
                project.lake.files(table, Partition(source, model=model))
                for table in (SCORES, TRAJECTORY_SCORES)
            )
        ]
        unfinished = unfinished_models(project, stages, source)
        if scored:
            partial = {
                model
                for model in models_for(project, source)
                if {model, EVERY_MODEL}.intersection(unfinished)
            }
            selection.append(ExportedModels(source, sorted(scored), partial, partly_judged(project, source)))
    return selection


# MERGED The summary tables as files.
_SORTED_BY = ("task", "rung", "frame", "dimension", "value", "rank", "model")
_SYNTHETIC = "The drives are synthetic."
_SIMULATED = (
    "The truth comes from a simulator: causal facts about a driver model, not about the person who drove."
)


def csv_files(project: Project, selection: Sequence[ExportedModels]) -> Iterator[File]:
    for selected in selection:
        for name, rows in _summaries(project, selected).items():
            if rows:
                lines = ([selected.source, *map(csv_cell, row.values())] for row in rows)
                yield (selected.source, f"{name}.csv"), csv_text(["source", *rows[0]], lines)


def csv_cell(value: object) -> object:
    return "; ".join(value) if isinstance(value, list) else value


def printed_files(
    project: Project, selection: Sequence[ExportedModels], render: Callable[[PrintedTable], str], suffix: str
) -> Iterator[File]:
    for selected in selection:
        for name, sheet in sheets(
            selected.source, _summaries(project, selected), caveats(project, selected.source)
        ):
            yield (selected.source, f"{name}.{suffix}"), render(sheet)


def _summaries(project: Project, selected: ExportedModels) -> dict[str, list[dict[str, Any]]]:
    tables = {}
    for table in LeaderboardStage.writes:
        stored = project.lake.read(table, Partition(selected.source))
        rows = [as_of_now({"model": None} | row.model_dump(), selected.partial) for row in stored]
        wanted = [
            row
            for row in rows
            if row["model"] is None or {row["model"], row.get("versus")} & set(selected.models)
        ]
        tables[table.name] = sorted(
            wanted, key=lambda row: [(row.get(name) is None, row.get(name)) for name in _SORTED_BY]
        )
    return tables


def caveats(project: Project, source: str) -> list[str]:
    lake, within = project.lake, Partition(source)
    synthetic = any(row["synthetic"] for row in lake.read_columns(RECORDS, within, "synthetic"))
    simulated = any(row["author"] == "simulator" for row in lake.read_columns(QA, within, "author"))
    n_errors = max((row.n_benchmark_errors for row in lake.read(LEADERBOARD, within)), default=0)
    incomplete = f"The benchmark is incomplete after {counted(n_errors, 'error')} in reading or building it."
    return [_SYNTHETIC] * synthetic + [_SIMULATED] * simulated + [incomplete] * bool(n_errors)
