"""Write CausalDriveBench's run folder: prompts, outputs and the three tiers of reports.

Each block's samples are written apart, perhaps by a worker. The reports above them are made from tallies.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import orjson

from drivebench_pipeline.benchmarks.causal.run_files import (
    ANALYSIS,
    BlockResults,
    Counted,
    SampleResults,
    TaskResult,
    UpstreamTask,
    Verdict,
    cell,
    counted_answers,
    metrics,
    pair_metrics,
    pair_outcomes,
    prompt_lines,
    reasoning_scores,
    reply_lines,
    upstream_reasoning_score,
)
from drivebench_pipeline.benchmarks.causal.upstream import TIME_SLACK_S, output_lines
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import Json, SampleKey
from drivebench_pipeline.engine.parallel import share_out
from drivebench_pipeline.evaluation.export import ExportedModels
from drivebench_pipeline.evaluation.tables import SCORES
from drivebench_pipeline.files.names import escape_file_name
from drivebench_pipeline.models.outputs.rows import CTE_PREFIX
from drivebench_pipeline.models.presets import all_presets, preset_of
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File, Written, json_file, write_files

SCHEMA_VERSION = "1.0"
_DEFAULT_PRESET = "default"
_STAMP = "19700101_000000"
"""Upstream's tools need a time in a run's name. A fixed one keeps the folder's path from export to export."""
_AGGREGATED = ("eval_type", "status", "ade", "analysis")
_ANSWER_S = 0.0002


def write_run_folders(project: Project, selection: Sequence[ExportedModels], folder: Path) -> Written:
    """Write a run for each model and entry under `sources:`, since two entries may hold the same scene."""
    runs, datasets = _runs(project, selection)
    places = [Partition(source, block) for source in datasets for block in catalog(project).blocks(source)]
    jobs = [
        partial(_write_block, block=block, dataset=datasets[block.source], runs=runs, folder=folder)
        for block in places
    ]
    written: Written = []
    tallies: dict[tuple[_RunFolder, str], _Tally] = defaultdict(_Tally)

    def take(number: int, made: tuple[Written, dict[_RunFolder, _Tally]]) -> None:
        written.extend(made[0])
        for run, tally in made[1].items():
            tallies[run, places[number].source].add(tally)

    n_answers = sum(file.n_rows for block in places for _, file in project.lake.files(SCORES, block))
    share_out(project, "Writing the run folders", jobs, take, _ANSWER_S * n_answers)
    for run in runs:
        own = {datasets[source]: tallies[run, source] for source in run.sources}
        written += write_files(folder, run.reports(own))
    return written


def _runs(project: Project, selection: Sequence[ExportedModels]) -> tuple[list["_RunFolder"], dict[str, str]]:
    """The run folders, and the name of each source's folder within them."""
    runs, datasets, now = [], dict[str, str](), datetime.now(UTC)
    for entry in project.config.sources:
        expanded = [selected for selected in selection if catalog(project).is_among(selected.source, [entry])]
        datasets |= _dataset_folders(project, [selected.source for selected in expanded])
        for model in sorted({model for selected in expanded for model in selected.models}):
            answered = [selected for selected in expanded if model in selected.models]
            run = _RunFolder(
                entry=entry,
                name=_run_name(project, model),
                model=model,
                sources=tuple(selected.source for selected in answered),
                partial=any(model in selected.partial for selected in answered),
                partly_judged=any(model in selected.partly_judged for selected in answered),
                generated_at=now.isoformat(),
                timestamp=f"{now:%Y-%m-%dT%H:%M:%SZ}",
            )
            runs.append(run)
    return runs, datasets


def _run_name(project: Project, model: str) -> str:
    """Stored outputs take their preset from their folder's name, so it must not suggest another."""
    name, preset = f"{model}_{_STAMP}", preset_of(project, project.config.all_models[model])
    own = preset.name if preset else _DEFAULT_PRESET
    suggested = [p for p in all_presets(project) if name.lower().startswith(f"{p.lower()}_")]
    return name if (suggested or [_DEFAULT_PRESET]) == [own] else f"{own}_{name}"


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


def _write_block(
    project: Project, block: Partition, dataset: str, runs: Sequence["_RunFolder"], folder: Path
) -> tuple[Written, dict["_RunFolder", "_Tally"]]:
    results, tallies = BlockResults(project, block), {r: _Tally() for r in runs if block.source in r.sources}
    files = (
        file
        for run, tally in tallies.items()
        for sample in results.of(run.model)
        for file in run.sample_files(dataset, sample, tally)
    )
    return write_files(folder, files), tallies


class _Scored(NamedTuple):
    """What one sample's questions, or its trajectories, were scored by."""

    sample: SampleKey
    protocol: str
    preset: str | None
    fingerprints: list[str]


@dataclass
class _Tally:
    """All that the reports need of some samples' results."""

    questions: list[_Scored] = field(default_factory=list)
    answers: Counter[Counted] = field(default_factory=Counter)
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    pairs: list[bool] = field(default_factory=list)
    summaries: list[Json] = field(default_factory=list)
    """One for each sample with an answer that counts."""
    trajectories: list[_Scored] = field(default_factory=list)
    paths: list[Json] = field(default_factory=list)

    def add(self, other: "_Tally") -> None:
        self.questions += other.questions
        self.answers.update(other.answers)
        self.verdicts.update(other.verdicts)
        self.pairs += other.pairs
        self.summaries += other.summaries
        self.trajectories += other.trajectories
        self.paths += other.paths

    def totals(self) -> Json:
        overall = cell(self.answers.total(), sum(n for answer, n in self.answers.items() if answer.correct))
        return {"n_questions": overall["n"], "accuracy": overall["accuracy"], "correct": overall["correct"]}


@dataclass(frozen=True)
class _RunFolder:
    """The files of one model on the sources of one entry."""

    entry: str
    name: str
    model: str
    sources: tuple[str, ...]
    partial: bool
    partly_judged: bool
    generated_at: str
    timestamp: str

    def sample_files(self, dataset: str, sample: SampleResults, tally: _Tally) -> Iterator[File]:
        """A sample's files. Its results are added to the tally."""
        key = sample.scene_id, sample.sample_id
        folder, ids = (self.entry, self.name, dataset, *key), {"scene_id": key[0], "sample_id": key[1]}
        for prefix, items in (("", sample.questions), ("trajectory_", sample.trajectories)):
            if items:
                yield (*folder, f"{prefix}prompts.jsonl"), _json_lines(prompt_lines(items, sample.images))
                yield (*folder, f"{prefix}outputs.jsonl"), _json_lines(reply_lines(items, self.timestamp))
        counted = [(item, counted_answers(item.score)) for item in sample.questions if item.score]
        own = _Tally(
            questions=_scored(key, sample.questions),
            answers=Counter([answer for _, answers in counted for answer in answers]),
            verdicts=Counter([verdict for item in sample.questions for verdict in item.verdicts]),
            pairs=pair_outcomes(item.score for item in sample.questions if item.score),
            trajectories=_scored(key, sample.trajectories),
        )
        if own.answers:
            results = [result for item, answers in counted for result in _qa_results(item, answers)]
            details = {"dataset": dataset, **ids, "qa_results": results}
            yield (*folder, "report.json"), json_file(self._report("sample", own) | details)
            path = "/".join(map(escape_file_name, (*key, "report.json")))
            own.summaries.append({**ids, **own.totals(), "report_path": path})
        if own.trajectories:
            results = [
                _trajectory_result(item.asked, item.score) for item in sample.trajectories if item.score
            ]
            report = self._header(own.trajectories) | {"level": "sample", **ids} | _trajectory_report(results)
            yield (*folder, "trajectory_report.json"), json_file(report)
            own.paths += ({name: result[name] for name in _AGGREGATED} for result in results)
        tally.add(own)

    def reports(self, tallies: dict[str, _Tally]) -> Iterator[File]:
        """The reports on each dataset's folder, from its tally, and on the whole run."""
        folder, everything, summaries = (self.entry, self.name), _Tally(), []
        for dataset, tally in tallies.items():
            everything.add(tally)
            if tally.trajectories:
                report = self._header(tally.trajectories) | {"n_samples": len(tally.trajectories)}
                report |= _trajectory_aggregate(tally.paths)
                yield (*folder, dataset, "trajectory_aggregate.json"), json_file(report)
            if listed := sorted(tally.summaries, key=lambda line: (line["scene_id"], line["sample_id"])):
                details = {
                    "dataset": dataset,
                    "n_scenes": len({line["scene_id"] for line in listed}),
                    "n_samples": len(listed),
                    "sample_summaries": listed,
                }
                yield (*folder, dataset, "report.json"), json_file(self._report("dataset", tally) | details)
                summaries.append({"dataset": dataset, "n_samples": len(listed), **tally.totals()})
        if summaries:
            report = self._report("run", everything) | {"dataset_summaries": summaries}
            yield (*folder, "report.json"), json_file(report)

    def _header(self, scored: Iterable[_Scored]) -> Json:
        """Upstream's first fields, and what its reports do not say."""
        ordered = sorted(scored, key=lambda own: own.sample)
        return {
            "schema_version": SCHEMA_VERSION,
            "generated_at": self.generated_at,
            "run_name": self.name,
            "protocol": ordered[0].protocol,
            "preset": ordered[0].preset,
            "benchmark_fingerprint": fingerprint([one for own in ordered for one in own.fingerprints]),
            "partial": self.partial,
        }

    def _report(self, level: str, tally: _Tally) -> Json:
        header, label = self._header(tally.questions), {"partial": self.partial or self.partly_judged}
        judged = [summary | label for summary in reasoning_scores(tally.verdicts)]
        measured = metrics(tally.answers, unanswered_is_negative=header["protocol"] == "upstream")
        return header | {
            "level": level,
            "n_questions": measured["overall"]["n"],
            "metrics": measured | upstream_reasoning_score(judged),
            "reasoning_scores": judged,
            **pair_metrics(tally.pairs),
        }


def _scored(sample: SampleKey, items: Iterable[TaskResult]) -> list[_Scored]:
    """A list of one, unless none of the items has a score."""
    scores = [item.score for item in sorted(items, key=lambda item: item.asked.key) if item.score]
    fingerprints = [score["benchmark_fingerprint"] for score in scores]
    return [_Scored(sample, first["protocol"], first["preset"], fingerprints) for first in scores[:1]]


def _qa_results(item: TaskResult, answers: Sequence[Counted]) -> Iterator[Json]:
    if (question := item.asked.task.question) is None:
        return
    texts = [""] * len(answers) + output_lines(item.prediction)
    for answer, text in zip(answers, texts[len(texts) - len(answers) :], strict=True):
        yield {
            "question_id": item.asked.question_id,
            "qa_type": answer.qa_type,
            "answer_format": answer.answer_format,
            "question_text": question.question,
            "options": question.options or [],
            "reasoning": question.reasoning,
            "predicted": answer.answer,
            "ground_truth": answer.truth,
            "correct": answer.correct,
            "raw_output_text": text,
            "question_type": answer.category,
            "graph_structure": answer.graph_structure,
            "rung": answer.rung,
            "causal_status": item.score and (item.score["causal_status"] or ""),
            "inference_time_s": item.prediction and item.prediction.latency_s,
        }


def _json_lines(values: Iterable[Json]) -> bytes:
    return b"".join([orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE) for value in values])


def _trajectory_report(results: Sequence[Json]) -> Json:
    observed = next((result for result in results if result["eval_type"] == "BTE"), None)
    counterfactual = [result for result in results if result is not observed]
    return {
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


def _trajectory_aggregate(results: Sequence[Json]) -> Json:
    """Sum up trajectories' results. The failures that upstream leaves out are counted beside its means."""
    observed = [result for result in results if result["eval_type"] == "BTE"]
    counterfactual = [result for result in results if result["eval_type"] != "BTE"]
    by_type = defaultdict(list)
    for result in counterfactual:
        by_type[result["eval_type"]].append(result)
    return {
        "bte_ade_stats": _ade_stats(observed),
        "bte_grade_counts": _counts(_grades(observed)),
        "cte_ade_stats": {name: _ade_stats(by_type[name]) for name in sorted(by_type)},
        "cte_grade_counts": _counts(_grades(counterfactual)),
        "cte_flag_counts": _counts(_flags(counterfactual)),
        "bte_status_counts": _counts(result["status"] for result in observed),
        "cte_status_counts": _counts(result["status"] for result in counterfactual),
    }


def _trajectory_result(asked: UpstreamTask, score: Json) -> Json:
    times_s, points = asked.fields["gt_timesteps"], score["waypoints"]
    first_s, last_s = min(times_s), max(times_s)
    result = {
        "question_id": asked.question_id,
        "eval_type": asked.fields["eval_type"],
        "status": score["status"],
        "frame": score["frame"],
        "parse_success": bool(points),
        "ade": score["ade_m"],
        "fde": score["fde_m"],
        "n_waypoints_gt": len(times_s),
        "n_waypoints_pred": len(points),
        "n_eval_points": sum(first_s - TIME_SLACK_S <= p["t_s"] <= last_s + TIME_SLACK_S for p in points),
        "gt_t_range": [first_s, last_s],
        "analysis": {name: score[name] for name in ANALYSIS},
        "ground_truth_waypoints": asked.fields["gt_waypoints"],
        "predicted_waypoints": [{"t": p["t_s"], "x": p["x_m"], "y": p["y_m"]} for p in points],
    }
    if score["task"] == "bte":
        return result
    return result | {
        "parent_question_id": asked.question_id.removeprefix(CTE_PREFIX),
        "vqa_answer_cte": score["predicted"],
        "vqa_answer_original": score["qa_predicted"],
        "vqa_answer_correct": score["correct"],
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
