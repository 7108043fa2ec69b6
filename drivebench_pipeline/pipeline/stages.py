"""The stages in order, grouped into phases that share a partitioning."""

from dataclasses import dataclass
from typing import Any

from drivebench_pipeline.adaptation.stages import ADAPTATION
from drivebench_pipeline.audits.questions.answers import QuestionAuditor
from drivebench_pipeline.audits.questions.costs import FaultCostsStage
from drivebench_pipeline.audits.questions.predictions import FaultedPredictionsStage
from drivebench_pipeline.audits.routes.driving import DrivingStage
from drivebench_pipeline.audits.routes.stages import AuditRunsStage, RouteAuditor
from drivebench_pipeline.audits.verdicts import Auditor, VerdictsStage
from drivebench_pipeline.closed_loop.routes import stages as routes
from drivebench_pipeline.closed_loop.styles import stages as styles
from drivebench_pipeline.construction.balancing.stages import BenchmarkChecksStage, QaStage
from drivebench_pipeline.construction.graphs.stages import GRAPHS_STAGE, PruningStage, SubgraphsStage
from drivebench_pipeline.construction.questions.stages import CANDIDATES_STAGE, TRAJECTORIES_STAGE
from drivebench_pipeline.construction.records import RecordsStage
from drivebench_pipeline.construction.selection.stage import SelectionStage
from drivebench_pipeline.construction.verification.verified_graphs import VERIFICATION
from drivebench_pipeline.engine.stage import Grain, Stage
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.evaluation.benchmark import all_benchmarks
from drivebench_pipeline.evaluation.judging.stage import JudgingStage
from drivebench_pipeline.evaluation.parsing.stage import ReadingsStage
from drivebench_pipeline.evaluation.scores import ScoresStage
from drivebench_pipeline.evaluation.summaries.leaderboard import LeaderboardStage
from drivebench_pipeline.evaluation.summaries.metric_stage import MetricsStage
from drivebench_pipeline.evaluation.summaries.question_groups import QuestionGroupsStage
from drivebench_pipeline.evaluation.tables import QUESTION_GROUPS
from drivebench_pipeline.evaluation.trajectory_scores import TrajectoryScoresStage
from drivebench_pipeline.models.predictions import PredictionsStage
from drivebench_pipeline.models.spending import SpendingStage

Stages = tuple[Stage[Any], ...]


@dataclass(frozen=True)
class Phase:
    """Stages that can run as one Dagster job."""

    name: str
    description: str
    stages: Stages

    @property
    def grain(self) -> Grain:
        return self.stages[0].grain


BUILD = Phase(
    "build",
    "Read the logs or a released benchmark, and build and check their causal graphs.",
    (RecordsStage(), GRAPHS_STAGE, PruningStage(), *VERIFICATION, SubgraphsStage()),
)
SELECT = Phase("select", "Cluster a source's samples and choose among them.", (SelectionStage(BUILD.stages),))
ASK = Phase(
    "write_questions",
    "Write balanced questions, and their counterfactual trajectories.",
    (CANDIDATES_STAGE, QaStage(), TRAJECTORIES_STAGE),
)
CONSTRUCTION = BUILD.stages + SELECT.stages + ASK.stages
EVALUATE = Phase(
    "evaluate",
    "Ask each model and score its answers.",
    (
        *(PredictionsStage(), FaultedPredictionsStage()),
        *dict.fromkeys(stage for benchmark in all_benchmarks() for stage in benchmark.stages),
        *(ReadingsStage(), ScoresStage(), TrajectoryScoresStage()),
    ),
)
FAULT_COSTS = FaultCostsStage(CONSTRUCTION + EVALUATE.stages)
GROUPS = QuestionGroupsStage()
_SCORING = (*CONSTRUCTION, *EVALUATE.stages, GROUPS)
SUMMARISE = Phase(
    "summarise",
    "Compute the leaderboards, breakdowns and comparisons.",
    (
        GROUPS,
        MetricsStage(_SCORING),
        LeaderboardStage(_SCORING),
        BenchmarkChecksStage(QUESTION_GROUPS),
        FAULT_COSTS,
    ),
)
JUDGE = Phase("judge", "Score the reasoning behind each answer.", (JudgingStage(),))

SCORE_ROUTES = Phase(
    "score_routes",
    "Score closed-loop runs, and measure their infractions and driving styles.",
    routes.OF_ONE_SOURCE + styles.OF_ONE_SOURCE,
)
COMPARE_DRIVERS = Phase(
    "compare_drivers",
    "Compare closed-loop drivers with each other.",
    routes.ACROSS_SOURCES + styles.ACROSS_SOURCES,
)
ADAPT = Phase("adapt", "Merge checkpoints and train adapters.", ADAPTATION)
DRIVE_AUDITS = Phase(
    "drive_audits", "Drive each route of an audit, with and without faults.", (DrivingStage(),)
)
REPLAY_AUDITS = Phase(
    "replay_audits",
    "Read the recorded runs of route audits, and find the strength at which each fault is noticed.",
    (AuditRunsStage(),),
)
AUDITORS: tuple[Auditor, ...] = (RouteAuditor(), QuestionAuditor())
AUDIT = Phase("audit", "Work out which routes and questions notice which faults.", (VerdictsStage(AUDITORS),))

PHASES = (
    *(BUILD, SELECT, ASK, ADAPT, EVALUATE, SUMMARISE, JUDGE),
    *(SCORE_ROUTES, COMPARE_DRIVERS, DRIVE_AUDITS, REPLAY_AUDITS, AUDIT),
)
STAGES: Stages = tuple(s for phase in PHASES if phase not in (ADAPT, DRIVE_AUDITS) for s in phase.stages)
"""What `run` and automation keep up to date. Training and driving take hours, and must be asked for."""
QUESTION_AUDIT: Stages = tuple(
    stage for stage in STAGES if stage in (*CONSTRUCTION, *EVALUATE.stages, *SUMMARISE.stages, *AUDIT.stages)
)
"""What `audit questions` runs."""
SPENDING_STAGE = SpendingStage()
"""In no phase: it follows the journal after every step, so that it is right even when a run fails."""


def stages_until(table: str | None) -> Stages:
    """The stages up to the one that writes this table; all of them for None."""
    if table is None:
        return STAGES
    ends = {written.name: index for index, stage in enumerate(STAGES) for written in stage.writes}
    if table not in ends:
        raise InputError("--until", f"no stage writes {table!r}", suggest(table, ends))
    return STAGES[: ends[table] + 1]
