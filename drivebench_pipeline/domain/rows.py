"""What all rows share. A row class is its table's schema: field types and descriptions reach Parquet,
Dagster and the data dictionary. `source`, `model` and `block` are partition columns, so no row has them.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Task = Literal["qa", "bte", "cte"]
BTE_QUESTION_ID = "traj_BTE"
BASE_VARIANT = "base"

Json = dict[str, Any]
SampleKey = tuple[str, str]


class Row(BaseModel):
    """An immutable row, or a struct inside one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class SampleRow(Row):
    scene_id: str = Field(description="The drive, such as `nuscenes-scene-0072`.")
    sample_id: str = Field(description="The moment in the drive, such as `SAMPLED_1`.")

    @property
    def sample_key(self) -> SampleKey:
        return self.scene_id, self.sample_id


S = TypeVar("S", bound=SampleRow)


def by_sample(rows: Iterable[S]) -> defaultdict[SampleKey, list[S]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.sample_key].append(row)
    return grouped


class QuestionRow(SampleRow):
    question_id: str = Field(description="Unique in its sample. The observed-trajectory task is `traj_BTE`.")

    @property
    def question_key(self) -> tuple[str, str, str]:
        return self.scene_id, self.sample_id, self.question_id


class AnswerRow(QuestionRow):
    task: Task = Field(description="A question, the observed trajectory or a counterfactual trajectory.")
    variant: str = Field(default=BASE_VARIANT, description="`base`, or the name of a rotation or fault.")
    repeat: int = Field(default=0, description="Counts from 0 when a question is asked several times.")

    @property
    def answer_key(self) -> tuple[str, str, str, str, str, int]:
        return *self.question_key, self.task, self.variant, self.repeat


class Problem(Row):
    item: str = Field(description="What it concerns: the item's key, joined by slashes.")
    severity: Literal["warning", "error"] = Field(description="An error makes `run` exit 1.")
    message: str = Field(description="What happened, and what to do about it.")
