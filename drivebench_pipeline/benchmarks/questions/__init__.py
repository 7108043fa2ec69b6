"""Your own questions: a table of them with pictures, and the scoring of numbers and free text."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from drivebench_pipeline.sources.base import Source, SourceContext, SourceKind


class QuestionsEntry(SourceKind):
    """One table with a question and its answer in each row."""

    kind: Literal["questions"]
    images: str | None = None
    """The folder that pictures' paths start at, and that none may lead out of. By default the table's."""
    tolerance: float = Field(default=0, ge=0, allow_inf_nan=False)
    relative_tolerance: float = Field(default=0, ge=0, le=1)

    holds = "benchmark"
    benchmark = "drivebench_pipeline.benchmarks.questions.benchmark.QuestionsBenchmark"
    title = "tables of questions"
    path_hint = "Give one CSV, Excel, JSON or Parquet file with the columns `question` and `answer`."

    @classmethod
    def recognises(cls, path: Path) -> bool:
        from drivebench_pipeline.benchmarks.questions.source import holds_questions

        return holds_questions(path)

    def open(self, context: SourceContext) -> dict[str, Source]:
        from drivebench_pipeline.benchmarks.questions.source import TableSource

        images = context.resolve(self.images) if self.images else context.path.parent
        return {"": TableSource(self, context.path, images)} if context.path.is_file() else {}
