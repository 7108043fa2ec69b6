"""What a source's closed-loop runs add up to. Repetitions of a route share its weight."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.routes import RouteProtocol, SignsRule
from drivebench_pipeline.domain.rows import Row

_LOW = "The lower end of its 95 % interval, resampling scenario types; null below ten types."
_HIGH = "The upper end."


class RouteSummary(Row):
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
    n_efficiency_routes: int = Field(description="Those routes.")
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


class RouteStanding(RouteSummary):
    suite: str = Field(description="Scores compare only within one suite and protocol.")
    suite_fingerprint: str = Field(description="A hash of its routes and their scenario types.")
    protocol: RouteProtocol = Field(description="Whether the evaluator ended a route at its first collision.")
    simulators: list[str] = Field(description="Those that the records name. CARLA's name none.")
    partial: bool = Field(description="A file or record could not be read, and routes are missing. Unranked.")
    n_runs: int = Field(description="The records that count, repetitions included.")
    driving_score_recomputed: float = Field(description="From the infractions instead of the stored scores.")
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
    dimension: Literal["scenario_type", "style", "target_driver", "policy"] = Field(
        description="What the runs are grouped by."
    )
    value: str = Field(description="The group.")
    points_lost: float = Field(description="What its runs took from the source's Driving Score.")


class RouteAbility(Row):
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
    scenario_type: str = Field(description="Where the points were lost.")
    cause: str = Field(
        description="An infraction, `unfinished: <reason>`, `missing`, or `stored score` where that differs "
        "from the recomputed one."
    )
    n_events: int = Field(description="Events or runs, repetitions included.")
    points_lost: float = Field(description="Of the Driving Score. A source's rows add up to 100 minus it.")


class RouteComparison(Row):
    versus: str = Field(description="Another source with the same suite and protocol.")
    metric: Literal["driving_score", "success_rate"] = Field(description="What is compared, route by route.")
    partial: bool = Field(description="One of the two is partial.")
    n_routes: int = Field(description="The suite's routes. A missing one counts as zero.")
    n_better: int = Field(description="Routes on which this source did better.")
    n_worse: int = Field(description="Routes on which the other did better.")
    difference: float = Field(description="This source's value minus the other's.")
    ci_low: float | None = Field(description=_LOW)
    ci_high: float | None = Field(description=_HIGH)
    p_value: float | None = Field(description="Of a paired test that clusters by scenario type.")
    p_holm: float | None = Field(description="Corrected over all pairs of sources on the suite.")
    significant: bool | None = Field(description="Whether `p_holm` is below 0.05.")
    n_shared_routes: int = Field(description="The routes that neither is missing.")
    difference_over_shared: float | None = Field(description="The difference on those alone.")
