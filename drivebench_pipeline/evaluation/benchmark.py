"""The interface through which shared code asks, scores, sums up and exports any benchmark."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, cast

from drivebench_pipeline.config.schema import ANSWER_READER
from drivebench_pipeline.config.sources import benchmark_classes
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.tables import QuestionKey, Table
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Rows, Stage
from drivebench_pipeline.evaluation.parsing.model_reader import Reader, configured_reader
from drivebench_pipeline.evaluation.protocols import ScoringProtocol, StrictProtocol
from drivebench_pipeline.evaluation.tables import (
    GROUP_DIMENSIONS,
    QUESTION_DIMENSIONS,
    READINGS,
    reading_fingerprint,
)
from drivebench_pipeline.models.asking import Asking, asking_for
from drivebench_pipeline.models.selection import models_for
from drivebench_pipeline.project import Context, Project
from drivebench_pipeline.reporting.display import PrintedTable, Record
from drivebench_pipeline.storage.output_folder import File, Writer

if TYPE_CHECKING:
    from drivebench_pipeline.evaluation.export import ExportedModels
    from drivebench_pipeline.evaluation.summaries.results import ModelScores

SummaryRows = Mapping[str, Sequence[Record]]
"""The rows of a source's summary tables, by table."""
Groups = Mapping[str, Mapping[QuestionKey, str]]
"""For each breakdown, the group of each question that has one."""
ReadingOf = Callable[[BenchmarkTask, Prediction | None], Any]
"""From a task and its response to the row that a stage made of them, or None."""


class Benchmark(Asking):
    """How one source's questions are asked and scored. A kind of source names its subclass.

    As it stands, it asks and scores Yes/No and multiple-choice questions about logged samples.
    """

    protocols: ClassVar[Mapping[str, type[ScoringProtocol]]] = {"strict": StrictProtocol}
    """By the value of `scoring.protocol`. Without a published scorer, `upstream` means `strict`."""
    stages: ClassVar[tuple[Stage[Any], ...]] = ()
    """Its own stages, which run after the models have answered and before their answers are scored."""
    reading_tables: ClassVar[tuple[Table[Any], ...]] = (READINGS,)
    """The tables that `readings` reads. Their rows have a `request_key` and a method `in_words`."""
    has_graphs: ClassVar[bool] = True
    """Whether judges can hold a response's reasoning against a causal graph."""
    has_files_per_sample: ClassVar[bool] = False
    """Whether its `run_files` are so many that they are written only when asked for by name."""
    dimensions: ClassVar[tuple[str, ...]] = (*QUESTION_DIMENSIONS, *GROUP_DIMENSIONS)
    """The columns of `scores` and `question_groups` that accuracy is broken down by."""
    headline: ClassVar[str | None] = None
    """The dimension whose groups are the exported leaderboard's columns, in place of rungs and types."""
    summary_tables: ClassVar[tuple[Table[Any], ...]] = ()
    """The tables that `summarise` fills. The terminal, the exports and the report are given their rows."""

    def reader(self, project: Context, source: str) -> Reader | None:
        """The model that reads the responses which the rules cannot, if there is one."""
        is_strict = project.config.scoring.protocol == "strict" or "upstream" not in self.protocols
        return configured_reader(project, source, ANSWER_READER) if is_strict else None

    def readings(self, inputs: Inputs) -> ReadingOf:
        """Look up each answer's row in `reading_tables`, which the protocol's `mark` is then given."""
        rows = inputs.rows(READINGS) if self.reader(inputs, inputs.source) else []
        found = {(row.answer_key, row.response_fingerprint): row for row in rows}
        return lambda task, reply: (
            found.get((task.answer_key, reading_fingerprint(reply))) if found and reply else None
        )

    def unscored_formats(self, inputs: Inputs) -> list[str]:
        """The formats of answer that nothing in the project can score. An audit pays for none of them."""
        return []

    def groups(self) -> Groups:
        """Breakdowns besides `dimensions`, by values that are in no table."""
        return {}

    def summary_settings(self, inputs: Inputs) -> Mapping[str, object]:
        """What `groups` and `summarise` depend on besides the source's scores."""
        return {}

    def summarise(self, inputs: Inputs, scores: Sequence["ModelScores"]) -> Rows:
        """The rows of `summary_tables`."""
        return {}

    def printed(self, source: str, tables: SummaryRows) -> Iterable[tuple[str, PrintedTable]]:
        """Those tables laid out for reading, each under its name."""
        return ()

    def notes(self, tables: SummaryRows) -> list[str]:
        """What a reader should know of its accuracy. Every table and figure of that says it."""
        return []

    @classmethod
    def run_files(
        cls, project: Project, selection: Sequence["ExportedModels"]
    ) -> Iterable[File | Writer] | None:
        """The results on its sources in its authors' own layout, if it has one, for the format `upstream`."""
        return None


def benchmark_of(project: Context, source: str) -> Benchmark:
    """A source's benchmark."""
    return cast(Benchmark, asking_for(project, source))


def all_benchmarks() -> list[type[Benchmark]]:
    """Every registered benchmark, loaded now. No module that they import may call this at its top level."""
    return benchmark_classes()


def all_reading_tables() -> tuple[Table[Any], ...]:
    """Every benchmark's `reading_tables`, each once."""
    return tuple(dict.fromkeys(table for found in all_benchmarks() for table in found.reading_tables))


def all_summary_tables() -> tuple[Table[Any], ...]:
    """Every benchmark's `summary_tables`, each once."""
    return tuple(dict.fromkeys(table for found in all_benchmarks() for table in found.summary_tables))


def models_read_into(table: Table[Any], project: Context, source: str) -> list[str]:
    """A source's models, if its benchmark is scored from this table. It partitions the table's stage."""
    return models_for(project, source) if table in benchmark_of(project, source).reading_tables else []
