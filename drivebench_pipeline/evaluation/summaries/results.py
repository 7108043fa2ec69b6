"""Load a source's scores as pandas frames, one set for each model, whatever blocks they were stored in.

Text columns are categoricals, and models share the columns in which they agree, so that a million scores fit
in little memory. pandas is imported only when a frame is read, which a run with nothing stale never does.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from drivebench_pipeline.config.models import BaselineEntry, ModelEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.statistics import Integers
from drivebench_pipeline.domain.tables import QUESTION_KEY, UNKNOWN, Json, Table
from drivebench_pipeline.domain.tasks import QUESTION_FAULTS
from drivebench_pipeline.evaluation.benchmark import Benchmark, benchmark_of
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
    dimensions: Sequence[str] = Benchmark.dimensions
    """The columns of `questions` that accuracy is broken down by."""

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
        rows = self.questions.drop(columns="counted_answers").reindex(counted.index)
        accepted = rows["accepted_answers"].tolist()
        correct = np.array([a in right for a, right in zip(counted.tolist(), accepted, strict=True)], bool)
        predicted = counted.astype("category").array
        predicted = predicted.set_categories(list(filter(None, predicted.categories)))
        return rows.assign(predicted=predicted, correct=correct).reset_index(drop=True).rename_axis("row")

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
        is_cut_off = ((rows["ending"] == "truncated") & (rows["status"] != "unscored")).to_numpy()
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


class FrameReader:
    """Reads a table into frames, for model after model. A column that is as in the last frame is shared."""

    def __init__(self, project: ProjectReader, table: Table[Any], *columns: str) -> None:
        from drivebench_pipeline.storage.parquet import encode, to_arrow

        self.table, self._project = table, project
        self._names = columns or [name for name in table.row.model_fields if name not in _UNUSED_COLUMNS]
        self._empty = to_arrow(encode(table, []), self._names)
        self._last: dict[str, tuple[pa.Array, pd.Series]] = {}

    def read(self, files: Iterable[DataFile]) -> "pd.DataFrame":
        """The files' rows, in key order."""
        import pandas as pd
        import pyarrow as pa
        import pyarrow.compute as pc

        from drivebench_pipeline.storage.parquet import to_arrow

        parts = [to_arrow(self._project.contents(file.key), self._names) for file in files]
        rows = pa.concat_tables(parts or [self._empty], promote_options="default")
        order = pc.sort_indices(rows, [(name, "ascending") for name in self.table.key if name in self._names])
        for name in self._names:
            column = rows[name].take(order).combine_chunks()
            if name not in self._last or not column.equals(self._last[name][0]):
                self._last[name] = column, _as_series(column)
        return pd.DataFrame({name: series for name, (_, series) in self._last.items()}, copy=False)


def load_scores(project: ProjectReader, source: str, unfinished: Sequence[str]) -> list[ModelScores]:
    """The configured models' scores, in the order of their names."""
    within, key = Partition(source), list(QUESTION_KEY)
    known_scenes = sorted(catalog(project).scenes(source).keys() - {UNKNOWN})
    scene_numbers = {scene_id: number for number, scene_id in enumerate(known_scenes)}
    blocks = catalog(project).blocks(source)
    groups = FrameReader(project, QUESTION_GROUPS).read(
        file for _, file in project.files(QUESTION_GROUPS, within)
    )
    has_marks, groups = any(groups["subject_class"].cat.categories), groups.set_index(key)
    readers = [FrameReader(project, table) for table in (SCORES, VARIANT_SCORES, TRAJECTORY_SCORES)]

    def read(reader: FrameReader, model: str) -> "pd.DataFrame":
        files = project.files(reader.table, Partition(source, model=model))
        return reader.read(file for at, file in files if at.model == model and at.block in blocks)

    def scores_of(model: str) -> ModelScores:
        questions, variants, trajectories = (read(reader, model) for reader in readers)
        own_groups = groups.reindex(questions[key].set_index(key).index)
        entry = project.config.all_models[model]
        return ModelScores(
            model=model,
            entry=entry,
            partial=model in unfinished or EVERY_MODEL in unfinished,
            questions=_with_booleans(questions).assign(
                **{name: column.array for name, column in own_groups.items()}
            ),
            variants=_with_booleans(variants)[
                ~variants["variant"].isin(QUESTION_FAULTS) & (variants["status"] != "unscored")
            ],
            trajectories=trajectories[trajectories["repeat"] == 0],
            scene_numbers=scene_numbers,
            refer=refer_of(project, entry) if has_marks else None,
            dimensions=benchmark_of(project, source).dimensions,
        )

    return [scores_of(model) for model in sorted(models_for(project, source))]


def refer_of(project: Context, entry: ModelEntry) -> Refer | None:
    """How a model is told what a question is about; None if it has no preset."""
    if (preset := preset_of(project, entry)) is None:
        return None
    return "words" if preset.refers_in_words else "mark"


def first(rows: "pd.DataFrame", name: str) -> Any:
    """A categorical column's value in the first row, with None for null."""
    column = rows[name].array
    return None if column.codes[0] < 0 else column[0]


def _with_booleans(rows: "pd.DataFrame") -> "pd.DataFrame":
    """Make `correct` plain booleans. An unscored row, where it is null, has no counted answer."""
    return rows.assign(correct=rows["correct"].eq(True))


def _as_series(column: "pa.Array") -> "pd.Series":
    """Text and whole numbers as a categorical with sorted categories, and lists as shared tuples."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_list(column.type):
        has_items = pc.greater(pc.list_value_length(column), 0)
        joined = _as_series(pc.if_else(has_items, pc.binary_join(column, _BETWEEN_ITEMS), None)).array
        lists = [*(tuple(text.split(_BETWEEN_ITEMS)) for text in joined.categories), ()]
        return pd.Series(np.fromiter(lists, object)[joined.codes])
    if column.type in (pa.float64(), pa.bool_()):
        return column.to_pandas()
    distinct = column.unique().drop_null().sort()
    codes = pc.index_in(column, distinct).fill_null(-1).to_numpy()
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(distinct.to_pylist(), dtype=object)))
