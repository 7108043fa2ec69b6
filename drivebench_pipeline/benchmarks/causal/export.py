"""Write CausalDriveBench's run folder: prompts, outputs and the three tiers of reports."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from statistics import fmean

import orjson

from drivebench_pipeline.benchmarks.causal.run_files import (
    SampleResults,
    TaskResult,
    as_text,
    block_results,
    cell,
    counted_answers,
    eval_type,
    metrics,
    pair_metrics,
    prompt_lines,
    reasoning_scores,
    reply_lines,
    upstream_reasoning_score,
    waypoint_objects,
)
from drivebench_pipeline.benchmarks.causal.upstream import TIME_SLACK_S, output_lines
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.evaluation.export import ExportedModels
from drivebench_pipeline.evaluation.tables import TrajectoryScore
from drivebench_pipeline.files.names import escape_file_name
from drivebench_pipeline.models.outputs.rows import CTE_PREFIX
from drivebench_pipeline.models.presets import all_presets, preset_of
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File, json_file

SCHEMA_VERSION = "1.0"
_DEFAULT_PRESET = "default"
_STAMP = "19700101_000000"
"""Upstream's tools need a time in a run's name. A fixed one keeps the folder's path from export to export."""


def run_folders(project: Project, selection: Sequence[ExportedModels]) -> Iterator[File]:
    """Write a run for each model and entry under `sources:`, since two entries may hold the same scene."""
    for entry in project.config.sources:
        expanded = [selected for selected in selection if catalog(project).is_among(selected.source, [entry])]
        folders = _dataset_folders(project, [selected.source for selected in expanded])
        for model in sorted({model for selected in expanded for model in selected.models}):
            answered = [selected for selected in expanded if model in selected.models]
            run = _RunFolder(
                project,
                model,
                partial=any(model in selected.partial for selected in answered),
                partly_judged=any(model in selected.partly_judged for selected in answered),
            )
            for names, text in run.files({folders[s.source]: s.source for s in answered}):
                yield (entry, run.name, *names), text


def _dataset_folders(project: Project, sources: Sequence[str]) -> dict[str, str]:
    """`causal_<dataset>`, or `causal_<source>` where that would not tell sources apart."""
    datasets = {
        source: "_".join(
            sorted(
                {row["dataset"] for row in project.lake.read_columns(RECORDS, Partition(source), "dataset")}
            )
        )
        for source in sources
    }
    distinct = all(datasets.values()) and len(set(datasets.values())) == len(sources)
    return {source: f"causal_{datasets[source] if distinct else source}" for source in sources}


@dataclass
class _RunFolder:
    """The files of one model on the sources of one entry."""

    project: Project
    model: str
    partial: bool
    partly_judged: bool
    written_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def name(self) -> str:
        """The folder's name. Stored outputs take their preset from it, so it must not suggest another."""
        name, preset = (
            f"{self.model}_{_STAMP}",
            preset_of(self.project, self.project.config.all_models[self.model]),
        )
        own = preset.name if preset else _DEFAULT_PRESET
        suggested = [p for p in all_presets(self.project) if name.lower().startswith(f"{p.lower()}_")]
        return name if (suggested or [_DEFAULT_PRESET]) == [own] else f"{own}_{name}"

    def files(self, sources_by_folder: dict[str, str]) -> Iterator[File]:
        everything, summaries = [], []
        for dataset, source in sources_by_folder.items():
            blocks = (Partition(source, block, self.model) for block in catalog(self.project).blocks(source))
            samples = [sample for block in blocks for sample in block_results(self.project, block)]
            samples.sort(key=lambda sample: (sample.scene_id, sample.sample_id))
            yield from (((dataset, *names), text) for names, text in self._dataset_files(dataset, samples))
            everything += samples
            if _scored(samples):
                summaries.append(
                    {"dataset": dataset, "n_samples": len(_scored(samples)), **_summary(samples)}
                )
        if summaries:
            yield (
                ("report.json",),
                json_file(self._report("run", everything) | {"dataset_summaries": summaries}),
            )

    def _dataset_files(self, dataset: str, samples: Sequence[SampleResults]) -> Iterator[File]:
        path_reports = []
        for sample in samples:
            folder = sample.scene_id, sample.sample_id
            for prefix, items in (("", sample.questions), ("trajectory_", sample.trajectories)):
                if items:
                    yield (*folder, f"{prefix}prompts.jsonl"), _json_lines(prompt_lines(items, sample.images))
                    yield (
                        (*folder, f"{prefix}outputs.jsonl"),
                        _json_lines(reply_lines(items, self.written_at)),
                    )
            if _scored([sample]):
                details = {"dataset": dataset, "scene_id": sample.scene_id, "sample_id": sample.sample_id}
                results = [result for item in sample.questions for result in _qa_results(item)]
                yield (
                    (*folder, "report.json"),
                    json_file(self._report("sample", [sample]) | details | {"qa_results": results}),
                )
            if any(item.trajectory_score for item in sample.trajectories):
                path_reports.append(self._header(sample.trajectories) | _trajectory_report(sample))
                yield (*folder, "trajectory_report.json"), json_file(path_reports[-1])
        if path_reports:
            header = self._header([item for sample in samples for item in sample.trajectories])
            yield (
                ("trajectory_aggregate.json",),
                json_file(header | _trajectory_aggregate(path_reports)),
            )
        if scored := _scored(samples):
            totals = {
                "dataset": dataset,
                "n_scenes": len({s.scene_id for s in scored}),
                "n_samples": len(scored),
            }
            listed = {"sample_summaries": [_sample_summary(sample) for sample in scored]}
            yield ("report.json",), json_file(self._report("dataset", samples) | totals | listed)

    def _header(self, items: Sequence[TaskResult]) -> Json:
        """Upstream's first fields, and what its reports do not say."""
        rows = [row for item in items if (row := item.score or item.trajectory_score)]
        rows.sort(key=lambda row: row.answer_key)
        return {
            "schema_version": SCHEMA_VERSION,
            "generated_at": self.written_at.isoformat(),
            "run_name": self.name,
            "protocol": rows[0].protocol,
            "preset": rows[0].preset,
            "benchmark_fingerprint": fingerprint([row.benchmark_fingerprint for row in rows]),
            "partial": self.partial,
        }

    def _report(self, level: str, samples: Sequence[SampleResults]) -> Json:
        items = [item for sample in samples for item in sample.questions]
        header, label = self._header(items), {"partial": self.partial or self.partly_judged}
        judged = [summary | label for summary in reasoning_scores(item.marks for item in items)]
        answers = counted_answers(item.score for item in items if item.score)
        measured = metrics(answers, unanswered_is_negative=header["protocol"] == "upstream")
        return header | {
            "level": level,
            "n_questions": len(answers),
            "metrics": measured | upstream_reasoning_score(judged),
            "reasoning_scores": judged,
            **pair_metrics(item.score for item in items if item.score),
        }


def _scored(samples: Iterable[SampleResults]) -> list[SampleResults]:
    return [s for s in samples if any(item.score and item.score.counted_answers for item in s.questions)]


def _summary(samples: Iterable[SampleResults]) -> Json:
    overall = cell(
        counted_answers(item.score for sample in samples for item in sample.questions if item.score)
    )
    return {"n_questions": overall["n"], "accuracy": overall["accuracy"], "correct": overall["correct"]}


def _sample_summary(sample: SampleResults) -> Json:
    return {
        "scene_id": sample.scene_id,
        "sample_id": sample.sample_id,
        **_summary([sample]),
        "report_path": "/".join(map(escape_file_name, (sample.scene_id, sample.sample_id, "report.json"))),
    }


def _qa_results(item: TaskResult) -> Iterator[Json]:
    score, question = item.score, item.task.question
    if score is None or question is None:
        return
    texts = [""] * len(score.counted_answers) + output_lines(item.prediction)
    for answer, text in zip(
        counted_answers([score]), texts[len(texts) - len(score.counted_answers) :], strict=True
    ):
        yield {
            "question_id": item.question_id,
            "qa_type": score.qa_type,
            "answer_format": score.answer_format,
            "question_text": question.question,
            "options": question.options or [],
            "reasoning": question.reasoning,
            "predicted": answer.answer,
            "ground_truth": score.correct_answer,
            "correct": answer.correct,
            "raw_output_text": text,
            "question_type": as_text(score.category),
            "graph_structure": as_text(score.graph_structure),
            "rung": as_text(score.rung),
            "causal_status": as_text(score.causal_status),
            "inference_time_s": item.prediction and item.prediction.latency_s,
        }


def _json_lines(values: Iterable[Json]) -> str:
    return "".join(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE).decode() for value in values)


def _trajectory_report(sample: SampleResults) -> Json:
    results = [
        _trajectory_result(item, item.trajectory_score)
        for item in sample.trajectories
        if item.trajectory_score
    ]
    observed = next((result for result in results if result["eval_type"] == "BTE"), None)
    counterfactual = [result for result in results if result is not observed]
    return {
        "level": "sample",
        "scene_id": sample.scene_id,
        "sample_id": sample.sample_id,
        "bte": observed,
        "cte": counterfactual,
        "n_cte": len(counterfactual),
        "summary": {
            "bte_ade": observed and observed["ade"],
            "bte_grade": observed and observed["analysis"]["grade"],
            "cte_mean_ade": _ade_stats(counterfactual)["mean"],
            "cte_grades": _grades(counterfactual),
            "all_flags": sorted(set(_flags(counterfactual))),
        },
    }


def _trajectory_aggregate(reports: Sequence[Json]) -> Json:
    """Sum up trajectory reports. The failures that upstream leaves out are counted beside its means."""
    observed = [report["bte"] for report in reports if report["bte"]]
    counterfactual = [result for report in reports for result in report["cte"]]
    by_type = defaultdict(list)
    for result in counterfactual:
        by_type[result["eval_type"]].append(result)
    return {
        "n_samples": len(reports),
        "bte_ade_stats": _ade_stats(observed),
        "bte_grade_counts": _counts(_grades(observed)),
        "cte_ade_stats": {name: _ade_stats(by_type[name]) for name in sorted(by_type)},
        "cte_grade_counts": _counts(_grades(counterfactual)),
        "cte_flag_counts": _counts(_flags(counterfactual)),
        "bte_status_counts": _counts(result["status"] for result in observed),
        "cte_status_counts": _counts(result["status"] for result in counterfactual),
    }


def _trajectory_result(item: TaskResult, score: TrajectoryScore) -> Json:
    first_s, last_s = min(item.task.times_s), max(item.task.times_s)
    result = {
        "question_id": item.question_id,
        "eval_type": eval_type(item),
        "status": score.status,
        "frame": score.frame,
        "parse_success": bool(score.waypoints),
        "ade": score.ade_m,
        "fde": score.fde_m,
        "n_waypoints_gt": len(item.task.truth),
        "n_waypoints_pred": len(score.waypoints),
        "n_eval_points": sum(
            first_s - TIME_SLACK_S <= p.t_s <= last_s + TIME_SLACK_S for p in score.waypoints
        ),
        "gt_t_range": [first_s, last_s],
        "analysis": {"grade": score.grade, "flags": score.flags, "divergence_m": score.divergence_m},
        "ground_truth_waypoints": waypoint_objects(item.task.truth),
        "predicted_waypoints": waypoint_objects(score.waypoints),
    }
    if score.task == "bte":
        return result
    return result | {
        "parent_question_id": item.question_id.removeprefix(CTE_PREFIX),
        "vqa_answer_cte": score.predicted,
        "vqa_answer_original": score.qa_predicted,
        "vqa_answer_correct": score.correct,
    }


def _ade_stats(results: Sequence[Json]) -> Json:
    errors_m = [result["ade"] for result in results if result["ade"] is not None]
    if not errors_m:
        return {"n": 0, "mean": None, "min": None, "max": None}
    stats = {"mean": fmean(errors_m), "min": min(errors_m), "max": max(errors_m)}
    return {"n": len(errors_m)} | {name: round(value, 4) for name, value in stats.items()}


def _grades(results: Iterable[Json]) -> list[str]:
    return [result["analysis"]["grade"] for result in results if result["analysis"]["grade"]]


def _flags(results: Iterable[Json]) -> list[str]:
    return [flag for result in results for flag in result["analysis"]["flags"]]


def _counts(values: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(values).items()))
