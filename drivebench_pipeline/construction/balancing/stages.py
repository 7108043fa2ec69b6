"""The stages that balance the candidates, and check the benchmark that is left."""

from collections.abc import Iterable, Mapping
from importlib import import_module

from drivebench_pipeline.construction.authors import is_release
from drivebench_pipeline.construction.balancing.checks import KEPT_CHECKS, benchmark_checks
from drivebench_pipeline.construction.balancing.rules import balance
from drivebench_pipeline.construction.balancing.tables import BENCHMARK_CHECKS, QA_DROPPED
from drivebench_pipeline.construction.verification.review_files import is_rejected, question_review_settings
from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.domain.questions import QA, QA_CANDIDATES, Question
from drivebench_pipeline.domain.records import RECORDS, Record
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Problem, by_sample
from drivebench_pipeline.engine.stage import BlockStage, Result, SourceStage, Unit
from drivebench_pipeline.engine.staleness import partition_inputs
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

Job = tuple[list[Question], list[str]]
"""A sample's candidates, and the ids of those that reviewers rejected."""


class QaStage(BlockStage[Job]):
    name = "qa"
    version = 3
    reads = (QA_CANDIDATES,)
    writes = (QA, QA_DROPPED)
    unit_columns = SAMPLE_KEY

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        if is_release(project, partition.source):
            return {}
        reviews = question_review_settings(project, partition)
        return {"balancing": project.config.questions.balance, "reviews": reviews}

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Job]]:
        is_built = not is_release(project, partition.source)
        for key, rows in by_sample(project.lake.read(QA_CANDIDATES, partition)).items():
            rejected = [q.question_id for q in rows if is_built and is_rejected(project, partition.source, q)]
            balancing = is_built and project.config.questions.balance
            yield Unit(
                key, {"candidates": rows, "reviews": rejected, "balancing": balancing}, (rows, rejected)
            )

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Job]) -> Result:
        if is_release(project, partition.source):
            return Result(unit.key, {QA: unit.payload[0]})
        kept, dropped = balance(*unit.payload, is_on=project.config.questions.balance)
        return Result(unit.key, {QA: kept, QA_DROPPED: dropped})


class ChecksStage(SourceStage[None]):
    name = "benchmark_checks"
    version = 3
    reads = (QA, QA_CANDIDATES, RECORDS)
    writes = (BENCHMARK_CHECKS,)
    unit_columns = ()
    head_start = QA, 2000

    def load_libraries(self) -> None:
        import_module("sklearn.ensemble")

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[None]]:
        return [Unit((), partition_inputs(project, self, partition), None)]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[None]) -> Result:
        """The checks assume one key a question, so CoLT-Drive's decisions get none."""
        lake, rungs = project.lake, candidate_rungs(project, partition.source)
        questions = (q for _, file in lake.files(QA, partition) for q in lake.read_file(QA, file))
        checks = benchmark_checks(questions, rungs, recordings_in(project, partition.source)) if rungs else []
        failed = [c for c in checks if c.passed is False and (c.blocking or c.name in KEPT_CHECKS)]
        warnings = [Problem(item=check.name, severity="warning", message=check.detail) for check in failed]
        return Result(unit.key, {BENCHMARK_CHECKS: checks}, warnings)


def recordings_in(project: Project, source: str) -> dict[str, str]:
    """The recording that each scene was cut from."""
    rows = project.lake.read_columns(RECORDS, Partition(source), "scene_id", "log_id")
    return {row["scene_id"]: Record.model_construct(**row).recording for row in rows}


def candidate_rungs(project: Project, source: str) -> list[int | None]:
    """The rung of each candidate that has one key."""
    lake = project.lake
    return [
        row["rung"]
        for _, file in lake.files(QA_CANDIDATES, Partition(source))
        for row in lake.read_file_columns(file, ("answer_format", "rung"))
        if row["answer_format"] != DECISION
    ]
