"""The graphs as their authors wrote them."""

from drivebench_pipeline.construction.graphs.validity import violations
from drivebench_pipeline.domain.graphs import RELEASE, Graph
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Check, Table

_VALID: Check[Graph] = Check(
    "valid",
    "Built graphs keep every rule of CausalDriveBench's schema.",
    lambda graph: graph.author == RELEASE or not violations(graph),
)

GRAPHS = Table(
    "graphs",
    Graph,
    "One causal graph per sample. The simulator's labels are causal facts about a driver model fitted to the "
    "log, not about the person who drove.",
    key=SAMPLE_KEY,
    checks=(_VALID,),
)
PRUNED_GRAPHS = Table(
    "pruned_graphs",
    Graph,
    "The graphs without the nodes from which no path leads to the ego; those become distractors.",
    key=SAMPLE_KEY,
    checks=(_VALID,),
)
