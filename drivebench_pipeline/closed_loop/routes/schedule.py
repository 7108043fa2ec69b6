"""The runs that each route should have. The suite decides, so a gap is a row too."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.closed_loop.routes.duplicates import Chosen, RunKey, run_key
from drivebench_pipeline.closed_loop.routes.inputs import Inputs
from drivebench_pipeline.closed_loop.routes.records import Labels


@dataclass(frozen=True)
class Slot:
    """A run that was driven, or should have been."""

    key: RunKey
    weight: float
    chosen: Chosen | None
    is_invalid: bool
    telemetry: Path | None
    n_trials_absent: int
    """Against the most that any route has."""

    @property
    def signature(self) -> list[object]:
        """Without the file that holds the record, so that moving it redoes nothing."""
        chosen = self.chosen and [self.chosen.record.digest, self.chosen.n_copies, self.chosen.n_reruns]
        return [repr(self.key), self.weight, chosen, self.is_invalid, self.n_trials_absent > 0]


def slots_by_route(inputs: Inputs) -> dict[str, list[Slot]]:
    """Also for routes outside the suite. Each condition that occurs is expected on every route of it."""
    keys = inputs.chosen.keys() | inputs.invalid
    n_trials = Counter(
        (key.route_id, key.condition) for key in keys if not key.fault and key.route_id in inputs.suite.routes
    )
    unlabelled = run_key(Labels(route_id="any"), inputs.source, inputs.entry).condition
    most_trials = {condition: n for (_, condition), n in reversed(n_trials.most_common())} or {unlabelled: 1}
    keys |= {
        RunKey(route_id, condition, None, None, 0)
        for route_id in inputs.suite.routes
        for condition in most_trials
        if not n_trials[route_id, condition]
    }
    slots = defaultdict(list)
    for key in sorted(keys, key=repr):
        chosen, n = inputs.chosen.get(key), 0 if key.fault else n_trials[key.route_id, key.condition]
        slots[key.route_id].append(
            Slot(
                key,
                weight=0 if key.fault else 1 / (len(most_trials) * max(n, 1)),
                chosen=chosen,
                is_invalid=key in inputs.invalid,
                telemetry=inputs.telemetry_of(chosen) if chosen else None,
                n_trials_absent=most_trials[key.condition] - n if n else 0,
            )
        )
    return slots
