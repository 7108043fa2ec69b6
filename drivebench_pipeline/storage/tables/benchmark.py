"""The tables that make up a benchmark, built or imported."""

from drivebench_pipeline.domain.graph_rules import violations
from drivebench_pipeline.domain.graphs import SIMULATOR, FlatEgoEdge, Graph
from drivebench_pipeline.domain.questions import CfTrajectory, Question
from drivebench_pipeline.storage.table import QUESTION_KEY, SAMPLE_KEY, Check, Table

_VALID: Check[Graph] = Check(
    "valid",
    "The simulator's graphs keep every rule of CausalDriveBench's schema.",
    lambda graph: graph.author != SIMULATOR or not violations(graph),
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
EGO_EDGES = Table(
    "ego_edges",
    FlatEgoEdge,
    "The ego edges of the graphs in use, one per row.",
    key=(*SAMPLE_KEY, "node_id", "effect_type"),
)
QA = Table(
    "qa",
    Question,
    "The benchmark's questions. The simulator's answers are causal facts about a driver model, not about the "
    "person who drove.",
    key=QUESTION_KEY,
    checks=(
        Check(
            "answerable",
            "The correct answer is accepted, and every accepted answer is on offer.",
            lambda q: q.correct_answer in q.accepted_answers and set(q.accepted_answers) <= set(q.choices),
        ),
    ),
)
CF_TRAJECTORIES = Table(
    "cf_trajectories",
    CfTrajectory,
    "Where the ego would drive under a question's intervention. Simulated paths are a driver model's, not "
    "the person's who drove.",
    key=QUESTION_KEY,
    checks=(
        Check("physical", "No path fails a physical check.", lambda path: path.checks_passed is not False),
    ),
)
