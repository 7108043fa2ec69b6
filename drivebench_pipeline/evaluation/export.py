"""Choose the results that an export holds, and offer their tables, figures, answers and run folders."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import ANSWER_KEY, QUESTION_KEY, Table
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.engine.parallel import share_out
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.engine.staleness import unfinished_models
from drivebench_pipeline.evaluation.benchmark import (
    SummaryRows,
    all_summary_tables,
    benchmark_of,
)
from drivebench_pipeline.evaluation.display import incomplete_notes, summary_rows, summary_tables
from drivebench_pipeline.evaluation.judging.stage import partly_judged
from drivebench_pipeline.evaluation.paper import across_sources, figures, paper_tables
from drivebench_pipeline.evaluation.privacy import scrubber
from drivebench_pipeline.evaluation.summaries.leaderboard import SUMMARY_TABLES
from drivebench_pipeline.evaluation.summaries.metric_stage import metric_fingerprints
from drivebench_pipeline.evaluation.summaries.notes import EVERY_MODEL
from drivebench_pipeline.evaluation.tables import (
    LEADERBOARD,
    METRICS,
    SCORES,
    TRAJECTORY_SCORES,
    VARIANT_SCORES,
)
from drivebench_pipeline.models.selection import models_for
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import markdown, titled
from drivebench_pipeline.reporting.export import (
    TABLE_FORMATS,
    ExportRequest,
    FilesByFormat,
    TableFolder,
    latex,
    table_files,
)
from drivebench_pipeline.reporting.figures import figure_files, missing_letters
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File, Written, write_files

RUN_FORMAT, FIGURE_FORMAT, ANSWER_FORMAT = "upstream", "figures", "answers"
_SCORE_COLUMNS = ("status", "predicted", "correct_answer", "correct", "ade_m", "fde_m", "protocol", "preset")
_REPLY_COLUMNS = ("prompt", "response", "ending", "error", "latency_s")
_ANSWER_S = 0.00001
_SYNTHETIC = "The drives are synthetic."
_SIMULATED = (
    "The truth comes from a simulator: causal facts about a driver model, not about the person who drove."
)


@dataclass(frozen=True)
class ExportedModels:
    """The scored models of one source."""

    source: str
    models: list[str]
    partial: set[str]
    """As things stand now, which may be later than the last run."""
    partly_judged: set[str]


def exported_results(project: Project, request: ExportRequest, stages: Sequence[Stage[Any]]) -> FilesByFormat:
    """Each scored source's tables, figures, answers and run folders. `stages` end with the leaderboard."""
    if not request.wants(*TABLE_FORMATS, FIGURE_FORMAT, ANSWER_FORMAT, RUN_FORMAT):
        return {}
    if not (selection := list(_selection(project, request, stages))):
        return {}
    runs = _run_files(project, selection, request)
    for chosen in selection:
        unfinished = {"results": chosen.partial}
        if runs:
            unfinished["reasoning scores"] = chosen.partly_judged - chosen.partial
        for what, models in unfinished.items():
            if names := ", ".join(sorted(models.intersection(chosen.models))):
                labelled = f"the {what} of {names} on {chosen.source} are labelled partial"
                request.warn(f"{labelled}. `drivebench run` finishes them.")
    folders = [_folder(project, chosen, request.warn) for chosen in selection]
    files = table_files(folders)
    shown = {folder.name: titled(folder.stored, project.config.titles) for folder in folders}
    leaderboards = {
        source: tables[LEADERBOARD.name] for source, tables in shown.items() if tables[LEADERBOARD.name]
    }
    notes = {
        source: caveats(project, source) + benchmark_of(project, source).notes(shown[source])
        for source in leaderboards
    }
    if len(leaderboards) > 1:
        table = across_sources(leaderboards, notes)
        files["markdown"] = [*files["markdown"], (("all_sources.md",), markdown(table))]
        files["latex"] = [*files["latex"], (("all_sources.tex",), latex(table))]
    files[FIGURE_FORMAT] = _figure_files(project, shown, notes, request.warn)
    files[ANSWER_FORMAT] = [partial(_write_answers, project, selection)]
    return runs | files


def caveats(project: Project, source: str) -> list[str]:
    """What a reader of any exported table should know about a source."""
    lake, within, notes = project.lake, Partition(source), []
    if any(row["synthetic"] for row in lake.read_columns(RECORDS, within, "synthetic")):
        notes.append(_SYNTHETIC)
    if any(row["author"] == "simulator" for row in lake.read_columns(QA, within, "author")):
        notes.append(_SIMULATED)
    return notes + incomplete_notes([dict(row) for row in lake.read(LEADERBOARD, within)])


def _figure_files(
    project: Project,
    shown: Mapping[str, SummaryRows],
    notes: Mapping[str, Sequence[str]],
    warn: Callable[[str], None],
) -> Iterator[File]:
    titles, missing = project.config.titles, set[str]()
    tags = {titles[model]: entry.tags for model, entry in project.config.all_models.items()}
    for source in notes:
        for name, chart in figures(source, shown[source], tags, notes[source]):
            project.on_progress(f"Drawing the figure {name} of {source}", 0, 0)
            missing |= missing_letters(chart)
            yield from (((source, f"{name}.{extension}"), data) for extension, data in figure_files(chart))
    if missing:
        letters = first_few(sorted(missing), 8)
        warn(
            f"the figures' font lacks {letters}, so they appear as empty boxes. Use other letters in titles "
            "and tags."
        )


def _write_answers(project: Project, selection: Sequence[ExportedModels], folder: Path) -> Written:
    jobs = [
        partial(_write_answer_file, chosen=chosen, model=model, folder=folder)
        for chosen in selection
        for model in chosen.models
    ]
    written: Written = []
    work_s = _ANSWER_S * sum(file.n_rows for _, file in project.lake.files(PREDICTIONS))
    share_out(project, "Writing the answers", jobs, lambda _, own: written.extend(own), work_s)
    return written


def _write_answer_file(project: Project, chosen: ExportedModels, model: str, folder: Path) -> Written:
    """A table with a row for each task that a model was scored on, answered or not."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from drivebench_pipeline.storage.parquet import encode, from_arrow, to_arrow

    def read(tables: Sequence[Table[Any]], *names: str) -> pa.Table:
        """An empty file of each table supplies the columns that an earlier release did not write."""
        stored = map(project.contents, project.file_keys(tables, Partition(chosen.source, model=model)))
        parts = [to_arrow(data, names) for data in (*(encode(table, []) for table in tables), *stored)]
        return pa.concat_tables(parts, promote_options="default").select(names)

    rows = read([SCORES, VARIANT_SCORES, TRAJECTORY_SCORES], *ANSWER_KEY, *_SCORE_COLUMNS)
    questions = read([QA], *QUESTION_KEY, "question", "question_in_words")
    rows = rows.join(questions, list(QUESTION_KEY), use_threads=False)
    rows = rows.join(read([PREDICTIONS], *ANSWER_KEY, *_REPLY_COLUMNS), list(ANSWER_KEY), use_threads=False)
    rows = rows.sort_by([(name, "ascending") for name in ANSWER_KEY])
    columns = {name: rows[name] for name in rows.column_names}
    columns["error"] = pa.array(map(scrubber(project), rows["error"].to_pylist()), pa.string())
    for name in _REPLY_COLUMNS:  # A missing answer may have a reply to an earlier wording.
        columns[name] = pc.if_else(pc.equal(rows["status"], "missing"), None, columns[name])
    labels = {"model": model, "source": chosen.source, "partial": model in chosen.partial}
    table = pa.table({name: pa.repeat(value, len(rows)) for name, value in labels.items()} | columns)
    return write_files(folder, [((chosen.source, f"{model}.parquet"), from_arrow(table))])


def _run_files(
    project: Project, selection: Sequence[ExportedModels], request: ExportRequest
) -> FilesByFormat:
    by_benchmark = defaultdict(list)
    for chosen in selection if request.wants(RUN_FORMAT) else ():
        by_benchmark[type(benchmark_of(project, chosen.source))].append(chosen)
    if not request.formats and any(kind.has_files_per_sample for kind in by_benchmark):
        project.on_notice(
            "CausalDriveBench's run folders hold several files for each model and sample, so they are left "
            f"out. `--format {RUN_FORMAT}` writes them."
        )
        return {}
    runs = [
        files for kind, own in by_benchmark.items() if (files := kind.run_files(project, own)) is not None
    ]
    return {RUN_FORMAT: chain(*runs)} if runs else {}


def _selection(
    project: Project, request: ExportRequest, stages: Sequence[Stage[Any]]
) -> Iterator[ExportedModels]:
    known, tables = catalog(project), (SCORES, TRAJECTORY_SCORES)
    for source in (name for name in known.names if known.is_among(name, request.sources or None)):
        models = models_for(project, source)
        scored = [
            model
            for model in sorted(models)
            if (not request.models or model in request.models)
            and any(project.lake.files(table, Partition(source, model=model)) for table in tables)
        ]
        if scored:
            unfinished = unfinished_models(project, stages, source)
            undone = {model for model in models if model in unfinished or EVERY_MODEL in unfinished}
            yield ExportedModels(source, scored, undone, partly_judged(project, source))


def _folder(project: Project, chosen: ExportedModels, warn: Callable[[str], None]) -> TableFolder:
    source, models = chosen.source, {*chosen.models, None}
    benchmark, summaries = benchmark_of(project, source), (*SUMMARY_TABLES, *all_summary_tables())
    tables = {
        name: [row for row in rows if row["model"] in models or row.get("versus") in chosen.models]
        for name, rows in summary_rows(project, source, summaries, chosen.partial).items()
    }
    lacking = metric_fingerprints(project).keys() - {row["metric"] for row in tables[METRICS.name]}
    for name in sorted(lacking) if tables[LEADERBOARD.name] else ():
        warn(
            f"the metric {name} is left out for {source}. `drivebench run` computes it, or says why it "
            "cannot."
        )
    shown = titled(tables, project.config.titles)
    printed = dict(summary_tables(benchmark, source, shown, caveats(project, source)))
    return TableFolder(source, printed, tables, for_paper=paper_tables(source, printed, shown))
