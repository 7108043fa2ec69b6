"""Which runs a plan calls for. Driving and replaying take the same steps, and differ in who supplies runs."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from drivebench_pipeline.audits.routes.plans import Driven, Order, Plan, PlannedFault
from drivebench_pipeline.audits.routes.thresholds import bracket
from drivebench_pipeline.audits.verdicts import Trial, baseline_of
from drivebench_pipeline.domain.audits import AuditRun, AuditThreshold, Purpose


class Campaign:
    def __init__(self, plan: Plan, supply: Callable[[Order], Driven]) -> None:
        self._plan, self._supply = plan, supply
        self._supplied: dict[str, Driven] = {}
        self.runs: list[AuditRun] = []
        self.thresholds: list[AuditThreshold] = []

    def conduct(self, route_id: str) -> None:
        """A route that does not pass clean could catch nothing, so it gets no faulty runs."""
        plan = self._plan
        clean = [self._run(plan.order(route_id, None, n), "clean", None) for n in range(plan.baselines)]
        if baseline_of(clean) != "passes":
            return
        families = defaultdict(list)
        for name, fault in plan.faults.items():
            families[fault.family].append(fault)
            for trial in range(plan.trials):
                self._run(plan.order(route_id, fault, trial), "trial", name)
        for faults in families.values():
            self._search(route_id, faults)

    def _search(self, route_id: str, faults: list[PlannedFault]) -> None:
        first = faults[0]

        def probe(strength: float, trial: int) -> Trial:
            fault = first.model_copy(update={"strength": strength})
            return self._run(self._plan.order(route_id, fault, trial), "search", first.family)

        if first.search:
            found = bracket(first.search, [fault.strength for fault in faults], self._plan.trials, probe)
            labels: dict[str, Any] = {"route_id": route_id, "fault_kind": first.family, "unit": first.unit}
            self.thresholds.append(AuditThreshold(**labels, **found._asdict()))

    def _run(self, order: Order, purpose: Purpose, name: str | None) -> Trial:
        is_new = order.run_id not in self._supplied
        if is_new:
            self._supplied[order.run_id] = self._supply(order)
        driven = self._supplied[order.run_id]
        if is_new or purpose != "search":
            self.runs.append(
                AuditRun(
                    run_id=order.run_id,
                    route_id=order.route_id,
                    scenario_type=self._plan.routes[order.route_id].scenario_type,
                    purpose=purpose,
                    fault=name,
                    fault_kind=order.fault.family if order.fault else None,
                    strength=order.fault.strength if order.fault else None,
                    trial=order.trial,
                    **driven.model_dump(exclude={"scores"}),
                )
            )
        return trial_of(driven)


def trial_of(run: Driven | AuditRun) -> Trial:
    passed = None if run.outcome == "unscored" else run.outcome == "passed"
    return Trial(passed, run.n_changed_ticks > 0, run.checks, run.actor)
