"""Driving styles, drivers and alignment, by source."""

from drivebench_pipeline.domain.routes import RUN_KEY
from drivebench_pipeline.domain.styles import (
    AlignedRun,
    AlignmentScore,
    Driver,
    DriverClustering,
    DrivingStyle,
    Rating,
    RatingSummary,
    StyleSummary,
)
from drivebench_pipeline.storage.table import BY_SOURCE, Check, Table

DRIVING_STYLES = Table(
    "driving_styles",
    DrivingStyle,
    "The style metrics of each closed-loop run, and of each person's log.",
    key=RUN_KEY,
    partition_by=BY_SOURCE,
    checks=(
        Check(
            "headway_is_a_distance",
            "The -1 for no leader enters no headway.",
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
    Rating,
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
