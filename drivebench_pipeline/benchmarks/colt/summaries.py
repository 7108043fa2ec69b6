"""Whether a decision changes when the object calls for it, and holds when only the traffic changes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from drivebench_pipeline.benchmarks.colt.source import open_split
from drivebench_pipeline.benchmarks.colt.stage import setup_of
from drivebench_pipeline.benchmarks.colt.tables import (
    DECISION_LEADERBOARD,
    DECISIONS,
    SPLIT_CONSISTENCY,
    DecisionLeaderboardRow,
    SplitConsistency,
)
from drivebench_pipeline.domain.decisions import HARMLESS
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.statistics import interval, ratio, scene_totals
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Rows
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.summaries.notes import EVERY_MODEL
from drivebench_pipeline.evaluation.summaries.results import ModelScores
from drivebench_pipeline.evaluation.tables import SCORES
from drivebench_pipeline.models.selection import models_for
from drivebench_pipeline.project import ProjectReader
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.lake import EVERYTHING
from drivebench_pipeline.storage.manifests import Partition

if TYPE_CHECKING:
    import pandas as pd


def decision_settings(inputs: Inputs) -> Mapping[str, object]:
    """What `decision_summaries` depends on besides the source's own scores."""
    models = models_for(inputs, inputs.source)
    others = {
        other: [
            inputs.file_keys((RECORDS, SCORES), Partition(other)),
            sorted(_lagging_models(inputs, other).intersection(models)),
        ]
        for other in _other_sources(inputs, inputs.source)
    }
    return {
        "set-up": {model: setup_of(inputs, model, inputs.source) for model in models},
        "other splits": others,
    }


def decision_summaries(inputs: Inputs, results: Sequence[ModelScores]) -> Rows:
    """The rows of `decision_leaderboard` and `split_consistency`."""
    split = open_split(inputs, inputs.source)
    answering = [found for found in results if len(found.questions)]
    twins = {
        other: _lagging_models(inputs, other)
        for other in _other_sources(inputs, inputs.source)
        if split.split
        and not {row["split"] for row in inputs.read_columns(RECORDS, Partition(other), "split")}
        & {split.split, None}
    }
    return {
        DECISION_LEADERBOARD: [
            DecisionLeaderboardRow(**standing(found), **asdict(setup_of(inputs, found.model, inputs.source)))
            for found in answering
        ],
        SPLIT_CONSISTENCY: [
            row
            for other, lagging in twins.items()
            for found in answering
            for row in _consistency(inputs, found, other, lags=found.model in lagging)
        ],
    }


def standing(results: ModelScores) -> Json:
    """A model's hold, update and joint scores. A sample without a category is in neither group."""
    rows = results.questions
    harmless = rows[rows["category"] == HARMLESS]
    harmful = rows[rows["category"].notna() & (rows["category"] != HARMLESS)]
    fields = results.question_labels | {
        "baseline": results.is_baseline,
        "flags": results.reply_counts(rows)["flags"],
        "accuracy": sum(rows["correct"]) / len(rows),
    }
    for name, share, totals in (
        ("hold", "hold_rate", _totals(results, harmless, harmless["correct"])),
        ("update", "update_rate", _totals(results, harmful, harmful["correct"])),
        ("joint", "joint_score", _contrasts(harmless, harmful)),
    ):
        n_right, n = totals.sum(axis=0).tolist()
        low, high = interval(totals, ratio)
        fields |= {f"n_{name}": int(n), share: n_right / n if n else None}
        fields |= {f"{name}_ci_low": low, f"{name}_ci_high": high}
    return fields


def _totals(results: ModelScores, rows: "pd.DataFrame", hits: Sequence[bool]) -> Floats:
    return scene_totals(results.scenes(rows), np.column_stack([hits, np.ones(len(rows))]))


def _contrasts(harmless: "pd.DataFrame", harmful: "pd.DataFrame") -> Floats:
    """For each scene with contrasts: those with both decisions right, and all of them."""
    tallies: dict[str, list[Counter[tuple[frozenset[str], bool]]]] = defaultdict(
        lambda: [Counter(), Counter()]
    )
    for group, rows in enumerate((harmless, harmful)):
        for row in rows.to_dict("records"):
            tallies[row["scene_id"]][group][frozenset(row["accepted_answers"]), row["correct"]] += 1
    totals = np.zeros((len(tallies), 2))
    for scene, (_, (holds, updates)) in enumerate(sorted(tallies.items())):
        for (held, is_held), n_holds in holds.items():
            for (updated, is_updated), n_updates in updates.items():
                if held.isdisjoint(updated):
                    totals[scene] += n_holds * n_updates * np.array([is_held and is_updated, 1])
    return totals[totals[:, 1] > 0]


def _consistency(
    project: ProjectReader, results: ModelScores, other: str, *, lags: bool
) -> Iterator[SplitConsistency]:
    within = Partition(other, model=results.model)
    theirs = {
        row["pair_id"]: row for row in project.read_columns(SCORES, within, "pair_id", "predicted", "correct")
    }
    if not len(rows := results.questions[results.questions["pair_id"].isin(list(theirs))]):
        return
    ours = rows.astype(object).where(rows.notna(), None).to_dict("records")
    twins = [(row, theirs[row["pair_id"]]) for row in ours]
    same = [row["predicted"] is not None and row["predicted"] == twin["predicted"] for row, twin in twins]
    low, high = interval(_totals(results, rows, same), ratio)
    labels: Json = results.question_labels | {"partial": results.partial or lags}
    yield SplitConsistency(
        **labels,
        other_source=other,
        n=len(rows),
        same_decision=sum(same) / len(rows),
        ci_low=low,
        ci_high=high,
        both_correct=sum(row["correct"] and twin["correct"] for row, twin in twins) / len(rows),
        accuracy=sum(rows["correct"]) / len(rows),
        other_accuracy=sum(twin["correct"] for _, twin in twins) / len(rows),
    )


def _other_sources(project: ProjectReader, source: str) -> list[str]:
    """The other splits. They are found in the lake, since `--source` may leave their entries unopened."""
    return sorted({partition.source for partition, _ in project.files(DECISIONS, EVERYTHING)} - {source})


def _lagging_models(inputs: Inputs, other: str) -> set[str]:
    """The models whose scores on the other split are not known to be whole and current."""
    lagging = {partition.model for partition, _ in inputs.files(SCORES, Partition(other))}
    if other in catalog(inputs).opened_names:
        return lagging - _finished(inputs, other)
    # Stored outputs note the rows that suit no opened source, so it may be current alone or among the rest.
    for sources in ((inputs.source, *_other_sources(inputs, inputs.source)), (other,)):
        if lagging:
            lagging -= _finished(inputs.narrowed_to(sources), other)
    return lagging


def _finished(inputs: Inputs, source: str) -> set[str]:
    try:
        if source not in catalog(inputs).opened_names:
            return set()
        unfinished = inputs.unfinished_models(source)
        return set() if EVERY_MODEL in unfinished else set(models_for(inputs, source)) - set(unfinished)
    except InputError:  # Its inputs cannot be read to tell.
        return set()
