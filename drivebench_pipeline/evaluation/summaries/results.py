"""Load a source's scores as pandas frames, one set for each model, whatever blocks they were stored in.

Text columns are categoricals that all models share, so that a million scores fit in little memory. pandas is
imported only when a frame is read, which a run with nothing stale never does.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from drivebench_pipeline.config.models import BaselineEntry, ModelEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.question_faults import QUESTION_FAULTS
from drivebench_pipeline.domain.statistics import Integers
from drivebench_pipeline.domain.tables import QUESTION_KEY, UNKNOWN, Json, Table
from drivebench_pipeline.evaluation.summaries.notes import EVERY_MODEL
from drivebench_pipeline.evaluation.tables import (
    MANY_UNREAD,
    QUESTION_GROUPS,
    SCORES,
    TRAJECTORY_SCORES,
    VARIANT_SCORES,
    Flag,
    Refer,
)
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.selection import models_for
from drivebench_pipeline.project import Context, ProjectReader
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import DataFile, Partition

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_UNUSED_COLUMNS = {"waypoints", "flags", "grade", "horizon_s", "qa_predicted", "divergence_m"}
_FAILURES = ("missing", "error", "unparsed", "pending")
_BETWEEN_ITEMS = "\0"


@dataclass(frozen=True)
class ModelScores:
    """One model's scores on one source, in key order."""

    model: str
    entry: ModelEntry
    partial: bool
    questions: "pd.DataFrame"
    """The rows of `scores`, with the columns of `question_groups`."""
    variants: "pd.DataFrame"
    """Rotations and repeats, without faults."""
    trajectories: "pd.DataFrame"
    """Without repeats."""
    scene_numbers: Mapping[str, int]
    refer: Refer | None = None

    @property
    def is_baseline(self) -> bool:
        return isinstance(self.entry, BaselineEntry)

    @cached_property
    def question_labels(self) -> Json:
        return self.labels(self.questions)

    def answers(self) -> "pd.DataFrame":
        """The answers that the protocol counts, each in a row of its own. Metrics are worked out from these.

        Under `strict` that is one for each question. Under `upstream` a question may have none or several.
        """
        counted = self.questions["counted_answers"].explode().dropna()
        rows = self.questions.take(counted.index).drop(columns="counted_answers")
        accepted = rows["accepted_answers"].tolist()
        correct = np.array([a in right for a, right in zip(counted.tolist(), accepted, strict=True)], bool)
        predicted = counted.astype("category").array
        rows = rows.assign(predicted=predicted.set_categories(list(filter(None, predicted.categories))))
        return rows.assign(correct=correct).reset_index(drop=True).rename_axis("row")

    def labels(self, rows: "pd.DataFrame") -> Json:
        """The fields of a `Summary` of these rows."""
        return {
            "model": self.model,
            "partial": self.partial,
            "protocol": first(rows, "protocol"),
            "benchmark_fingerprint": fingerprint(rows["benchmark_fingerprint"].to_numpy().tolist()),
        }

    def reply_counts(self, rows: "pd.DataFrame") -> Json:
        """The fields of a `RankedSummary` of these rows, apart from its labels and rank."""
        statuses = rows["status"].value_counts(sort=False).to_dict()
        is_cut_off = (rows["ending"] == "truncated").to_numpy()
        n_replies = statuses.get("ok", 0) + statuses.get("unparsed", 0)
        # A reply that is unread because it was cut off raises only the first flag.
        n_unread = ((rows["status"] == "unparsed").to_numpy() & ~is_cut_off).sum()
        raised: dict[Flag, object] = {
            "cut_off": is_cut_off.any(),
            "unread": n_unread and n_unread >= MANY_UNREAD * n_replies,
        }
        return {f"n_{status}": statuses.get(status, 0) for status in _FAILURES} | {
            "baseline": self.is_baseline,
            "preset": first(rows, "preset"),
            "refer": self.refer,
            "flags": [flag for flag, is_raised in raised.items() if is_raised],
            "n_replies": n_replies,
            "n_truncated": int(is_cut_off.sum()),
        }

    def scenes(self, rows: "pd.DataFrame") -> Integers:
        """A number for each row's scene, in the order of their ids; negative where it is unknown."""
        scenes = rows["scene_id"].array
        numbers = [self.scene_numbers.get(scene_id, -1) for scene_id in scenes.categories.tolist()]
        return np.asarray(np.array(numbers, dtype=np.int64)[scenes.codes])


def load_scores(project: ProjectReader, source: str, unfinished: Sequence[str]) -> list[ModelScores]:
    """The configured models' scores, in the order of their names."""
    import pandas as pd

    within, models = Partition(source), sorted(models_for(project, source))
    known_scenes = sorted(catalog(project).scenes(source).keys() - {UNKNOWN})
    scene_numbers = {scene_id: number for number, scene_id in enumerate(known_scenes)}
    blocks = catalog(project).blocks(source)

    def read(table: Table[Any]) -> pd.DataFrame:
        files = [
            (p, file) for p, file in project.files(table, within) if p.block in blocks and p.model in models
        ]
        return read_frame(project, table, files)

    questions, variants, trajectories = read(SCORES), read(VARIANT_SCORES), read(TRAJECTORY_SCORES)
    groups = read_frame(project, QUESTION_GROUPS, project.files(QUESTION_GROUPS, within)).drop(
        columns="model"
    )
    keys = pd.MultiIndex.from_frame(questions[list(QUESTION_KEY)])
    joined = groups.set_index(list(QUESTION_KEY)).reindex(keys)
    questions = questions.assign(**{name: column.array for name, column in joined.items()})
    variants = variants[~variants["variant"].isin(QUESTION_FAULTS)]
    trajectories = trajectories[trajectories["repeat"] == 0]
    has_marks = any(groups["subject_class"].cat.categories)

    def scores_of(model: str) -> ModelScores:
        entry, is_partial = project.config.all_models[model], bool({model, EVERY_MODEL} & set(unfinished))
        own, asked_again, paths = (
            rows[rows["model"] == model].reset_index(drop=True)
            for rows in (questions, variants, trajectories)
        )
        refer = refer_of(project, entry) if has_marks else None
        return ModelScores(model, entry, is_partial, own, asked_again, paths, scene_numbers, refer)

    return list(map(scores_of, models))


def refer_of(project: Context, entry: ModelEntry) -> Refer | None:
    """How a model is told what a question is about; None if it has no preset."""
    if (preset := preset_of(project, entry)) is None:
        return None
    return "words" if preset.refers_in_words else "mark"


def first(rows: "pd.DataFrame", name: str) -> Any:
    """A categorical column's value in the first row, with None for null."""
    column = rows[name].array
    return None if column.codes[0] < 0 else column[0]


def read_frame(
    project: ProjectReader, table: Table[Any], files: Iterable[tuple[Partition, DataFile]], *columns: str
) -> "pd.DataFrame":
    """These files of a table as one frame with a `model` column, by model and then in key order.

    Text and whole numbers are categoricals, with their categories sorted. A list becomes a tuple.
    """
    import pyarrow as pa

    from drivebench_pipeline.storage.parquet import encode, to_arrow

    names = columns or [name for name in table.row.model_fields if name not in _UNUSED_COLUMNS]
    empty, keys_by_model = to_arrow(encode(table, []), names), defaultdict(list)
    for partition, file in files:
        keys_by_model[partition.model].append(file.key)

    def rows_of(model: str) -> pa.Table:
        rows = pa.concat_tables(
            [empty, *(to_arrow(project.contents(k), names) for k in keys_by_model[model])]
        )
        rows = rows.sort_by([(name, "ascending") for name in table.key if name in names])
        rows = rows.append_column("model", pa.repeat(model, len(rows)))
        return pa.table({name: _encoded(rows[name].combine_chunks()) for name in rows.column_names})

    frame = pa.concat_tables(map(rows_of, sorted(keys_by_model) or [""])).to_pandas(use_threads=False)
    for name, column in frame.select_dtypes("category").items():
        frame[name] = column.cat.reorder_categories(column.cat.categories.sort_values())
    for name in [field.name for field in empty.schema if pa.types.is_list(field.type)]:
        lists = [*(tuple(joined.split(_BETWEEN_ITEMS)) for joined in frame[name].cat.categories), ()]
        frame[name] = np.fromiter(lists, object)[frame[name].cat.codes]
    return frame


def _encoded(column: "pa.Array") -> "pa.Array":
    """A column that holds each distinct value once. A list is joined into text, or is null if it is empty."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_list(column.type):
        has_items = pc.greater(pc.list_value_length(column), 0)
        column = pc.if_else(has_items, pc.binary_join(column, _BETWEEN_ITEMS), None)
    return column if column.type in (pa.float64(), pa.bool_()) else column.dictionary_encode()
