"""CoLT-Drive's results as printed tables, and as the files that its own code writes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from drivebench_pipeline.benchmarks.colt.source import ColtSource, open_split
from drivebench_pipeline.benchmarks.colt.tables import DECISION_LEADERBOARD, DECISIONS, Decision
from drivebench_pipeline.domain.decisions import ACTIONS, actions_of
from drivebench_pipeline.domain.predictions import PREDICTIONS, Prediction
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.evaluation.export import ExportedModels
from drivebench_pipeline.evaluation.privacy import published, scrubber
from drivebench_pipeline.evaluation.tables import SCORES, Score
from drivebench_pipeline.models.outputs.rows import ERROR_PREFIX
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import PrintedTable, Record, bracketed, model_name, percent
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File, json_file

_MEANINGS = (
    "Hold is the accuracy on harmless objects, and Update is the accuracy on the rest. Joint is the share "
    "of scenes with one of each right, where they call for different actions. A constant answer scores 0 "
    "there."
)
_RESULTS_FILE = "results.json"
_CACHE_VERSION = 2
_NO_READING = "There is no response to read."


def decision_tables(
    source: str, tables: Mapping[str, Sequence[Record]]
) -> Iterator[tuple[str, PrintedTable]]:
    """A printed table for each of these tables that has rows, under the same name."""
    if rows := sorted(tables["decision_leaderboard"], key=lambda row: (row["partial"], -row["accuracy"])):
        lines = [
            [
                model_name(row),
                *(percent(row[name]) for name in ("accuracy", "hold_rate", "update_rate", "joint_score")),
                bracketed(row["joint_ci_low"], row["joint_ci_high"], 100, 1),
            ]
            for row in rows
        ]
        header = ["Model", "Accuracy", "Hold", "Update", "Joint", "Its interval"]
        yield (
            "decision_leaderboard",
            PrintedTable(f"Decisions (%) on {source}", header, lines, [_MEANINGS, *setup_notes(rows)]),
        )
    if rows := list(tables["split_consistency"]):
        lines = [
            [
                *(model_name(row), row["other_source"], str(row["n"]), percent(row["same_decision"])),
                *(bracketed(row["ci_low"], row["ci_high"], 100, 1), percent(row["both_correct"])),
            ]
            for row in rows
        ]
        header = ["Model", "With", "n", "Same decision", "Its interval", "Both right"]
        yield (
            "split_consistency",
            PrintedTable(f"Consistency (%) of {source} with the other split", header, lines, []),
        )


def setup_notes(rows: Sequence[Record]) -> list[str]:
    """How each model's set-up differs from the published one."""
    alike = defaultdict(list)
    for row in rows:
        alike["; ".join(row["differences"])].append(row["model"])
    return [
        f"Unlike the published set-up, for {', '.join(models)}: {how}."
        for how, models in alike.items()
        if how
    ]


def decision_files(project: Project, selected: ExportedModels) -> Iterator[File]:
    """A folder for each model, with every sample of the split in the manifest's order."""
    split = open_split(project, selected.source)
    lake, order = project.lake, {sample_id: place for place, sample_id in enumerate(split.sample_ids)}
    standings = {row.model: row for row in lake.read(DECISION_LEADERBOARD, Partition(selected.source))}
    scrub = scrubber(project)
    for model in selected.models:
        within = Partition(selected.source, model=model)
        scores = sorted(lake.read(SCORES, within), key=lambda score: order.get(score.sample_id, len(order)))
        scored = {score.answer_key for score in scores if score.status != "missing"}
        decisions = {row.answer_key: row for row in lake.read(DECISIONS, within) if row.answer_key in scored}
        replies = {row.answer_key: published(project, row) for row in lake.read(PREDICTIONS, within)}
        samples = [_verdict(score, decisions.get(score.answer_key), split) for score in scores]
        ours = standings[model].model_dump() if model in standings else {}
        ours |= {"reader": scrub(ours["reader"])} if ours else {}
        for sample in (sample for sample in samples if sample["judge_failed"]):
            sample["judge_reasoning"] = scrub(sample["judge_reasoning"])
        run: Json = {"data_dir": split.split or split.folder.name}
        summary = {
            "results_file": _RESULTS_FILE,
            **run,
            "judge_model": ours.get("reader") or "rules",
            "variant": ours.get("prompt") or "complex",
            "cache_version": _CACHE_VERSION,
            **_tally(samples, "pair_accuracy"),
            "judge_failed": sum(sample["judge_failed"] for sample in samples),
            "missing_decision_count": sum(not sample["decision_found"] for sample in samples),
            "category_breakdown": _breakdown(samples, "obstacle_category"),
            "position_breakdown": _breakdown(samples, "position"),
        }
        responses = [
            _labels(score) | {"response": text, "inference_time_s": reply.latency_s, "ending": reply.ending}
            for score in scores
            if (reply := replies.get(score.answer_key)) and (text := _response(reply)) is not None
        ]
        run |= {"model": model, "prompt": summary["variant"], "prompt_sha256": ours.get("prompt_sha256")}
        run |= {"total_samples": len(responses), "expected_samples": len(scores)}
        for name, content in {
            "summary.json": summary | ours | {"partial": model in selected.partial},
            "per_sample.json": samples,
            _RESULTS_FILE: {"summary": run, "samples": responses},
        }.items():
            yield (selected.source, model, name), json_file(content)


def _response(reply: Prediction) -> str | None:
    return (
        f"{ERROR_PREFIX} {(reply.error or '').removeprefix(ERROR_PREFIX).strip()}"
        if reply.status == "error"
        else reply.response
    )


def _labels(score: Score) -> Json:
    return {
        "sample_id": score.sample_id,
        "obstacle_type": score.obstacle_type or "",
        "obstacle_category": score.category or "",
        "position": score.position or "",
    }


def _verdict(score: Score, decision: Decision | None, split: ColtSource) -> Json:
    actions = {axis: (decision and getattr(decision, f"{axis}_action")) or "none" for axis in ACTIONS}
    filled = decision.filled if decision else []
    return _labels(score) | {
        "scene_id": score.scene_id,
        "version": (split.split or "").replace("v", "v_", 1),
        "gt_pairs": [actions_of(answer) for answer in score.accepted_answers],
        **{f"pred_{axis}": action for axis, action in actions.items()},
        **{f"pred_{axis}_pre_fill": "none" if axis in filled else action for axis, action in actions.items()},
        "missing_axis_filled": filled,
        "pair_match": score.correct,
        "judge_reasoning": decision.reason if decision else _NO_READING,
        "judge_failed": bool(decision and decision.reader_failed),
        "decision_found": bool(decision and decision.excerpt),
        "decision_snippet": decision.excerpt if decision else "",
        "judge_time_s": round((decision and decision.latency_s) or 0.0, 2),
        "status": score.status,
    }


def _tally(samples: Sequence[Json], name: str) -> Json:
    correct = sum(sample["pair_match"] for sample in samples)
    return {"correct": correct, "total": len(samples), name: round(100 * correct / len(samples), 2)}


def _breakdown(samples: Sequence[Json], key: str) -> Json:
    groups = defaultdict(list)
    for sample in samples:
        groups[sample[key] or "unknown"].append(sample)
    return {name: _tally(group, "accuracy") for name, group in sorted(groups.items())}
