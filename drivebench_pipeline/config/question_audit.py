"""The `question_audit` section. Without it, no faulted request is made."""

from pydantic import Field

from drivebench_pipeline.config.section import Section
from drivebench_pipeline.domain.question_audits import QUESTION_FAULTS, QuestionFault
from drivebench_pipeline.domain.records import CameraName

KEY = "question_audit"


class QuestionAudit(Section):
    models: list[str] | None = Field(default=None, min_length=1)
    sources: list[str] | None = Field(default=None, min_length=1)
    faults: list[QuestionFault] = Field(default=list(QUESTION_FAULTS), min_length=1)
    kept_cameras: list[CameraName] = Field(default=["cam_front"], min_length=1)
    held_out: str | None = None

    @property
    def ordered_faults(self) -> list[QuestionFault]:
        return [fault for fault in QUESTION_FAULTS if fault in self.faults]
