"""What a source's first page loads: its summary tables, costs and labels; and its history."""

from collections import Counter, defaultdict
from typing import Any

from drivebench_pipeline.audits.questions import tables as question_audits
from drivebench_pipeline.construction.balancing.tables import BENCHMARK_CHECKS
from drivebench_pipeline.construction.categories import CATEGORIES, TITLES
from drivebench_pipeline.domain.graphs import SIMULATOR, SIMULATOR_BASIS
from drivebench_pipeline.domain.questions import QA, QA_CANDIDATES
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Json, Table
from drivebench_pipeline.engine.staleness import unfinished_models
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation import tables as scores
from drivebench_pipeline.evaluation.benchmark import all_summary_tables, benchmark_of
from drivebench_pipeline.evaluation.display import metric_cell
from drivebench_pipeline.evaluation.paper import curves
from drivebench_pipeline.evaluation.privacy import scrubber
from drivebench_pipeline.evaluation.summaries.metric_stage import current_metrics
from drivebench_pipeline.evaluation.summaries.notes import EVERY_MODEL, as_of_now, flag_notes
from drivebench_pipeline.evaluation.tables import ADE_CAP_M
from drivebench_pipeline.models.predictions import PredictionsStage
from drivebench_pipeline.models.spending import SPENDING
from drivebench_pipeline.pipeline.stages import stages_until
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.web.report.data import graphs_of, packed, rows_of, value_counts
from drivebench_pipeline.web.report.lists import dimension_key

_SUMMARY_TABLES: tuple[Table[Any], ...] = (
    scores.LEADERBOARD,
    scores.BREAKDOWNS,
    scores.ANSWER_DISTRIBUTION,
    scores.CONSISTENCY,
    scores.COMPARISONS,
    scores.TRAJECTORY_LEADERBOARD,
    scores.CORRELATIONS,
    BENCHMARK_CHECKS,
    *all_summary_tables(),
    question_audits.FAULT_COSTS,
    question_audits.MASK_CONTRASTS,
    question_audits.AUDITED_MODELS,
    question_audits.SUBSET_VALIDATIONS,
)
"""Small tables that every page gets whole, by name."""
_HISTORY_COLUMNS = (
    *("run", "time", "source", "model", "title", "baseline", "partial", "flags", "refer"),
    *("accuracy", "ci_low", "ci_high", "n", "protocol", "benchmark_fingerprint"),
)
_SCORED: tuple[Table[Any], ...] = (scores.SCORES, scores.TRAJECTORY_SCORES)


def unfinished_now(project: Project, source: str) -> list[str] | None:
    """The models with work to do as things stand; None if the inputs cannot be read to tell."""
    try:
        if source in catalog(project).names:
            return unfinished_models(project, stages_until(scores.LEADERBOARD.name), source)
    except InputError:
        pass
    return None


def summary(project: Project, source: str, unfinished: list[str] | None, partly_judged: list[str]) -> Json:
    """Gather a source's summary tables, sizes and costs, with its unfinished models marked."""
    within = Partition(source)
    tables = {
        table.name: [as_of_now(row, unfinished or ()) for row in rows_of(project, table, within)]
        for table in _SUMMARY_TABLES
    }
    tables[scores.METRICS.name] = [
        row | {"shown": metric_cell(row)} for row in current_metrics(project, source)
    ]
    for row in tables[scores.BREAKDOWNS.name]:
        del row["benchmark_fingerprint"]
        row["dimension"] = dimension_key(row["dimension"])
    for row in (*tables[scores.LEADERBOARD.name], *tables[scores.TRAJECTORY_LEADERBOARD.name]):
        row["flag_notes"] = flag_notes([row])
    partial = {row["model"] for row in tables[scores.LEADERBOARD.name] if row["partial"]}
    answered = Counter[str]()
    for partition, statuses in value_counts(project, scores.SCORES, within, "status"):
        answered[partition.model] += statuses["ok"]
    for row in tables[scores.LEADERBOARD.name]:
        row["n_answered"] = answered[row["model"]]
    records = rows_of(project, RECORDS, within, "scene_id", "dataset", "synthetic")
    graphs = graphs_of(project, within, *SAMPLE_KEY, "author", "basis", "verified_by")
    in_use = [graph for graph in graphs.values() if graph["in_use"]]
    authors = Counter(row["author"] for row in rows_of(project, QA, within, "author"))
    bases = {graph["basis"] for graph in graphs.values()}
    if SIMULATOR in authors:
        bases.add(SIMULATOR_BASIS)
    benchmark = benchmark_of(project, source) if unfinished is not None else None
    return {name: packed(rows) for name, rows in tables.items()} | {
        "checked": unfinished is not None,
        "notes": benchmark.notes(tables) if benchmark else [],
        "counts_every_question": all(
            benchmark.protocols[row["protocol"]].counts_every_question
            if benchmark
            else row["protocol"] == "strict"
            for row in tables[scores.LEADERBOARD.name]
        ),
        "outdated": EVERY_MODEL in (unfinished or ()),
        "partly_judged": sorted(partial.union(partly_judged)),
        "datasets": sorted({record["dataset"] for record in records if not record["synthetic"]}),
        "synthetic": any(record["synthetic"] for record in records),
        "bases": sorted(bases),
        "n_scenes": len({record["scene_id"] for record in records}),
        "n_samples": len(records),
        "n_graphs": len(in_use),
        "n_verified": sum(bool(graph["verified_by"]) for graph in in_use),
        "n_questions": authors.total(),
        "n_candidates": sum(file.n_rows for _, file in project.lake.files(QA_CANDIDATES, within)),
        "categories": [(category.code, category.tests) for category in CATEGORIES],
        "category_titles": list(TITLES.items()),
        "models": sorted({p.model for table in _SCORED for p, _ in project.lake.files(table, within)}),
        "titles": list(project.config.titles.items()),
        "curves": _curves(project, {row["model"] for row in tables[scores.LEADERBOARD.name]}),
        "ade_cap_m": ADE_CAP_M,
        "costs": packed(_costs(project, source)),
    }


def history(project: Project, source: str) -> Json:
    """Gather a source's leaderboard after each run. The configuration behind it is not published."""
    rows = rows_of(project, scores.LEADERBOARD_HISTORY, Partition(), *_HISTORY_COLUMNS)
    return {"results": packed(row for row in rows if row.pop("source") == source)}


def _curves(project: Project, models: set[str]) -> list[Json]:
    tags = {model: entry.tags for model, entry in project.config.all_models.items() if model in models}
    return [
        vars(c) | {"lines": list(c.lines.items()), "labels": list(c.labels.items())} for c in curves(tags)
    ]


def _costs(project: Project, source: str) -> list[Json]:
    """All that was paid for each model and stage, superseded requests included."""
    bills = defaultdict(list)
    for bill in rows_of(project, SPENDING, Partition(), "source", "stage", "model", "cost_usd"):
        if bill["source"] == source:
            bills[bill["stage"], scrubber(project)(bill["model"])].append(bill["cost_usd"])
    return [
        {
            "stage": stage,
            "model": model,
            "for_answers": stage == PredictionsStage.name,
            "n_requests": len(costs),
            "n_unpriced": costs.count(None),
            "cost_usd": sum(filter(None, costs)),
        }
        for (stage, model), costs in sorted(bills.items())
    ]
