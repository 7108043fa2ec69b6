"""What a run did and how the project then stands, for the terminal, `run --json` and the Python API."""

from collections import defaultdict
from dataclasses import dataclass

from drivebench_pipeline.domain.tables import PROBLEMS, Json
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.evaluation.display import summary_rows
from drivebench_pipeline.evaluation.summaries.trial import TrialScore, trial_scores
from drivebench_pipeline.evaluation.tables import LEADERBOARD, TRAJECTORY_LEADERBOARD
from drivebench_pipeline.orchestration.run import RunSummary
from drivebench_pipeline.pipeline.scope import manifests_in_scope
from drivebench_pipeline.pipeline.stages import Stages
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog

_BOARDS = (LEADERBOARD, TRAJECTORY_LEADERBOARD)


@dataclass(frozen=True)
class ProblemGroup:
    """The rows of `problems` that differ only in their item."""

    severity: str
    stage: str
    source: str
    model: str | None
    message: str
    items: list[str]

    def __str__(self) -> str:
        place = "/".join(filter(None, [self.model, self.source]))
        is_named = len(self.items) == 1 and self.message.startswith(f"{self.items[0]}: ")
        where = place if is_named else f"{place}/{first_few(self.items, 1)}"
        return f"{self.severity} in {self.stage}, {where}: {self.message}"


@dataclass(frozen=True)
class RunOutcome:
    """What a run did, and the results and problems within its scope, earlier ones included."""

    computed: dict[str, int]
    """How many units each stage redid."""
    n_pending: int
    n_errors: int
    problems: list[ProblemGroup]
    leaderboard: list[Json]
    trajectory_leaderboard: list[Json]
    trial: list[TrialScore]


def outcome_of(project: Project, stages: Stages, run: RunSummary) -> RunOutcome:
    """Gather the outcome of a run of these stages."""
    boards = [board for board in _BOARDS if any(board in stage.writes for stage in stages)]
    summaries = [summary_rows(project, source, boards) for source in catalog(project).names]
    questions, trajectories = ([row for of in summaries for row in of.get(b.name, ())] for b in _BOARDS)
    return RunOutcome(
        computed={stage: counts.computed for stage, counts in run.done.items() if counts.computed},
        n_pending=run.n_pending,
        n_errors=run.n_errors,
        problems=problem_groups(project, stages),
        leaderboard=questions,
        trajectory_leaderboard=trajectories,
        trial=trial_scores(project, stages),
    )


def problem_groups(project: Project, stages: Stages) -> list[ProblemGroup]:
    """The problems of these stages within the run's scope, errors first."""
    alike = defaultdict(list)
    for manifest in manifests_in_scope(project, stages):
        file, at = manifest.files.get(PROBLEMS.name), manifest.partition
        for row in project.lake.read_file(PROBLEMS, file) if file else ():
            alike[row.severity, manifest.stage, at.source, at.model or None, row.message].append(row.item)
    groups = [ProblemGroup(*what, items) for what, items in alike.items()]
    return sorted(groups, key=lambda group: group.severity)
