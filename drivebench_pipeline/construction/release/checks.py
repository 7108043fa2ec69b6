"""What stops a release. All of it is found before a file is written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from drivebench_pipeline.construction.balancing.checks import benchmark_checks
from drivebench_pipeline.construction.balancing.stages import candidate_rungs
from drivebench_pipeline.construction.balancing.tables import BenchmarkCheck
from drivebench_pipeline.construction.graphs.validity import violations
from drivebench_pipeline.construction.release.contents import Release, ReleasedSample
from drivebench_pipeline.domain.questions import CfTrajectory, Question
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.engine.staleness import is_earlier_edition, why_stale, why_unfinished
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project

_ALL_BUILT = "the whole build"
_MOST_OPTIONS = 4
_FAULTS_SHOWN = 5
_LOCAL_PATH = re.compile(
    r"(?<![\w/.:~)-])(?:~/[\w.-]+|/[\w.-]+/[\w.-]+|[A-Za-z]:[/\\][\w.-]+|\\\\[\w.-]+\\|file:/)[\w./\\-]*"
)
_MEND = (
    "Correct or reject these with `drivebench review` (an imported release: in its files), then run again."
)
ChecksByPart = Mapping[str, Sequence[BenchmarkCheck]]
"""The statistical checks of each source, and of the built ones together if there are several."""


class BlockedError(InputError):
    """The tables are sound enough to score on, but not to publish."""


def require_current(project: Project, stages: Sequence[Stage[Any]], sources: Sequence[str]) -> None:
    """Refuse a source in which any of these stages is stale or partial."""
    for source in sources:
        why = why_unfinished if is_earlier_edition(project, stages, source) else why_stale
        for stage in stages:
            for partition in stage.partitions(project, source):
                if reasons := why(project, stage, partition):
                    problem = (
                        f"`{stage.name}` is stale or partial for {partition.source} ({', '.join(reasons)})"
                    )
                    remedy = "Finish it with `drivebench run`, without --limit or --scene."
                    raise BlockedError(source, problem, remedy)


def require_valid(release: Release) -> None:
    """Refuse a release that is empty, repeats a sample, or has an invalid row or a local path."""
    if not any(item.questions for item in release.items):
        remedy = (
            "The graphs may still need `drivebench review`. The tables `qa_dropped` and `problems` say what "
            "was left out."
        )
        raise BlockedError("the release", "would hold no question", remedy)
    seen: dict[str, str] = {}
    for source, items in release.by_source.items():
        for item in items:
            if (other := seen.setdefault(item.name, source)) != source:
                remedy = (
                    "Export one of them with --source, or add `extends:` with the imported source's name to "
                    "the built one."
                )
                raise BlockedError(source, f"has the sample {item.name}, as {other} does", remedy)
        if faults := [f"{item.name}: {fault}" for item in items for fault in _faults(item)]:
            raise BlockedError(source, f"is invalid: {first_few(faults, _FAULTS_SHOWN, '; ')}", _MEND)


def leak_findings(release: Release) -> ChecksByPart:
    """Check each source for leaks, and the built ones together.

    A small source's leak would drown among the others, and a slight one shows only in all of them.
    """
    findings, built = {}, []
    recordings = {item.record.scene_id: item.recording for item in release.items}
    for source, items in release.by_source.items():
        if questions := [question for item in items for question in item.questions]:
            rungs = [] if items[0].imported else candidate_rungs(release.project, source)
            findings[source] = benchmark_checks(questions, rungs, recordings)
            built += [] if items[0].imported else [questions]
    if len(built) > 1:
        findings[_ALL_BUILT] = benchmark_checks(chain.from_iterable(built), recordings=recordings)
    return findings


def leaks(findings: ChecksByPart) -> dict[str, list[BenchmarkCheck]]:
    """The blocking checks that failed, for each part that has any."""
    failed = {
        part: [c for c in checks if c.blocking and c.passed is False] for part, checks in findings.items()
    }
    return {part: checks for part, checks in failed.items() if checks}


def require_no_leak(findings: ChecksByPart) -> None:
    """Refuse a release that leaks its answers."""
    for part, checks in leaks(findings).items():
        remedy = (
            "Turn `questions.balance` on, or reword the author's prompts. Neither changes an imported "
            "release. To export it anyway, use `--allow-leaks`, and the release's README will say so."
        )
        raise BlockedError(part, f"leaks its answers. {' '.join(check.detail for check in checks)}", remedy)


def _faults(item: ReleasedSample) -> Iterator[str]:
    """A sample's faults. An imported graph that breaks the schema is none: the card counts it."""
    if item.graph and not item.imported:
        yield from (f"graph: {fault}" for fault in violations(item.graph))
    ids = [question.question_id for question in item.questions]
    for question in item.questions:
        if ids.count(question.question_id) > 1:
            yield f"{question.question_id}: its id is used twice"
        yield from (f"{question.question_id}: {fault}" for fault in _question_faults(question))
    for path in item.trajectories:
        yield from (f"{path.question_id}: its trajectory {fault}" for fault in _path_faults(item, path, ids))
    for row in filter(None, [item.record, item.graph, *item.questions, *item.trajectories]):
        for place, text in _texts(row.model_dump(), getattr(row, "question_id", type(row).__name__.lower())):
            if found := _LOCAL_PATH.search(text):
                yield f"{place} holds the local path {found[0]}"


def _question_faults(question: Question) -> Iterator[str]:
    """What would make CausalDriveBench's loader skip a question in silence."""
    accepted, texts = set(question.accepted_answers), question.option_texts
    if not question.question.strip() or not question.reasoning.strip():
        yield "its text or reasoning is blank"
    if question.correct_answer not in accepted or not accepted <= set(question.choices):
        yield "its key is not among its choices"
    if question.answer_format == "mcq" and not 2 <= len(set(texts)) == len(texts) <= _MOST_OPTIONS:
        yield f"it needs 2 to {_MOST_OPTIONS} different options"


def _path_faults(item: ReleasedSample, path: CfTrajectory, question_ids: Sequence[str]) -> Iterator[str]:
    if path.question_id not in question_ids:
        yield "has no question"
    if failed := [result.name for result in path.checks if result.passed is False]:
        yield f"fails the physical checks ({', '.join(failed)})"
    elif not path.checks_passed and not item.imported:
        yield "has not passed the physical checks"


def _texts(value: object, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _texts(inner, f"{place}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, place)
