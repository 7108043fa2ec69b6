"""What a run would do. It is found by rehearsing the run on a scratch overlay of the lake, so the requests of
stages whose inputs do not exist yet are counted too.
"""

import dataclasses
import tempfile
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.engine.refresh import Outcome, refresh
from drivebench_pipeline.models.budget import spent_usd
from drivebench_pipeline.models.demand import Demand, demand
from drivebench_pipeline.pipeline.scope import partitions_in_scope
from drivebench_pipeline.pipeline.stages import Stages
from drivebench_pipeline.pipeline.writing import check_inputs, retire
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.store import OverlayStore


@dataclass(frozen=True)
class StaleStage:
    stage: str
    source: str
    model: str | None
    to_compute: int
    to_drop: int
    reasons: dict[str, int]


@dataclass(frozen=True)
class Plan:
    stale: list[StaleStage]
    demand: list[Demand]
    spent_usd: float
    budget_usd: float | None

    @property
    def cost_usd(self) -> float | None:
        """None if a model that would be asked has no price."""
        costs = [line.cost_usd for line in self.demand if line.requests]
        return None if None in costs else sum(cost or 0.0 for cost in costs)

    def as_dict(self) -> dict[str, object]:
        counts = ("requests", "input_tokens", "output_tokens")
        totals = {name: sum(getattr(line, name) for line in self.demand) for name in counts}
        return {"up_to_date": not self.stale, **totals, "cost_usd": self.cost_usd, **dataclasses.asdict(self)}


def make_plan(project: Project, selected: Stages) -> Plan:
    """Turns the project into a rehearsal for the rest of its life."""
    scratch = Path(project.resources.enter_context(tempfile.TemporaryDirectory(prefix="drivebench-plan-")))
    project.options = dataclasses.replace(project.options, rehearsal=True)
    project.lake = Lake(OverlayStore(project.lake.store, scratch))
    check_inputs(project)

    outcomes: dict[tuple[str, str, str], Outcome] = {}
    for manifest in retire(project, selected):
        dropped = manifest.count("done", "failed", "retry", "pending")
        key = manifest.stage, manifest.partition.source, manifest.partition.model
        outcomes.setdefault(key, Outcome()).add(Outcome(dropped=dropped))
    for stage in selected:
        for partition in partitions_in_scope(project, stage):
            key = stage.name, partition.source, partition.model
            outcomes.setdefault(key, Outcome()).add(refresh(project, stage, partition))

    order = [stage.name for stage in selected]
    stale = [
        StaleStage(stage, source, model or None, outcome.computed, outcome.dropped, dict(outcome.reasons))
        for (stage, source, model), outcome in sorted(
            outcomes.items(), key=lambda item: order.index(item[0][0])
        )
        if outcome.computed or outcome.dropped
    ]
    return Plan(stale, demand(project), spent_usd(project), project.config.budget_usd)
