"""The stages that balance the candidates, and check the benchmark that is left."""

from collections.abc import Iterable, Mapping
from typing import Any

from drivebench_pipeline.construction.balancing.checks import KEPT_CHECKS, benchmark_checks
from drivebench_pipeline.construction.balancing.rules import balance
from drivebench_pipeline.construction.balancing.tables import BENCHMARK_CHECKS, QA_DROPPED
from drivebench_pipeline.construction.verification.review_files import block_files, is_rejected
from drivebench_pipeline.domain.questions import CLOSED_FORMATS, QA, QA_CANDIDATES, Question
from drivebench_pipeline.domain.records import RECORDS, Record
from drivebench_pipeline.domain.tables import QUESTION_KEY, SAMPLE_KEY, Problem, Table, by_sample
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_BLOCK, PER_SOURCE, Result, Stage, Unit
from drivebench_pipeline.project import ProjectReader
from drivebench_pipeline.sources.catalog import is_imported
from drivebench_pipeline.storage.manifests import Partition

_Candidates = tuple[list[Question], list[str]]
"""A sample's candidates, and the ids of those that reviewers rejected."""


class QaStage(Stage[_Candidates]):
    """Chooses which of each sample's candidates become the benchmark. A release's stay as published."""

    name = "qa"
    version = 3
    partitioning = PER_BLOCK
    reads = (QA_CANDIDATES,)
    reads_files = ("reviews",)
    writes = (QA, QA_DROPPED)
    unit_columns = SAMPLE_KEY

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        if is_imported(inputs, inputs.source):
            return {}
        return {
            "balancing": inputs.config.questions.balance,
            "reviews": block_files(inputs, inputs.partition),
        }

    def units(self, inputs: Inputs) -> Iterable[Unit[_Candidates]]:
        is_built = not is_imported(inputs, inputs.source)
        for key, rows in by_sample(inputs.rows(QA_CANDIDATES)).items():
            rejected = [q.question_id for q in rows if is_built and is_rejected(inputs, inputs.source, q)]
            balancing = is_built and inputs.config.questions.balance
            made_from = {"candidates": rows, "reviews": rejected, "balancing": balancing}
            yield Unit(key, made_from, (rows, rejected))

    def compute_one(self, inputs: Inputs, unit: Unit[_Candidates]) -> Result:
        if is_imported(inputs, inputs.source):
            return Result(unit.key, {QA: unit.payload[0]})
        kept, dropped = balance(*unit.payload, is_on=inputs.config.questions.balance)
        return Result(unit.key, {QA: kept, QA_DROPPED: dropped})


class BenchmarkChecksStage(Stage[None]):
    """Checks whether a source's questions can be answered without looking."""

    name = "benchmark_checks"
    version = 4
    partitioning = PER_SOURCE
    writes = (BENCHMARK_CHECKS,)

    def __init__(self, groups: Table[Any]) -> None:
        """`groups` is the table whose `position_only` says which questions a mark's place gives away."""
        self._groups = groups
        self.reads = (QA, QA_CANDIDATES, groups)

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        """The checks assume one key a question, so only Yes/No and multiple choice get them."""
        rungs = candidate_rungs(inputs, inputs.source)
        questions = (
            q
            for block, _ in inputs.files(QA, inputs.partition)
            for q in inputs.read(QA, block)
            if q.is_closed
        )
        solved = {
            (row["scene_id"], row["sample_id"], row["question_id"]): row["position_only"] == "solved"
            for row in inputs.columns(self._groups, *QUESTION_KEY, "position_only")
            if row["position_only"]
        }
        checks = benchmark_checks(questions, rungs, solved_by_position=solved) if rungs else []
        failed = [c for c in checks if c.passed is False and (c.blocking or c.name in KEPT_CHECKS)]
        warnings = [Problem(item=check.name, severity="warning", message=check.detail) for check in failed]
        return Result(unit.key, {BENCHMARK_CHECKS: checks}, warnings)


def recordings_in(project: ProjectReader, source: str) -> dict[str, str]:
    """The recording that each scene was cut from."""
    rows = project.read_columns(RECORDS, Partition(source), "scene_id", "log_id")
    return {row["scene_id"]: Record.model_construct(**row).recording for row in rows}


def candidate_rungs(project: ProjectReader, source: str) -> list[int | None]:
    """The rung of each candidate that has one key."""
    return [
        row["rung"]
        for block, _ in project.files(QA_CANDIDATES, Partition(source))
        for row in project.read_columns(QA_CANDIDATES, block, "answer_format", "rung")
        if row["answer_format"] in CLOSED_FORMATS
    ]
