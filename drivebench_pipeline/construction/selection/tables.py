"""The tables of which samples get questions, and what they cover."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.graphs import EGO_ID, Graph
from drivebench_pipeline.domain.tables import BY_SOURCE, SAMPLE_KEY, Check, Row, SampleRow, Table

Reason = Literal["no budget", "coverage", "leader", "spread"]


def richness(graph: Graph) -> int:
    """CausalDriveBench's measure of how much a graph holds."""
    nodes = sum(node.id != EGO_ID for node in graph.nodes)
    return 2 * nodes + sum(3 if e.active else 1 for e in graph.ego_edges) + 4 * len(graph.inter_node_edges)


class Selected(SampleRow):
    """One sample's cluster, and whether it gets questions."""

    cluster: str = Field(description="Its group of similar scenes within the family, such as `c03.1`.")
    family: str = Field(description="Its group of similar graphs, such as `c03`. The largest comes first.")
    family_label: str = Field(description="The family's commonest active causes, in words.")
    selected: bool = Field(description="Whether it gets questions.")
    reason: Reason | None = Field(
        description="All are kept; it was the first with some value of `selection_coverage`; it was the "
        "first of its cluster; or it was the least like those chosen before. Null unless selected."
    )
    richness: int = Field(description="2 × nodes + 3 × active edges + 4 × inter-node edges + dormant edges.")
    map_x: float = Field(description="Its place on the cluster map, from 0 to 1. Similar samples lie close.")
    map_y: float = Field(description="The map's other axis.")


class Coverage(Row):
    """How many samples have one value, and how many of those are selected."""

    dimension: str = Field(
        description="`command`, `location`, `speed`, `effect`, `cause`, `structure` or `family`."
    )
    value: str = Field(description="A sample has every effect, cause and structure of its active edges.")
    n_samples: int = Field(description="The samples with this value.")
    n_selected: int = Field(description="Those among them that are selected.")
    share: float = Field(description="`n_selected / n_samples`.")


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
