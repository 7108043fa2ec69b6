"""The one way to run stages, and what a run leaves to report. Dagster is imported only if there is work."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drivebench_pipeline.domain.tables import PROBLEMS, Json
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.engine.pool import pool
from drivebench_pipeline.engine.refresh import RefreshCounts
from drivebench_pipeline.evaluation.display import summary_rows
from drivebench_pipeline.evaluation.summaries.trial import TrialScore, trial_scores
from drivebench_pipeline.evaluation.tables import LEADERBOARD, TRAJECTORY_LEADERBOARD
from drivebench_pipeline.pipeline.consent import Confirm
from drivebench_pipeline.pipeline.run import await_a_batch, due_work, updating
from drivebench_pipeline.pipeline.scope import manifests_in_scope
from drivebench_pipeline.pipeline.stages import STAGES, Stages
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Manifest

if TYPE_CHECKING:
    from drivebench_pipeline.orchestration.runner import Runner

_BOARDS = (LEADERBOARD, TRAJECTORY_LEADERBOARD)


@dataclass(frozen=True)
class RunSummary:
    """What a run did, and what it left."""

    done: dict[str, RefreshCounts]
    """By stage, for those that had work."""
    dropped: list[str]
    """What was removed from the project, and so lost its results, in words."""
    n_pending: int
    """The requests that still wait in batches."""
    n_errors: int
    """The errors in `problems` for the run's stages and scope, earlier ones included."""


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
        if set(self.items) == {self.source}:
            place += f" ({len(self.items)} times)" if len(self.items) > 1 else ""
        elif not is_named:
            place += f"/{first_few(self.items, 1)}"
        return f"{self.severity} in {self.stage}, {place}: {self.message}"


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


def run_stages(
    project: Project,
    stages: Stages = STAGES,
    *,
    confirm: Confirm | None = None,
    report: Callable[[str], None] = lambda line: None,
    wait: bool = False,
) -> RunSummary:
    """Bring these stages up to date, as Dagster runs in this process.

    `confirm` is shown each estimate, and says whether the user agrees. Without it, a run that needs consent
    raises `InputError`. `report` gets a line for each stage that ran and each thing removed; progress and
    notices go to the project. With `wait`, it returns only once no batch is pending.
    """

    def count(what: str) -> int:
        return sum(manifest.count(what) for manifest in manifests_in_scope(project, stages))

    done, dropped = defaultdict[str, RefreshCounts](RefreshCounts), list[str]()
    while True:
        with updating(project, stages, confirm) as retired:
            for work in due_work(project, stages, confirm):
                for stage, counts in _runner(project).run(work).items():
                    done[stage].add(counts)
                    report(f"{stage:<18} {_described(counts)}")
        pool(project).stop()
        for removed in sorted({_what_was_removed(project, manifest) for manifest in retired}):
            dropped.append(removed)
            report(f"Dropped the results of what is no longer in the project: {removed}.")
        if not (wait and count("pending")):
            return RunSummary(dict(done), dropped, count("pending"), count("errors"))
        project.on_notice(
            f"{count('pending'):,} requests wait in batches. You can press Ctrl-C, and a later run will "
            "collect the replies."
        )
        await_a_batch(project)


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
            item = at.source if row.item == at.block else row.item  # A block's name tells a user nothing.
            alike[row.severity, manifest.stage, at.source, at.model or None, row.message].append(item)
    groups = [ProblemGroup(*what, items) for what, items in alike.items()]
    return sorted(groups, key=lambda group: group.severity)


@service
def _runner(project: Project) -> "Runner":
    from drivebench_pipeline.orchestration.runner import Runner

    return Runner(project)


def _what_was_removed(project: Project, manifest: Manifest) -> str:
    """Name what left the project, and so made this partition obsolete."""
    at, sources = manifest.partition, catalog(project)
    if at.model and at.model not in project.config.all_models:
        return f"the model {at.model}"
    if at.source not in sources.names:
        return at.source or manifest.stage
    if at.block and at.block not in sources.blocks(at.source):
        return f"some scenes of {at.source}"
    return (
        f"`{manifest.stage}` for {at.model} on {at.source}"
        if at.model
        else f"`{manifest.stage}` on {at.source}"
    )


def _described(counts: RefreshCounts) -> str:
    parts = {"computed": counts.computed, "dropped": counts.dropped, "left undone": counts.waiting}
    return ", ".join(f"{count:,} {what}" for what, count in parts.items() if count) or "unchanged"
