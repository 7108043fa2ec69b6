"""The tables of closed-loop runs and their summaries. Repetitions of a route share its weight."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import BY_SOURCE, Check, Row, Table

RouteProtocol = Literal["standard", "first_collision"]
SignsRule = Literal["0.0.3", "0.0.4"]
RouteOutcome = Literal["success", "completed", "failed", "crashed", "invalid", "missing"]
RUN_KEY = ("route_id", "policy", "style", "target_driver", "fault", "strength", "trial")
_LOW = "The lower end of its 95 % interval, resampling scenario types; null below ten types."
_HIGH = "The upper end."


class RunRow(Row):
    """The columns that say which run a row is about."""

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
    """The scores of one run, or of a route that has none."""

    suite: str = Field(description="The suite, which fixes the denominator.")
    simulator: str | None = Field(default=None, description="Where it drove, if the record says so.")
    town: str | None = Field(default=None, description="The map.")
    protocol: RouteProtocol = Field(description="Whether the evaluator ended a route at its first collision.")
    outcome: RouteOutcome = Field(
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
    """One event of a run."""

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
    """One result file."""

    path: str = Field(description="Its path from the source's folder.")
    kind: Literal["shard", "merged", "unreadable"] = Field(description="What its content shows it to be.")
    entry_status: str | None = Field(default=None, description="A shard's own status, such as `Finished`.")
    n_records: int = Field(default=0, description="The records that were read.")
    n_invalid: int = Field(default=0, description="The records that could not be read.")


class RouteSummary(Row):
    """The scores of a set of runs."""

    n_routes: int = Field(description="The suite's routes: the denominator.")
    n_missing: int = Field(description="Routes without a readable record. They count as zero.")
    n_crashed: int = Field(description="Routes on which software failed. They keep their stored score.")
    n_success: float = Field(
        description="Routes finished without infraction; a repeated one counts its share."
    )
    driving_score: float = Field(description="The mean of completion × penalty over the suite, 0 to 100.")
    driving_score_ci_low: float | None = Field(description=_LOW)
    driving_score_ci_high: float | None = Field(description=_HIGH)
    driving_score_over_present: float | None = Field(
        description="The same without the missing routes, as some papers report it."
    )
    success_rate: float = Field(description="`n_success` over `n_routes`.")
    success_rate_ci_low: float | None = Field(description=_LOW)
    success_rate_ci_high: float | None = Field(description=_HIGH)
    success_rate_over_present: float | None = Field(description="The same without the missing routes.")
    completion_percent: float = Field(description="The mean share of a route that was driven.")
    efficiency: float | None = Field(
        description="Speed in percent of the traffic's, over the routes that have checkpoints, as upstream."
    )
    n_efficiency_routes: int = Field(description="The routes that have speed checkpoints.")
    efficiency_capped: float | None = Field(
        description="Over the suite, with speeds capped at 100 and the unfinished distance counted as 0."
    )
    comfort_upstream: float | None = Field(
        description="The share of comfortable blocks as Bench2Drive computes it, over routes with telemetry."
    )
    comfort_corrected: float | None = Field(description="The same with its units corrected.")
    comfort_moving: float | None = Field(
        description="`comfort_corrected` without the blocks at a standstill."
    )
    n_comfort_routes: int = Field(description="The routes with usable telemetry.")
    first_collision_score: float = Field(description="The mean of completion at the first impact × penalty.")
    first_collision_is_upper_bound: bool = Field(description="Some run went on after a collision.")
    zero_on_violation_score: float = Field(description="The mean score if any penalised event makes it 0.")
    zero_on_violation_is_upper_bound: bool = Field(description="Some run lacks the safety weights asked for.")


class RouteScores(RouteSummary):
    """A source's row of the leaderboard."""

    suite: str = Field(description="Scores compare only within one suite and protocol.")
    suite_fingerprint: str = Field(description="A hash of its routes and their scenario types.")
    protocol: RouteProtocol = Field(description="Whether the evaluator ended a route at its first collision.")
    simulators: list[str] = Field(
        description="The simulators that the records name. CARLA's records name none."
    )
    partial: bool = Field(description="A file or record could not be read, and routes are missing. Unranked.")
    n_runs: int = Field(description="The records that count, repetitions included.")
    driving_score_recomputed: float = Field(
        description="The score computed from the infractions instead of the stored scores."
    )
    overtaking: float | None = Field(description="Successes over its present routes, as upstream.")
    merging: float | None = Field(description="Successes over its present routes, as upstream.")
    emergency_brake: float | None = Field(description="Successes over its present routes, as upstream.")
    give_way: float | None = Field(description="Successes over its present routes, as upstream.")
    traffic_signs_rule: SignsRule = Field(description="The release whose rule the next five columns follow.")
    traffic_signs: float | None = Field(description="Null while junction thresholds leave it a range.")
    traffic_signs_low: float | None = Field(description="The least that it can be.")
    traffic_signs_high: float | None = Field(description="The most that it can be.")
    ability_mean_low: float | None = Field(description="The mean of all five abilities, at least.")
    ability_mean_high: float | None = Field(description="The mean of all five abilities, at most.")
    missing_routes: list[str] = Field(description="Their ids.")
    crashed_routes: list[str] = Field(description="Their ids.")
    duplicate_routes: list[str] = Field(description="Routes of which a further record was set aside.")
    disagreeing_routes: list[str] = Field(
        description="Routes whose stored scores do not fit their infractions."
    )

    @property
    def field(self) -> tuple[str, str]:
        """What two sources share if their scores compare."""
        return self.suite_fingerprint, self.protocol


class RouteBreakdown(RouteSummary):
    """The scores of one group of a source's runs."""

    dimension: Literal["scenario_type", "style", "target_driver", "policy"] = Field(
        description="What the runs are grouped by."
    )
    value: str = Field(description="The group.")
    points_lost: float = Field(description="What its runs took from the source's Driving Score.")


class RouteAbility(Row):
    """A source's score on one ability."""

    ability: str = Field(description="Overtaking, Merging, Emergency_Brake, Give_Way or Traffic_Signs.")
    rule: SignsRule | None = Field(description="Traffic_Signs has a row for the rule of each release.")
    n_routes: int = Field(description="The suite's routes that test it.")
    n_present: float = Field(description="Those with a record: upstream's denominator.")
    n_success: float = Field(description="Those finished without infraction.")
    junction_passes_low: float | None = Field(description="Routes that surely pass the junction test.")
    junction_passes_high: float | None = Field(description="Routes that may pass it.")
    score: float | None = Field(description="A fraction of the present routes; null while it is a range.")
    score_low: float | None = Field(description="The least that it can be.")
    score_high: float | None = Field(description="The most that it can be.")
    over_suite_low: float = Field(description="`score_low` with the missing routes counted as failures.")
    over_suite_high: float = Field(description="`score_high` with the missing routes counted as failures.")


class RouteLoss(Row):
    """The points lost to one cause in one scenario type."""

    scenario_type: str = Field(description="Where the points were lost.")
    cause: str = Field(
        description="An infraction, `unfinished: <reason>`, `missing`, or `stored score` where that differs "
        "from the recomputed one."
    )
    n_events: int = Field(description="Events or runs, repetitions included.")
    points_lost: float = Field(
        description="Points lost from the Driving Score. A source's rows add up to 100 minus that score."
    )


class RouteComparison(Row):
    """The difference from another source on one metric."""

    versus: str = Field(description="Another source with the same suite and protocol.")
    metric: Literal["driving_score", "success_rate"] = Field(description="What is compared, route by route.")
    partial: bool = Field(description="One of the two is partial.")
    n_routes: int = Field(description="The suite's routes. A missing one counts as zero.")
    n_better: int = Field(description="Routes on which this source did better.")
    n_worse: int = Field(description="Routes on which the other did better.")
    difference: float = Field(description="This source's value minus the other's.")
    ci_low: float | None = Field(description=_LOW)
    ci_high: float | None = Field(description=_HIGH)
    p_value: float | None = Field(description="The p-value of a paired test that clusters by scenario type.")
    p_holm: float | None = Field(description="Corrected over all pairs of sources on the suite.")
    significant: bool | None = Field(description="Whether `p_holm` is below 0.05.")
    n_shared_routes: int = Field(description="The routes that neither is missing.")
    difference_over_shared: float | None = Field(description="The difference on those alone.")


ROUTE_FILES = Table(
    "route_files", RouteFile, "The result files that were found.", key=("path",), partition_by=BY_SOURCE
)
ROUTE_RUNS = Table(
    "route_runs",
    RouteRun,
    "A row for each run, and for each route of the suite that has none.",
    key=RUN_KEY,
    partition_by=BY_SOURCE,
    checks=(
        Check(
            "absent_scores_zero",
            "A missing or invalid run scores zero and fails.",
            lambda row: row.is_present or not (row.driving_score or row.success),
        ),
    ),
)
INFRACTIONS = Table(
    "infractions",
    Infraction,
    "Each event of the runs that count, speed checkpoints included.",
    key=(*RUN_KEY, "kind", "number"),
    partition_by=BY_SOURCE,
)
ROUTE_LEADERBOARD = Table(
    "route_leaderboard",
    RouteScores,
    "A source's scores over its suite.",
    key=("suite",),
    partition_by=BY_SOURCE,
)
ROUTE_ABILITIES = Table(
    "route_abilities",
    RouteAbility,
    "Bench2Drive's five abilities, with their counts.",
    key=("ability", "rule"),
    partition_by=BY_SOURCE,
)
ROUTE_BREAKDOWNS = Table(
    "route_breakdowns",
    RouteBreakdown,
    "The scores by scenario type and, each on its own, by style instruction, target driver and policy.",
    key=("dimension", "value"),
    partition_by=BY_SOURCE,
)
ROUTE_LOSSES = Table(
    "route_losses",
    RouteLoss,
    "Where the points were lost, by scenario type and cause.",
    key=("scenario_type", "cause"),
    partition_by=BY_SOURCE,
)
ROUTE_COMPARISONS = Table(
    "route_comparisons",
    RouteComparison,
    "Each source against every other that drove its suite, paired by route.",
    key=("versus", "metric"),
    partition_by=BY_SOURCE,
)
