"""Find what a run would do, by rehearsing it on a scratch overlay of the lake.

That way the requests of stages whose inputs do not exist yet are counted too.
"""

import dataclasses
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from drivebench_pipeline.construction.graphs.tables import GRAPHS, PRUNED_GRAPHS
from drivebench_pipeline.construction.model_author.questions import suppose_questions
from drivebench_pipeline.construction.model_author.stage import AUTHOR
from drivebench_pipeline.construction.verification.cleanup import CleanupStage
from drivebench_pipeline.construction.verification.review_queue import ReviewStage
from drivebench_pipeline.construction.verification.tables import (
    ALIGNMENT_CHANGES,
    CLEANUP_CHANGES,
    GraphChange,
)
from drivebench_pipeline.construction.verification.verified_graphs import VerifiedGraphsStage
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA_CANDIDATES
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.parallel import refresh_all
from drivebench_pipeline.engine.refresh import RefreshCounts, refresh
from drivebench_pipeline.engine.stage import Deferral, Result, Stage, Unit
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.budget import spent_usd
from drivebench_pipeline.models.estimate import Demand, demand, supposing
from drivebench_pipeline.pipeline.scope import check_narrowing, manifests_in_scope, partitions_in_scope
from drivebench_pipeline.pipeline.stages import CONSTRUCTION, STAGES, SUMMARISE, Stages
from drivebench_pipeline.pipeline.writing import check_inputs, retire, writing
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition

_AUTHORED = (GRAPHS.name, QA_CANDIDATES.name, CF_TRAJECTORIES.name)
_PLACEHOLDER = re.compile(r"\(reply \w+\)")
"""A judge finds fault with what stands in for its reply."""
_LEFT_UNDONE = re.compile(r"\d+ left undone: ")


@dataclass(frozen=True)
class StaleStage:
    """What a stage would redo for one source and model, and why."""

    stage: str
    source: str
    model: str | None
    to_compute: int
    to_drop: int
    reasons: dict[str, int]


@dataclass(frozen=True)
class ForeseenError:
    """An error that a run would end with, and the items that it concerns."""

    stage: str
    source: str
    model: str | None
    message: str
    items: list[str]


@dataclass(frozen=True)
class Plan:
    """What a run would redo, ask and cost."""

    stale: list[StaleStage]
    demand: list[Demand]
    spent_usd: float
    budget_usd: float | None
    not_known: list[str]
    """What the run may also pay for, and cannot be priced until the author has replied."""
    errors: list[ForeseenError]
    """Those that stand, and those that the run would meet whatever the models reply."""

    @property
    def is_blocked(self) -> bool:
        """Whether work is due that a run could not do, as when a model waits for `adapt`."""
        return any(_LEFT_UNDONE.match(error.message) for error in self.errors)

    @property
    def due(self) -> list[Demand]:
        """What the run would send. The rest waits for a reviewer."""
        return [line for line in self.demand if line.basis != "after review"]

    @property
    def cost_usd(self) -> float | None:
        return _total_usd(self.due)

    @property
    def after_review_usd(self) -> float | None:
        return _total_usd([line for line in self.demand if line not in self.due])

    def as_dict(self) -> dict[str, object]:
        """Lay the plan out for `plan --json`."""
        counts = ("requests", "input_tokens", "output_tokens")
        totals = {name: sum(getattr(line, name) for line in self.due) for name in counts}
        costs = {"cost_usd": self.cost_usd, "after_review_usd": self.after_review_usd}
        is_up_to_date = not (self.stale or self.is_blocked)
        return {"up_to_date": is_up_to_date, **totals, **costs, **dataclasses.asdict(self)}


@dataclass(frozen=True)
class Estimate:
    """What the rest of a run would cost."""

    paid: list[Demand]
    """The requests that a run would pay for."""
    not_known: list[str]

    @property
    def cost_usd(self) -> float | None:
        return _total_usd(self.paid)


def make_plan(project: Project, selected: Stages) -> Plan:
    """Rehearse these stages. The project stays a rehearsal for the rest of its life."""
    _begin_rehearsing(project)
    check_inputs(project)

    outcomes: dict[tuple[str, str, str], RefreshCounts] = defaultdict(RefreshCounts)
    for manifest in retire(project, selected):
        dropped = manifest.count("done", "failed", "retry", "pending")
        key = manifest.stage, manifest.partition.source, manifest.partition.model
        outcomes[key].add(RefreshCounts(dropped=dropped))
    for stage in selected:
        for partition, outcome in _rehearse(project, stage).items():
            outcomes[stage.name, partition.source, partition.model].add(outcome)
        if stage.name == QA_CANDIDATES.name:
            suppose_questions(project, list(partitions_in_scope(project, stage)))

    order = [stage.name for stage in selected]
    stale = [
        StaleStage(stage, source, model or None, outcome.computed, outcome.dropped, dict(outcome.reasons))
        for (stage, source, model), outcome in outcomes.items()
        if outcome.computed or outcome.dropped
    ]
    stale.sort(key=lambda line: order.index(line.stage))
    lines = demand(project)
    not_known, errors = _not_known(project, lines, order), _errors(project, selected)
    return Plan(stale, lines, spent_usd(project), project.config.budget_usd, not_known, errors)


@contextmanager
def rehearsal_of(project: Project, options: RunOptions) -> Iterator[Project]:
    """Open a second project to rehearse in, so that the first can go on to run."""
    with Project(project.root, options, project.config) as rehearsal:
        rehearsal.on_progress, rehearsal.on_notice = project.on_progress, lambda text: None
        _begin_rehearsing(rehearsal)
        yield rehearsal


def estimate(rehearsal: Project, stages: Stages, *, tells_again: bool) -> Estimate:
    """What these stages would pay for. Quicker than a plan: it leaves out what no request follows from.

    With `tells_again`, the requests that would replace an answer get lines of their own.
    """
    in_scope = {stage: partitions_in_scope(rehearsal, stage) for stage in stages}
    sending = {
        stage: [p for p in in_scope[stage] if stage.may_send(stage.inputs(rehearsal, p))] for stage in stages
    }
    for index, stage in enumerate(stages):
        readers = [s for s in stages[index + 1 :] if {*s.reads, *s.consults}.intersection(stage.tables)]
        needed = {partition for sender in (stage, *readers) for partition in sending[sender]}
        partitions = [p for p in in_scope[stage] if stage in CONSTRUCTION or p in needed]
        if tells_again and sending[stage]:
            for partition in partitions:
                refresh(rehearsal, stage, partition, partial(_compute_answered_apart, rehearsal, stage))
        else:
            refresh_all(rehearsal, stage, partitions)
        if stage.name == QA_CANDIDATES.name:
            suppose_questions(rehearsal, in_scope[stage])
    lines = demand(rehearsal)
    paid = [line for line in lines if line.is_paid and line.requests and line.basis != "after review"]
    return Estimate(paid, _not_known(rehearsal, lines, [stage.name for stage in stages]))


@dataclass(frozen=True)
class Preview:
    """What clean-up and alignment would change in the stored graphs, under today's settings and reviews."""

    changes: list[dict[str, object]]
    """Each with its `step` and `source`."""
    unsent: list[Demand]
    """What a model would be asked. The rules' wording stands in for its replies."""
    problems: list[str]


def make_preview(project: Project, *, align: bool, spend: bool) -> Preview:
    """Rehearse clean-up and alignment, also for the graphs that still wait for review.

    What `spend` buys is journalled for the next run.
    """
    check_narrowing(project)
    if not project.lake.files(PRUNED_GRAPHS):
        raise InputError(
            project.root, "has no graphs yet", "Run `drivebench run --until pruned_graphs` first."
        )
    scratch = project.resources.enter_context(rehearsal_of(project, project.options))
    changes, problems, in_use = list[dict[str, object]](), list[str](), VerifiedGraphsStage()
    with writing(project) if spend else nullcontext():
        for partition in partitions_in_scope(scratch, in_use):
            scenes = catalog(scratch).scenes_in_scope(partition.source)
            refresh(scratch, CleanupStage(), partition)
            found = [("cleanup", change) for change in scratch.lake.read(CLEANUP_CHANGES, partition)]
            if align:
                refresh(scratch, ReviewStage(), partition)
                cleared = in_use.units_if_cleared(in_use.inputs(scratch, partition), {})
                units = [unit for unit in cleared if scenes is None or unit.key[0] in scenes]
                for result in in_use.compute(in_use.inputs(project if spend else scratch, partition), units):
                    item = "/".join(map(str, (partition.source, *result.key)))
                    if isinstance(result, Deferral):
                        problems.append(f"{item}: {result.reason}")
                        continue
                    problems += [f"{item}: {problem.message}" for problem in result.problems]
                    if result.state == "pending":
                        problems.append(f"{item}: its wording waits in a batch.")
                    rows = result.rows.get(ALIGNMENT_CHANGES, ())
                    found += [("alignment", row) for row in rows if isinstance(row, GraphChange)]
            changes += [
                {"step": step, "source": partition.source, **change.model_dump()}
                for step, change in found
                if scenes is None or change.scene_id in scenes
            ]
    return Preview(changes, demand(scratch), problems)


def _total_usd(lines: list[Demand]) -> float | None:
    """Add up costs. None if a model that would be asked has no price."""
    costs = [line.cost_usd for line in lines if line.requests]
    return None if None in costs else sum(cost or 0.0 for cost in costs)


def _begin_rehearsing(project: Project) -> None:
    scratch = Path(project.resources.enter_context(tempfile.TemporaryDirectory(prefix="drivebench-plan-")))
    project.options = dataclasses.replace(project.options, rehearsal=True)
    project.rehearse_in(scratch)
    tell = project.on_progress
    project.on_progress = lambda label, *counts: tell(
        f"Estimating, without sending anything. {label}", *counts
    )


def _compute_answered_apart(
    project: Project, stage: Stage[Any], inputs: Inputs, units: Sequence[Unit[Any]]
) -> list[Result | Deferral]:
    manifest = inputs.manifest()
    ledger = project.lake.ledger(manifest) if manifest and project.lake.is_sound(manifest.ledger) else {}
    answered = {key for key, entry in ledger.items() if entry.state in ("done", "pending")}
    again, new = [u for u in units if u.key in answered], [u for u in units if u.key not in answered]
    with supposing(project, "again"):
        results = list(stage.compute(inputs, again)) if again else []
    return [*results, *(stage.compute(inputs, new) if new else ())]


def _rehearse(project: Project, stage: Stage[Any]) -> dict[Partition, RefreshCounts]:
    """Summaries that no stage reads are slow, and change nothing in a plan, so they are only counted."""
    partitions = partitions_in_scope(project, stage)
    is_read = any(table in (*later.reads, *later.consults) for later in STAGES for table in stage.tables)
    if is_read or stage not in SUMMARISE.stages:
        return refresh_all(project, stage, partitions)
    return {
        p: refresh(project, stage, p, lambda _, units: [Result(u.key) for u in units]) for p in partitions
    }


def _errors(project: Project, selected: Stages) -> list[ForeseenError]:
    alike = defaultdict(list)
    for manifest in manifests_in_scope(project, selected):
        if not manifest.count("errors"):
            continue
        for row in project.lake.read_file(PROBLEMS, manifest.files[PROBLEMS.name]):
            if row.severity == "error" and not _PLACEHOLDER.search(row.message):
                at = manifest.partition
                item = at.source if row.item == at.block else row.item
                alike[manifest.stage, at.source, row.model, row.message].append(item)
    return [ForeseenError(*where, items) for where, items in alike.items()]


def _not_known(project: Project, lines: list[Demand], stages: list[str]) -> list[str]:
    """What follows from the author's replies that are still to come."""
    config = project.config
    awaited = {line.stage for line in lines if line.name == AUTHOR and line.stage in _AUTHORED}
    has_checker = config.auditor is not None or not isinstance(config.alignment, str)
    graphs_follow = GRAPHS.name in awaited and stages[-1] != GRAPHS.name
    questions_follow = bool(awaited - {CF_TRAJECTORIES.name})
    is_evaluated = bool(config.models) and PREDICTIONS.name in stages
    costs = {
        "one repair for each invalid reply": bool(awaited),
        "auditing and aligning the new graphs": graphs_follow and has_checker,
        "paths that cannot be simulated": questions_follow and CF_TRAJECTORIES.name in stages,
        "putting the new questions to models, and judging the answers": bool(awaited) and is_evaluated,
    }
    return [what for what, may_come in costs.items() if may_come]
