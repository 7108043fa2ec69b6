"""The structures in the graphs in use."""

from drivebench_pipeline.domain.subgraphs import Subgraph
from drivebench_pipeline.storage.table import SAMPLE_KEY, Table

SUBGRAPHS = Table(
    "subgraphs",
    Subgraph,
    "Direct causes, chains, confoundings and colliders among the active edges of the graphs in use.",
    key=(*SAMPLE_KEY, "subgraph_id"),
)
