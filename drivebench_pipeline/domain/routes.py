"""Closed-loop runs: a driver on a route, and what it did wrong there."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.rows import Row

RouteProtocol = Literal["standard", "first_collision"]
SignsRule = Literal["0.0.3", "0.0.4"]
Outcome = Literal["success", "completed", "failed", "crashed", "invalid", "missing"]
RUN_KEY = ("route_id", "policy", "style", "target_driver", "fault", "strength", "trial")


class RunRow(Row):
    route_id: str = Field(description="The route's id in its suite, such as `1711`.")
    policy: str = Field(description="Who drove: as the record or the configuration says, else the source.")
    style: str | None = Field(default=None, description="The style instruction, in lower case.")
    target_driver: str | None = Field(default=None, description="The person that it was to drive like.")
    fault: str | None = Field(default=None, description="An injected fault. Such runs enter no summary.")
    strength: float | None = Field(default=None, description="The fault's strength.")
    trial: int = Field(default=0, description="The repetition, from 0.")
    scenario_type: str = Field(description="The route's scenario type in the suite.")

    @property
    def run_key(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in RUN_KEY)


class RouteRun(RunRow):
    suite: str = Field(description="The suite, which fixes the denominator.")
    simulator: str | None = Field(default=None, description="Where it drove, if the record says so.")
    town: str | None = Field(default=None, description="The map.")
    protocol: RouteProtocol = Field(description="Whether the evaluator ended a route at its first collision.")
    outcome: Outcome = Field(
        description="`completed` is finished with an infraction, `failed` is unfinished, `crashed` is a "
        "failure of software, and `invalid` is a record that cannot be read."
    )
    status: str | None = Field(default=None, description="The record's own status.")
    unfinished_because: str | None = Field(default=None, description="Why it ended early, if it did.")
    weight: float = Field(
        description="The run's share of its route: 1 unless the route was repeated, 0 under a fault."
    )
    success: bool = Field(default=False, description="Finished without an infraction.")
    driving_score: float = Field(default=0, description="The stored `score_composed`, 0 to 100; 0 if absent.")
    completion_percent: float = Field(default=0, description="The stored `score_route`.")
    penalty: float | None = Field(default=None, description="The stored `score_penalty`, 0 to 1.")
    recomputed_penalty: float | None = Field(default=None, description="The product of its events' factors.")
    recomputed_score: float = Field(default=0, description="Completion × that product.")
    scores_disagree: bool = Field(default=False, description="The stored scores do not fit the infractions.")
    n_infractions: int = Field(default=0, description="Events other than speed checkpoints.")
    n_collisions: int = Field(default=0, description="With pedestrians, vehicles and the layout.")
    n_duplicates: int = Field(default=0, description="Further records of this run, which were set aside.")
    junction_passed: bool | None = Field(
        default=False, description="The junction test of Traffic_Signs; null if it needs the threshold."
    )
    efficiency: float | None = Field(
        default=None, description="Mean speed in percent of the traffic's, without values over 1,000."
    )
    efficiency_capped: float | None = Field(
        default=None, description="The same with each value capped at 100, times the share completed."
    )
    comfort_upstream: float | None = Field(
        default=None, description="The share of comfortable blocks as Bench2Drive computes it."
    )
    comfort_corrected: float | None = Field(
        default=None, description="The same in radians, at the true time step, with real yaw acceleration."
    )
    comfort_moving: float | None = Field(
        default=None, description="`comfort_corrected` over the blocks in which the vehicle moves."
    )
    first_collision_score: float = Field(default=0, description="Completion at the first impact × penalty.")
    first_collision_is_upper_bound: bool = Field(
        default=False, description="The run went on after a collision, so completion at impact is unknown."
    )
    zero_on_violation_score: float = Field(
        default=0, description="0 after any penalised event, else the score × `safety_weight`."
    )
    zero_on_violation_is_upper_bound: bool = Field(
        default=False, description="Safety weights were asked for, and this run has none."
    )
    safety_weight: float | None = Field(default=None, description="The mean per-step weight, if asked for.")
    route_length_m: float | None = Field(default=None, description="The route's length.")
    duration_s: float | None = Field(default=None, description="Simulated time.")
    save_name: str | None = Field(default=None, description="The name of the run's telemetry folder.")
    telemetry: str | None = Field(
        default=None, description="Its `metric_info.json`, as a path like those in the configuration."
    )

    @property
    def is_present(self) -> bool:
        return self.outcome not in ("missing", "invalid")


class Infraction(RunRow):
    kind: str = Field(description="The list that holds it, such as `collisions_vehicle`.")
    number: int = Field(description="Its place in that list, from 0.")
    message: str = Field(description="The evaluator's words.")
    factor: float = Field(description="What it multiplies the penalty by; 1 for none.")
    points_lost: float = Field(description="Its part of the points that the penalty took from the run.")
    percent: float | None = Field(description="The speed of a checkpoint, or the share driven off the lanes.")
    object_type: str | None = Field(description="What was hit.")
    x_m: float | None = Field(description="Where it happened, in the town's frame.")
    y_m: float | None = Field(description="Where it happened, in the town's frame.")


class RouteFile(Row):
    path: str = Field(description="From the source's folder.")
    kind: Literal["shard", "merged", "unreadable"] = Field(description="What its content shows it to be.")
    entry_status: str | None = Field(default=None, description="A shard's own status, such as `Finished`.")
    n_records: int = Field(default=0, description="The records that were read.")
    n_invalid: int = Field(default=0, description="The records that could not be read.")
