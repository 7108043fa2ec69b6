"""The tables between pruned graphs and the graphs in use."""

from drivebench_pipeline.domain.graphs import FlatEgoEdge, Graph
from drivebench_pipeline.domain.reviews import QueueEntry, ReviewRow
from drivebench_pipeline.domain.verification import Finding, GraphChange
from drivebench_pipeline.storage.table import SAMPLE_KEY, Table

_CHANGE_KEY = (*SAMPLE_KEY, "changed_by", "element")

CLEANED_GRAPHS = Table(
    "cleaned_graphs",
    Graph,
    "The pruned graphs after the clean-up rules. These are what checks and reviewers see.",
    key=SAMPLE_KEY,
)
CLEANUP_CHANGES = Table("cleanup_changes", GraphChange, "What each clean-up rule changed.", key=_CHANGE_KEY)
GRAPH_CHECKS = Table(
    "graph_checks",
    Finding,
    "What the simulator and the auditor say of each claim in a cleaned graph.",
    key=(*SAMPLE_KEY, "checker", "element"),
)
REVIEW_QUEUE = Table(
    "review_queue",
    QueueEntry,
    "Where each graph stands. Order it by `disagreement`, descending, to see the worst first.",
    key=SAMPLE_KEY,
)
REVIEWS = Table("reviews", ReviewRow, "One row per file under `reviews/`.", key=(*SAMPLE_KEY, "path"))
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
ALIGNMENT_CHANGES = Table(
    "alignment_changes",
    GraphChange,
    "The texts that were reworded because clean-up or an edit changed what they describe.",
    key=_CHANGE_KEY,
)
EGO_EDGES = Table(
    "ego_edges",
    FlatEgoEdge,
    "The ego edges of the graphs in use, one per row.",
    key=(*SAMPLE_KEY, "node_id", "effect_type"),
)
