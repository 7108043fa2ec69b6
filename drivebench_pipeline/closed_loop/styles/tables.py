"""The tables of how someone drives, and how much a policy drives like a given person."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.closed_loop.routes.tables import RUN_KEY, RunRow
from drivebench_pipeline.domain.tables import BY_SOURCE, Check, Row, Table

MeasureStatus = Literal["measured", "missing", "no_telemetry"]
AlignmentOutcome = Literal[
    "aligned",
    "other_cluster",
    "missing",
    "no_telemetry",
    "too_short",
    "unknown_driver",
    "unknown_scenario",
    "no_cluster",
]
_LOW = "The lower end of its 95 % interval, resampling scenarios; null below ten."
_HIGH = "The upper end."


class StyleMetrics(Row):
    """Means over time, on a grid of 0.25 s. Null where the telemetry cannot tell."""

    speed_mps: float | None = Field(default=None, description="Mean speed, stops included.")
    cruising_speed_mps: float | None = Field(default=None, description="The 85th percentile of speed.")
    speed_over_limit: float | None = Field(default=None, description="Mean speed as a share of the limit.")
    acceleration_mps2: float | None = Field(
        default=None, description="The mean magnitude of longitudinal acceleration."
    )
    signed_acceleration_mps2: float | None = Field(default=None, description="The same with its sign.")
    speeding_up_mps2: float | None = Field(
        default=None, description="The root mean square of its positive part."
    )
    braking_mps2: float | None = Field(default=None, description="The root mean square of its negative part.")
    headway_m: float | None = Field(
        default=None, description="Between origins, while a leader is within 100 m and heads the same way."
    )
    headway_upstream_m: float | None = Field(
        default=None, description="The mean of every logged distance but the -1 for no leader."
    )
    time_headway_s: float | None = Field(
        default=None, description="`headway_m` over speed, above 2 m/s and capped at 10 s."
    )
    lane_changes: float | None = Field(default=None, description="How far the logged counter rose.")
    lane_changes_outside_junctions: float | None = Field(
        default=None, description="The same without rises at junctions, where lanes are renumbered."
    )
    travel_time_s: float | None = Field(
        default=None, description="The record's simulated time, or else the length of the log."
    )
    distance_m: float | None = Field(default=None, description="Mean speed × the length of the log.")


class DrivingStyle(StyleMetrics, RunRow):
    """The style metrics of one run or log."""

    driver: str | None = Field(
        default=None, description="Set for a person's log, whose `policy` is the same and route its scenario."
    )
    status: MeasureStatus = Field(description="`no_telemetry` covers broken files, which `problems` names.")
    weight: float = Field(description="As in `route_runs`; 1 for a log.")
    finished: bool | None = Field(default=None, description="It reached the route's end. Logs do not say.")
    logged_s: float = Field(default=0, description="The length of the telemetry.")
    throttle: float | None = Field(default=None, description="A log's mean throttle, 0 to 1.")
    brake: float | None = Field(default=None, description="A log's mean brake, 0 to 1.")


class StyleSummary(StyleMetrics):
    """The mean style metrics of a group of runs or logs."""

    dimension: Literal["policy", "style", "target_driver", "driver"] = Field(
        description="What the runs or logs are grouped by. Each metric is the mean over those that have it."
    )
    value: str = Field(description="The group.")
    n_runs: int = Field(description="Its runs or logs, missing ones included.")
    n_measured: int = Field(description="Those with usable telemetry.")
    n_with_leader: int = Field(description="Those that have a headway.")
    travel_time_finished_s: float | None = Field(
        description="Over finished runs only, since a collision shortens a run."
    )


class Driver(Row):
    """A logged driver, and the cluster that the driver is in."""

    driver: str = Field(description="The name of the driver's folder.")
    stated_style: str | None = Field(description="From the profile, in lower case. Clustering never sees it.")
    synthetic: bool = Field(description="The profile says that no person drove.")
    n_logs: int = Field(description="The logs that could be compared with other drivers'.")
    cluster: int | None = Field(
        default=None, description="From 1, the slowest cluster first; null without such logs."
    )
    held_out_alignment: float | None = Field(
        default=None, description="The share of these logs that land in the driver's cluster when held out."
    )


class DriverClustering(Row):
    """How far the clusters can be trusted."""

    n_drivers: int = Field(description="The drivers that were clustered.")
    n_scenarios: int = Field(description="The scenarios that at least two of them drove.")
    n_clusters: int = Field(description="As configured, or else with the best silhouette.")
    cluster_sizes: list[int] = Field(description="The drivers in each.")
    silhouette: float | None = Field(description="How far apart the clusters lie, -1 to 1.")
    stability: float | None = Field(
        description="The mean adjusted Rand index between clusterings of disjoint halves of the scenarios: "
        "1 if they agree, about 0 by chance."
    )
    n_held_out: int = Field(description="The logs classified by clusters made without their scenario.")
    held_out_alignment: float | None = Field(description="The share that land in their driver's cluster.")
    held_out_ci_low: float | None = Field(description=_LOW)
    held_out_ci_high: float | None = Field(description=_HIGH)
    held_out_chance: float | None = Field(description="The same share for logs of a driver drawn at random.")


class AlignedRun(RunRow):
    """The cluster that a run is nearest to, beside its target's."""

    logs: str | None = Field(description="The `driver_logs` source that it is compared with, if any.")
    weight: float = Field(description="As in `route_runs`.")
    outcome: AlignmentOutcome = Field(description="Only `aligned` scores. The first two were classified.")
    driver: str | None = Field(default=None, description="The target, as the logs spell the name.")
    target_cluster: int | None = Field(default=None, description="The target's cluster.")
    cluster: int | None = Field(default=None, description="The cluster whose centre is nearest.")
    distance: float | None = Field(default=None, description="From that centre, in standard deviations.")
    outlying: bool = Field(default=False, description="Farther from every centre than any log is.")


class AlignmentScore(Row):
    """The share of a policy's runs that land in their target's cluster."""

    logs: str | None = Field(description="The `driver_logs` source, if any.")
    policy: str = Field(description="Who drove.")
    style: str | None = Field(description="The instruction given besides. Instructions are never pooled.")
    target_driver: str | None = Field(description="Null for all of them together.")
    n_runs: int = Field(description="The runs that the suite asks for: the denominator.")
    n_classified: int = Field(description="The others count as not aligned, here and in the chance levels.")
    n_aligned: int = Field(description="Those in their target's cluster.")
    n_outlying: int = Field(description="Those farther from every centre than any log is.")
    alignment: float | None = Field(description="The Alignment Score, 0 to 1; null if none was classified.")
    ci_low: float | None = Field(description=_LOW)
    ci_high: float | None = Field(description=_HIGH)
    alignment_over_classified: float | None = Field(description="The same without the unclassified runs.")
    chance: float | None = Field(description="The score of driving like a logged driver drawn at random.")
    shuffled: float | None = Field(
        description="The mean score over all shuffles of these runs' targets; null if they share a cluster."
    )
    best_constant: float | None = Field(
        description="The most that a policy can score while ignoring its target; null likewise."
    )


class LikenessRating(Row):
    """One person's rating of how much a rollout resembles a driver."""

    number: int = Field(description="Its place among the file's rows, from 1.")
    rater: str | None = Field(description="Who gave it.")
    policy: str | None = Field(description="Whose rollout was shown, as the file names it.")
    target_driver: str = Field(description="Whose log it was compared with.")
    route: str | None = Field(description="The route or scenario.")
    rating: float = Field(description="How alike the two looked, 1 to 10.")


class RatingSummary(Row):
    """The mean rating of one policy and driver."""

    policy: str | None = Field(description="Whose rollouts were shown, as the file names it.")
    target_driver: str = Field(description="Whose logs they were compared with.")
    n_ratings: int = Field(description="The usable rows.")
    n_raters: int = Field(description="The raters that they name.")
    rating: float = Field(description="Their mean, 1 to 10.")
    ci_low: float | None = Field(description="The lower end of its 95 % interval; null below ten raters.")
    ci_high: float | None = Field(description=_HIGH)


DRIVING_STYLES = Table(
    "driving_styles",
    DrivingStyle,
    "The style metrics of each closed-loop run, and of each person's log.",
    key=RUN_KEY,
    partition_by=BY_SOURCE,
    checks=(
        Check(
            "headway_is_a_distance",
            "A log's -1, which means that no vehicle is ahead, is never averaged into a headway.",
            lambda row: (row.headway_upstream_m or 0) >= 0,
        ),
    ),
)
STYLE_SUMMARIES = Table(
    "style_summaries",
    StyleSummary,
    "The style metrics by policy, style instruction, target driver and logged driver, each on its own.",
    key=("dimension", "value"),
    partition_by=BY_SOURCE,
)
DRIVERS = Table(
    "drivers", Driver, "The logged drivers and their clusters.", key=("driver",), partition_by=BY_SOURCE
)
DRIVER_CLUSTERINGS = Table(
    "driver_clusterings",
    DriverClustering,
    "How far a source's clusters of drivers can be trusted.",
    key=("n_clusters",),
    partition_by=BY_SOURCE,
)
RATINGS = Table(
    "ratings",
    LikenessRating,
    "People's ratings of how much a rollout resembles a driver, as imported.",
    key=("number",),
    partition_by=BY_SOURCE,
)
RATING_SUMMARIES = Table(
    "rating_summaries",
    RatingSummary,
    "The mean rating of each policy and driver.",
    key=("policy", "target_driver"),
    partition_by=BY_SOURCE,
)
ALIGNED_RUNS = Table(
    "aligned_runs",
    AlignedRun,
    "Each run that has a target driver: its cluster, or why it has none.",
    key=("logs", *RUN_KEY),
    partition_by=BY_SOURCE,
)
ALIGNMENT_SCORES = Table(
    "alignment_scores",
    AlignmentScore,
    "The share of runs that land in their target driver's cluster, beside chance.",
    key=("logs", "policy", "style", "target_driver"),
    partition_by=BY_SOURCE,
)
