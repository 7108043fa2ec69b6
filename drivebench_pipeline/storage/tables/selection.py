"""Which samples get questions."""

from drivebench_pipeline.domain.selection import Coverage, Selected
from drivebench_pipeline.storage.table import BY_SOURCE, SAMPLE_KEY, Check, Table

SELECTION = Table(
    "selection",
    Selected,
    "Each sample's cluster, and whether it is selected.",
    key=SAMPLE_KEY,
    partition_by=BY_SOURCE,
    checks=(
        Check(
            "reason_matches_choice",
            "A sample has a reason exactly when it is selected.",
            lambda row: row.selected == (row.reason is not None),
        ),
    ),
)
COVERAGE = Table(
    "selection_coverage",
    Coverage,
    "What share of each command, location, effect and structure the selection keeps.",
    key=("dimension", "value"),
    partition_by=BY_SOURCE,
)
