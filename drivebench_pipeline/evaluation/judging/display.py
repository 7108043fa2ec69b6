"""The judges' mean scores as printed tables."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from drivebench_pipeline.evaluation.display import kept_summary
from drivebench_pipeline.evaluation.judging.stage import partly_judged
from drivebench_pipeline.evaluation.judging.tables import JUDGED_SCORES
from drivebench_pipeline.evaluation.summaries.results import FrameReader
from drivebench_pipeline.evaluation.tables import LEADERBOARD
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import ABSENT, Printed, PrintedTable, model_name, number
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition

_GROUP = ["judge", "judge_fingerprint", "model", "dimension"]


def printed_results(project: Project) -> Iterator[Printed]:
    """A table for each source, judge and prompt, since their scores do not compare."""
    for source in catalog(project).names:
        within = Partition(source)
        totals = kept_summary(project, JUDGED_SCORES, within, partial(_source_totals, project, source))
        unfinished = partly_judged(project, source)
        unfinished |= {row.model for row in project.lake.read(LEADERBOARD, within) if row.partial}
        tables: dict[tuple[str, str], dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
        for judge, prompt, model, dimension, total, n_scored, n in totals:
            name = model_name(
                {"model": project.config.titles.get(model, model), "partial": model in unfinished}
            )
            nulls = f", {n - n_scored:,} null" if n > n_scored else ""
            mean = number(total / n_scored if n_scored else None)
            tables[judge, prompt][name][dimension] = f"{mean} (n={n_scored:,}{nulls})"
        for (judge, prompt), cells in tables.items():
            dimensions = sorted({dimension for row in cells.values() for dimension in row})
            rows = [[name, *(row.get(d, ABSENT) for d in dimensions)] for name, row in cells.items()]
            title = f"Reasoning on {source}, 0 to 2, judged by {judge} ({prompt[:8]})"
            yield PrintedTable(title, ["Model", *dimensions], rows)


def _source_totals(project: Project, source: str) -> list[Any]:
    """Each group's summed score, scores and rows. After an edit, only its own block is read again."""
    blocks = {Partition(source, at.block) for at, _ in project.lake.files(JUDGED_SCORES, Partition(source))}
    if not blocks:
        return []
    import pandas as pd

    totals = [kept_summary(project, JUDGED_SCORES, at, partial(_block_totals, project, at)) for at in blocks]
    rows = pd.DataFrame([row for block in totals for row in block], columns=[*_GROUP, "sum", "count", "size"])
    return list(rows.groupby(_GROUP, as_index=False).sum().to_dict("split")["data"])


def _block_totals(project: Project, block: Partition) -> list[Any]:
    import pandas as pd

    reader = FrameReader(project, JUDGED_SCORES, "judge", "judge_fingerprint", "dimension", "score")
    files = project.lake.files(JUDGED_SCORES, block)
    rows = pd.concat(
        reader.read([file]).astype({"score": float}).assign(model=at.model) for at, file in files
    )
    totals = rows.groupby(_GROUP, observed=True)["score"].agg(["sum", "count", "size"])
    return list(totals.reset_index().to_dict("split")["data"])
