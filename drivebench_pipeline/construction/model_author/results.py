"""What becomes of a unit, given the outcomes of its requests."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from drivebench_pipeline.construction.model_author.structured import Outcome
from drivebench_pipeline.domain.rows import Problem, Row
from drivebench_pipeline.engine.stage import Deferral, Result, Rows, Unit

R = TypeVar("R", bound=Row)


def result_of(
    unit: Unit[Any], outcomes: Mapping[str, Outcome[Any]], rows: Rows, notes: Sequence[Problem] = ()
) -> Result | Deferral:
    """`outcomes` are named as messages call them: "the graph"."""
    if waiting := still_waiting(unit, outcomes):
        return waiting
    is_unbilled = any(outcome.status == "error" for outcome in outcomes.values())
    problems = [found for what, outcome in outcomes.items() if (found := _problem(unit, what, outcome))]
    return Result(unit.key, rows, [*problems, *notes], "retry" if is_unbilled else None)


def still_waiting(unit: Unit[Any], outcomes: Mapping[str, Outcome[Any]]) -> Result | Deferral | None:
    """No row is stored while a reply is outstanding, so that nothing is paid for on half a sample."""
    if any(outcome.status in ("pending", "unknown") for outcome in outcomes.values()):
        return Result(unit.key, state="pending")
    deferred = next((outcome for outcome in outcomes.values() if outcome.status == "deferred"), None)
    return Deferral(unit.key, deferred.reason or "not sent", deferred.severity) if deferred else None


def signed(outcomes: Mapping[str, Outcome[R]]) -> list[R]:
    """The rows that came of these outcomes, each with the requests that wrote it."""
    return [o.value.model_copy(update={"request_keys": o.keys}) for o in outcomes.values() if o.value]


def _problem(unit: Unit[Any], what: str, outcome: Outcome[Any]) -> Problem | None:
    reason = outcome.reason.rstrip(".")
    if outcome.status == "error":
        remedy = "" if "--retry-failed" in reason else " The next run repeats it."
        return unit.problem("error", f"The request for {what} failed: {reason}.{remedy}")
    if outcome.status == "invalid":
        repair = " even after a repair" if outcome.repaired else ""
        remedy = "`drivebench run --retry-failed` asks again."
        return unit.problem("error", f"The reply with {what} is unusable{repair}: {reason}. {remedy}")
    if reason:
        left_out = f"{outcome.repaired}. The repair: {reason}"
        return unit.problem("warning", f"Part of the reply with {what} is left out: {left_out}.")
    if outcome.repaired:
        return unit.problem("warning", f"The reply with {what} needed a repair: {outcome.repaired}.")
    return None
