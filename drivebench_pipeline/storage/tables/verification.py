"""The tables between pruned graphs and the graphs in use."""

from drivebench_pipeline.domain.graphs import FlatEgoEdge, Graph
from drivebench_pipeline.storage.table import SAMPLE_KEY, Table

REVIEWED_GRAPHS = Table(
    "reviewed_graphs",
    Graph,
    "Every graph that is not rejected, as clean-up and reviews left it.",
    key=SAMPLE_KEY,
)
VERIFIED_GRAPHS = Table(
    "verified_graphs",
    Graph,
    "The graphs in use. Only those with a `verified_by` were verified.",
    key=SAMPLE_KEY,
)
EGO_EDGES = Table(
    "ego_edges",
    FlatEgoEdge,
    "The ego edges of the graphs in use, one per row.",
    key=(*SAMPLE_KEY, "node_id", "effect_type"),
)
