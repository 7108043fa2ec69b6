"""A run's row, its infractions, and what the user should know about it."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from drivebench_pipeline.closed_loop.routes import first_collision, rules
from drivebench_pipeline.closed_loop.routes.comfort import FEWEST_TICKS, comfort
from drivebench_pipeline.closed_loop.routes.duplicates import Chosen
from drivebench_pipeline.closed_loop.routes.infractions import infraction_rows
from drivebench_pipeline.closed_loop.routes.inputs import Inputs
from drivebench_pipeline.closed_loop.routes.records import Record
from drivebench_pipeline.closed_loop.routes.schedule import Slot
from drivebench_pipeline.closed_loop.routes.suites import scenario_type
from drivebench_pipeline.closed_loop.telemetry import read_telemetry
from drivebench_pipeline.domain.routes import Infraction, Outcome, RouteProtocol, RouteRun
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.errors import InputError

UNKNOWN_TYPE = "unknown"
PENALTY_TOLERANCE = 1e-3
"""Messages round the share driven off the lanes, so a penalty recomputes only to about 1e-4."""


class ScoredRoute:
    """The rows and problems of one route of the suite."""

    def __init__(self, inputs: Inputs, route_id: str, slots: Sequence[Slot]) -> None:
        self._inputs, self._route_id = inputs, route_id
        named = {scenario_type(slot.chosen.record.scenario_name) for slot in slots if slot.chosen}
        recorded = sorted(filter(None, named))
        self._type = inputs.suite.routes[route_id] or next(iter(recorded), UNKNOWN_TYPE)
        self.runs: list[RouteRun] = []
        self.infractions: list[Infraction] = []
        self.problems: list[Problem] = []
        if set(recorded) - {self._type}:
            self._report("The record names another scenario type than the suite. Check `suite`.")
        for slot in slots:
            self._add(slot)

    def _report(self, message: str, severity: Literal["warning", "error"] = "warning") -> None:
        self.problems.append(Problem(item=self._route_id, severity=severity, message=message))

    def _add(self, slot: Slot) -> None:
        labels = slot.key._asdict() | slot.key.condition._asdict() | {"scenario_type": self._type}
        del labels["condition"]
        values: dict[str, Any] = labels | {
            "suite": self._inputs.suite.name,
            "protocol": self._inputs.protocol,
        }
        if slot.n_trials_absent:
            self._report("It has fewer repetitions than other routes. Its score is the mean of those it has.")
        if slot.chosen is None:
            if not slot.is_invalid:
                self._report("The route is missing from the results, and counts as zero.")
            outcome: Outcome = "invalid" if slot.is_invalid else "missing"
            self.runs.append(RouteRun(**values, outcome=outcome, weight=slot.weight))
            return
        values |= self._scores(slot.chosen) | self._motion(slot)
        if self._inputs.entry.safety_weights:
            weight = values.get("safety_weight")
            values["zero_on_violation_is_upper_bound"] = (
                weight is None and values["zero_on_violation_score"] > 0
            )
            values["zero_on_violation_score"] *= 1 if weight is None else weight
        run = RouteRun(**values, weight=slot.weight)
        self.runs.append(run)
        self.infractions += infraction_rows(slot.chosen.record, labels)
        for message in self._remarks(run, slot.chosen):
            self._report(message)

    def _scores(self, chosen: Chosen) -> dict[str, Any]:
        record = chosen.record
        scores, events = record.scores, record.infractions
        penalty, protocol = rules.penalty(events), record.protocol or self._inputs.protocol
        at_impact, is_bound = first_collision.score_at_impact(record, protocol)
        return {
            "simulator": record.simulator,
            "town": record.town_name,
            "protocol": protocol,
            "outcome": _outcome(record),
            "status": record.status,
            "unfinished_because": _reason(record, protocol) if scores.score_route < 100 else None,
            "success": rules.is_success(record.status, events),
            "driving_score": scores.score_composed,
            "completion_percent": scores.score_route,
            "penalty": scores.score_penalty,
            "recomputed_penalty": penalty,
            "recomputed_score": scores.score_route * penalty,
            "scores_disagree": abs(scores.score_penalty - penalty) > PENALTY_TOLERANCE
            or abs(scores.score_composed - scores.score_route * penalty) > 100 * PENALTY_TOLERANCE,
            "n_infractions": rules.count_events(events),
            "n_collisions": first_collision.n_collisions(record),
            "n_duplicates": chosen.n_copies + chosen.n_reruns,
            "junction_passed": rules.junction_passed(
                events, scores.score_route, self._inputs.thresholds.get(self._route_id)
            ),
            "efficiency": rules.efficiency(events),
            "efficiency_capped": rules.capped_efficiency(events, scores.score_route),
            "first_collision_score": at_impact,
            "first_collision_is_upper_bound": is_bound,
            "zero_on_violation_score": first_collision.score_without_violation(record),
            "route_length_m": record.meta.route_length,
            "duration_s": record.meta.duration_game,
            "save_name": record.save_name,
        }

    def _motion(self, slot: Slot) -> dict[str, Any]:
        """Telemetry that is absent or broken costs a run its Comfort, never its score."""
        if slot.telemetry is None:
            return {}
        path, entry = self._inputs.as_configured(slot.telemetry), self._inputs.entry
        try:
            telemetry = read_telemetry(slot.telemetry)
        except InputError as error:
            self._report(f"Comfort leaves it out. {str(error).replace(str(slot.telemetry), path)}", "error")
            return {}
        values: dict[str, Any] = {"telemetry": path}
        if found := comfort(telemetry):
            values |= {f"comfort_{name}": share for name, share in vars(found).items()}
        else:
            self._report(f"Its telemetry has fewer than {FEWEST_TICKS} ticks, so Comfort leaves it out.")
        if entry.safety_weights:
            values["safety_weight"] = first_collision.safety_weight(telemetry, entry)
        return values

    def _remarks(self, run: RouteRun, chosen: Chosen) -> Iterator[str]:
        events, inputs = chosen.record.infractions, self._inputs
        if run.outcome == "crashed":
            yield f"The run crashed ({run.status}). It keeps its stored score and fails. Drive it again."
        if chosen.n_reruns:
            yield (
                f"It has duplicate records that differ; the {inputs.entry.duplicates or 'latest'} of those "
                "that did not crash counts."
            )
        if chosen.n_copies:
            yield "It has duplicate records that are identical, and counts once."
        if run.scores_disagree:
            yield (
                f"The stored scores (penalty {run.penalty:g}, score {run.driving_score:g}) disagree with the "
                f"events ({run.recomputed_penalty:g}, {run.recomputed_score:g}). The stored score counts."
            )
        for kind in sorted(events.keys() - set(rules.KINDS)):
            if events[kind]:
                yield f"The infraction {kind!r} is unknown. It fails the route and has no factor."
        if len(rules.speeds_percent(events)) < rules.count_events(events, [rules.SPEED_CHECKS]):
            yield "A speed checkpoint gives no percentage, so Efficiency leaves it out."
        if run.protocol == "first_collision" and run.first_collision_is_upper_bound:
            yield "It went on after a collision, against the protocol. Its score at impact is an upper bound."
        if run.zero_on_violation_is_upper_bound:
            yield "Some step has no safety weight, so its zero-on-violation score is an upper bound."
        if inputs.expects_telemetry and run.outcome != "crashed" and not inputs.telemetry_of(chosen):
            yield "It has no telemetry, so Comfort leaves it out."


def _outcome(record: Record) -> Outcome:
    if record.status in rules.FINISHED:
        return "success" if rules.is_success(record.status, record.infractions) else "completed"
    return "crashed" if rules.is_crash(record.status) else "failed"


def _reason(record: Record, protocol: RouteProtocol) -> str:
    if record.status != rules.FAILED:
        return record.status.removeprefix(f"{rules.FAILED} - ")
    was_stopped = protocol == "first_collision" and first_collision.n_collisions(record)
    return "first collision" if was_stopped else "no reason given"
