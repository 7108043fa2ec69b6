"""The features that have results to show: what `run` prints at its end, and what `export` writes.

To add one, lay each table out once, as a `PrintedTable`, in the feature's `display.py`. Write
`printed_results` for the terminal and `exported_results` for `export`, and list the two in `RESULTS`.
`table_files` turns a `TableFolder` into Markdown, LaTeX and CSV, and `figure_files` a chart into PDF and PNG.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from drivebench_pipeline.audits.questions import display as question_audits
from drivebench_pipeline.closed_loop.routes import display as routes
from drivebench_pipeline.closed_loop.styles import display as styles
from drivebench_pipeline.domain.tables import Table
from drivebench_pipeline.domain.text import counted
from drivebench_pipeline.evaluation import display as scores
from drivebench_pipeline.evaluation import export as score_files
from drivebench_pipeline.evaluation.judging import display as judgements
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES
from drivebench_pipeline.evaluation.tables import LEADERBOARD
from drivebench_pipeline.models.spending import SPENDING
from drivebench_pipeline.pipeline.stages import FAULT_COSTS, STAGES, Stages, stages_until
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import Printed, dollars
from drivebench_pipeline.reporting.export import TABLE_FORMATS, ExportRequest, FilesByFormat
from drivebench_pipeline.storage.cache import kept
from drivebench_pipeline.storage.manifests import DataFile


@dataclass(frozen=True)
class ResultDisplay:
    """How one feature offers its results."""

    printed: Callable[[Project], Iterable[Printed]]
    """Its tables and remarks for the terminal."""
    exported: Callable[[Project, ExportRequest], FilesByFormat] | None = None
    """Its files, in only those formats for which it has results."""
    needs: Table[Any] | None = None
    """A run that ends before this table prints nothing of it."""


def _printed_spending(project: Project) -> Iterator[Printed]:
    def totals(file: DataFile) -> tuple[int, int, float]:
        costs_usd = [row["cost_usd"] for row in project.lake.read_file_columns(file, ["cost_usd"])]
        return len(costs_usd), costs_usd.count(None), sum(filter(None, costs_usd))

    by_file = [
        kept(project.cache_dir, ("summaries", SPENDING.name, partition), file.key, partial(totals, file))
        for partition, file in project.lake.files(SPENDING)
    ]
    n_requests, n_unpriced, total_usd = map(sum, zip((0, 0, 0), *by_file, strict=True))
    if n_requests:
        unpriced = f", {n_unpriced:,} without a price" if n_unpriced else ""
        yield f"\nSpent so far: {dollars(total_usd)} on {counted(n_requests, 'request')}{unpriced}"


RESULTS = (
    ResultDisplay(
        scores.printed_results,
        partial(score_files.exported_results, stages=stages_until(LEADERBOARD.name)),
        needs=LEADERBOARD,
    ),
    ResultDisplay(judgements.printed_results, needs=JUDGED_SCORES),
    ResultDisplay(_printed_spending),
    ResultDisplay(
        partial(question_audits.printed_results, stage=FAULT_COSTS),
        partial(question_audits.exported_results, stage=FAULT_COSTS),
    ),
    ResultDisplay(routes.printed_results, routes.exported_results),
    ResultDisplay(styles.printed_results, styles.exported_results),
)
SCORE_FORMATS = (*TABLE_FORMATS, score_files.FIGURE_FORMAT, score_files.ANSWER_FORMAT, score_files.RUN_FORMAT)
RESULT_FORMATS: dict[str, Stages] = {
    question_audits.FORMAT: stages_until(FAULT_COSTS.name),
    **dict.fromkeys(SCORE_FORMATS, STAGES),
}
"""The formats that results are exported in, each with the stages that its files are made from."""
RESULT_ALIASES = {
    "results": SCORE_FORMATS,
    "md": ("markdown",),
    "tex": ("latex",),
    "subset": (question_audits.FORMAT,),
}


def printed_results(project: Project, stages: Stages) -> Iterator[Printed]:
    """What a run of these stages prints when it ends."""
    written = {table for stage in stages for table in stage.writes}
    for feature in RESULTS:
        if feature.needs is None or feature.needs in written:
            yield from feature.printed(project)


def exported_results(project: Project, request: ExportRequest) -> FilesByFormat:
    """Every feature's files, in the wanted formats for which there are results."""
    files: FilesByFormat = {}
    for feature in RESULTS:
        for name, own in feature.exported(project, request).items() if feature.exported else ():
            if request.wants(name):
                files[name] = chain(files.get(name, ()), own)
    return files
