"""Score the runs of one route: their rows, infractions and comfort."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.closed_loop.routes import first_collision, rules
from drivebench_pipeline.closed_loop.routes.inputs import RouteInputs
from drivebench_pipeline.closed_loop.routes.result_files import (
    ChosenRecord,
    Labels,
    RouteRecord,
    RunKey,
    run_key,
)
from drivebench_pipeline.closed_loop.routes.suites import scenario_type
from drivebench_pipeline.closed_loop.routes.tables import Infraction, RouteOutcome, RouteProtocol, RouteRun
from drivebench_pipeline.closed_loop.telemetry import Telemetry, read_telemetry
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.errors import InputError

BLOCK_TICKS = 20
FEWEST_TICKS = 3
MOVING_MPS = 0.1
_WINDOW_TICKS = 7
_UPSTREAM_STEP_S = 0.1


_OBJECT = re.compile(r"type=([^\s,]+)")
_NUMBER = r"(-?\d{1,12}(?:\.\d{1,20})?)"
_PLACE = re.compile(rf"\(x={_NUMBER}, ?y={_NUMBER}[,)]")
_SMALLEST_FACTOR = 1e-9
UNKNOWN_TYPE = "unknown"
PENALTY_TOLERANCE = 1e-3
"""Messages round the share driven off the lanes, so a penalty recomputes only to about 1e-4."""


@dataclass(frozen=True)
class ExpectedRun:
    """A run that was driven, or should have been."""

    key: RunKey
    weight: float
    chosen: ChosenRecord | None
    is_invalid: bool
    telemetry: Path | None
    n_trials_absent: int
    """Against the most that any route has."""

    @property
    def signature(self) -> list[object]:
        """What its rows are made from. The record's file is left out, so that moving it redoes nothing."""
        chosen = self.chosen and [self.chosen.record.digest, self.chosen.n_copies, self.chosen.n_reruns]
        return [repr(self.key), self.weight, chosen, self.is_invalid, self.n_trials_absent > 0]


def expected_runs(inputs: RouteInputs) -> dict[str, list[ExpectedRun]]:
    """List the runs that each route has or should have, also for routes outside the suite.

    Each condition that occurs is expected on every route of the suite, so a gap is a row too.
    """
    keys = inputs.chosen.keys() | inputs.invalid
    n_trials = Counter(
        (key.route_id, key.condition) for key in keys if not key.fault and key.route_id in inputs.suite.routes
    )
    unlabelled = run_key(Labels(route_id="any"), inputs.source, inputs.entry).condition
    most_trials = {condition: n for (_, condition), n in reversed(n_trials.most_common())} or {unlabelled: 1}
    keys |= {
        RunKey(route_id, condition, None, None, 0)
        for route_id in inputs.suite.routes
        for condition in most_trials
        if not n_trials[route_id, condition]
    }
    runs = defaultdict(list)
    for key in sorted(keys, key=repr):
        chosen, n = inputs.chosen.get(key), 0 if key.fault else n_trials[key.route_id, key.condition]
        runs[key.route_id].append(
            ExpectedRun(
                key,
                weight=0 if key.fault else 1 / (len(most_trials) * max(n, 1)),
                chosen=chosen,
                is_invalid=key in inputs.invalid,
                telemetry=inputs.telemetry_of(chosen) if chosen else None,
                n_trials_absent=most_trials[key.condition] - n if n else 0,
            )
        )
    return runs


class ScoredRoute:
    """The rows and problems of one route of the suite."""

    def __init__(self, inputs: RouteInputs, route_id: str, runs: Sequence[ExpectedRun]) -> None:
        self._inputs, self._route_id = inputs, route_id
        named = {scenario_type(expected.chosen.record.scenario_name) for expected in runs if expected.chosen}
        recorded = sorted(filter(None, named))
        self._type = inputs.suite.routes[route_id] or next(iter(recorded), UNKNOWN_TYPE)
        self.runs: list[RouteRun] = []
        self.infractions: list[Infraction] = []
        self.problems: list[Problem] = []
        if set(recorded) - {self._type}:
            self._report("The record gives a different scenario type from the suite's. Check `suite`.")
        for expected in runs:
            self._add(expected)

    def _report(self, message: str, severity: Literal["warning", "error"] = "warning") -> None:
        self.problems.append(Problem(item=self._route_id, severity=severity, message=message))

    def _add(self, expected: ExpectedRun) -> None:
        labels = expected.key._asdict() | expected.key.condition._asdict() | {"scenario_type": self._type}
        del labels["condition"]
        values: dict[str, Any] = dict(labels, suite=self._inputs.suite.name, protocol=self._inputs.protocol)
        if expected.n_trials_absent:
            self._report("It has fewer repetitions than other routes. Its score is the mean of those it has.")
        if expected.chosen is None:
            if not expected.is_invalid:
                self._report("The route is missing from the results, and counts as zero.")
            outcome: RouteOutcome = "invalid" if expected.is_invalid else "missing"
            self.runs.append(RouteRun(**values, outcome=outcome, weight=expected.weight))
            return
        values |= self._scores(expected.chosen) | self._motion(expected)
        if self._inputs.entry.safety_weights:
            if (weight := values.get("safety_weight")) is None:
                values["zero_on_violation_is_upper_bound"] = values["zero_on_violation_score"] > 0
            else:
                values["zero_on_violation_score"] *= weight
        run = RouteRun(**values, weight=expected.weight)
        self.runs.append(run)
        self.infractions += _infraction_rows(expected.chosen.record, labels)
        for message in self._remarks(run, expected.chosen):
            self._report(message)

    def _scores(self, chosen: ChosenRecord) -> dict[str, Any]:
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

    def _motion(self, expected: ExpectedRun) -> dict[str, Any]:
        """Telemetry that is absent or broken costs a run its Comfort, never its score."""
        if expected.telemetry is None:
            return {}
        path, entry = self._inputs.as_configured(expected.telemetry), self._inputs.entry
        try:
            telemetry = read_telemetry(expected.telemetry)
        except InputError as error:
            self._report(
                f"Comfort leaves it out. {str(error).replace(str(expected.telemetry), path)}", "error"
            )
            return {}
        values: dict[str, Any] = {"telemetry": path}
        if found := comfort(telemetry):
            values |= {f"comfort_{name}": share for name, share in vars(found).items()}
        else:
            self._report(f"Its telemetry has fewer than {FEWEST_TICKS} ticks, so Comfort leaves it out.")
        if entry.safety_weights:
            values["safety_weight"] = first_collision.safety_weight(telemetry, entry)
        return values

    def _remarks(self, run: RouteRun, chosen: ChosenRecord) -> Iterator[str]:
        events, inputs = chosen.record.infractions, self._inputs
        if run.outcome == "crashed":
            yield (
                f"The run crashed ({run.status}). It keeps its stored score, and counts as a failure. Drive "
                "it again."
            )
        if chosen.n_reruns:
            yield (
                "It has duplicate records that differ. Of those that did not crash, the "
                f"{inputs.entry.duplicates or 'latest'} counts."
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
                yield (
                    f"The infraction {kind!r} is unknown. The route counts as a failure, but its score is "
                    "not penalised for it."
                )
        if len(rules.speeds_percent(events)) < rules.count_events(events, [rules.SPEED_CHECKS]):
            yield "A speed checkpoint gives no percentage, so Efficiency leaves it out."
        if run.protocol == "first_collision" and run.first_collision_is_upper_bound:
            yield "It went on after a collision, against the protocol. Its score at impact is an upper bound."
        if run.zero_on_violation_is_upper_bound:
            yield "Some step has no safety weight, so its zero-on-violation score is an upper bound."
        if inputs.expects_telemetry and run.outcome != "crashed" and not inputs.telemetry_of(chosen):
            yield "It has no telemetry, so Comfort leaves it out."


@dataclass(frozen=True)
class Comfort:
    """The share of a run's 20-tick blocks in which every signal stays inside its limits, in three ways."""

    upstream: float
    corrected: float
    moving: float | None
    """None for a vehicle that never moves, which the other two find perfectly comfortable."""


def comfort(telemetry: Telemetry) -> Comfort | None:
    """Measure a run's comfort. None if it is too short to fit a parabola to."""
    if len(telemetry) < FEWEST_TICKS:
        return None
    yaw_rate_dps, step_s = _blocks(telemetry.angular_velocity_dps[:, 2]), telemetry.step_s
    # Upstream holds degrees against radian limits, unwraps the rate like an angle, and takes no derivative.
    mistaken = _smooth(np.unwrap(yaw_rate_dps))
    upstream = _within_limits(telemetry, _UPSTREAM_STEP_S, mistaken, mistaken)
    yaw_rate = _smooth(np.radians(yaw_rate_dps))
    corrected = _within_limits(telemetry, step_s, yaw_rate, _derivative(yaw_rate, step_s))
    moving = corrected[(_blocks(telemetry.speed_mps) > MOVING_MPS).any(axis=1)]
    while_moving = float(moving.mean()) if len(moving) else None
    return Comfort(float(upstream.mean()), float(corrected.mean()), while_moving)


def _within_limits(
    telemetry: Telemetry, step_s: float, yaw_rate: Floats, yaw_acceleration: Floats
) -> NDArray[np.bool_]:
    along = _smooth(_blocks(telemetry.longitudinal_mps2))
    magnitude = _smooth(_blocks(np.linalg.norm(telemetry.acceleration_mps2[:, :2], axis=1)))
    inside = (
        (along > -4.05)
        & (along < 2.40)
        & (abs(_smooth(_blocks(telemetry.lateral_mps2))) < 4.89)
        & (abs(_derivative(magnitude, step_s)) < 8.37)
        & (abs(_derivative(along, step_s)) < 4.13)
        & (abs(yaw_rate) < 0.95)
        & (abs(yaw_acceleration) < 1.93)
    )
    return np.asarray(inside.all(axis=1))


def _blocks(signal: Floats) -> Floats:
    """One row per block. The remainder is dropped, unless it is all there is."""
    length = min(len(signal), BLOCK_TICKS)
    return signal[: len(signal) // length * length].reshape(-1, length)


def _smooth(blocks: Floats, order: int = 0, step_s: float = 1) -> Floats:
    from scipy.signal import savgol_filter

    window = min(_WINDOW_TICKS, blocks.shape[1])
    return np.asarray(savgol_filter(blocks, window, polyorder=2, deriv=order, delta=step_s))


def _derivative(blocks: Floats, step_s: float) -> Floats:
    return _smooth(blocks, 1, step_s)


def _infraction_rows(record: RouteRecord, labels: Mapping[str, Any]) -> list[Infraction]:
    """Make a row for each event, with the points that it cost.

    Factors multiply, so the loss is shared in proportion to their logarithms: order plays no part.
    """
    events = [
        (kind, number, message, rules.factor(kind, message))
        for kind, messages in record.infractions.items()
        for number, message in enumerate(messages)
    ]
    harms = [-math.log(max(factor, _SMALLEST_FACTOR)) for *_, factor in events]
    all_harm = math.fsum(harms)
    lost = record.scores.score_route * (1 - rules.penalty(record.infractions))
    rows = []
    for (kind, number, message, factor), harm in zip(events, harms, strict=True):
        hit, place = _OBJECT.search(message), _PLACE.search(message)
        rows.append(
            Infraction(
                **labels,
                kind=kind,
                number=number,
                message=message,
                factor=factor,
                points_lost=lost * harm / all_harm if harm else 0,
                percent=rules.percent_in(message),
                object_type=hit[1] if hit else None,
                x_m=float(place[1]) if place else None,
                y_m=float(place[2]) if place else None,
            )
        )
    return rows


def _outcome(record: RouteRecord) -> RouteOutcome:
    if record.status in rules.FINISHED:
        return "success" if rules.is_success(record.status, record.infractions) else "completed"
    return "crashed" if rules.is_crash(record.status) else "failed"


def _reason(record: RouteRecord, protocol: RouteProtocol) -> str:
    if record.status != rules.FAILED:
        return record.status.removeprefix(f"{rules.FAILED} - ")
    was_stopped = protocol == "first_collision" and first_collision.n_collisions(record)
    return "first collision" if was_stopped else "no reason given"
