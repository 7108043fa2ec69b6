"""The five abilities. Traffic_Signs is a range for as long as a junction threshold is unknown."""

from collections.abc import Iterator, Sequence
from typing import get_args

from drivebench_pipeline.closed_loop.routes.abilities import ABILITIES, TRAFFIC_SIGNS
from drivebench_pipeline.closed_loop.routes.summaries import Runs, weight_of
from drivebench_pipeline.domain.route_summaries import RouteAbility
from drivebench_pipeline.domain.routes import SignsRule


def ability_rows(runs: Runs) -> Iterator[RouteAbility]:
    """None for an ability that the suite does not test."""
    for ability, types in ABILITIES.items():
        if tested := [run for run in runs if run.scenario_type in types]:
            for rule in get_args(SignsRule) if ability == TRAFFIC_SIGNS else [None]:
                yield _ability(ability, rule, tested)


def _ability(ability: str, rule: SignsRule | None, runs: Runs) -> RouteAbility:
    n_routes = len({run.route_id for run in runs})
    n_present = weight_of(run for run in runs if run.is_present)
    n_success = weight_of(run for run in runs if run.success)
    surely = [run for run in runs if run.junction_passed]
    possibly = [run for run in runs if run.junction_passed is not False]

    def credit(passed: Runs) -> float:
        if rule == "0.0.3":
            return (n_success + weight_of(passed)) / 2
        return n_success + (weight_of(run for run in passed if not run.success) if rule else 0)

    low, high = credit(surely), credit(possibly)
    return RouteAbility(
        ability=ability,
        rule=rule,
        n_routes=n_routes,
        n_present=n_present,
        n_success=n_success,
        junction_passes_low=weight_of(surely) if rule else None,
        junction_passes_high=weight_of(possibly) if rule else None,
        score=low / n_present if n_present and low == high else None,
        score_low=low / n_present if n_present else None,
        score_high=high / n_present if n_present else None,
        over_suite_low=low / n_routes,
        over_suite_high=high / n_routes,
    )


def ability_columns(rows: Sequence[RouteAbility], rule: SignsRule) -> dict[str, object]:
    """The leaderboard's. A mean of fewer than all five would not be Bench2Drive's mean."""
    by_name = {row.ability: row for row in rows if row.rule in (None, rule) and row.n_present}
    signs, has_all = by_name.get(TRAFFIC_SIGNS), len(by_name) == len(ABILITIES)
    columns: dict[str, object] = {name.lower(): None for name in ABILITIES}
    columns |= {name.lower(): row.score for name, row in by_name.items()} | {"traffic_signs_rule": rule}
    for end in ("low", "high"):
        scores = [getattr(row, f"score_{end}") for row in by_name.values()]
        columns[f"traffic_signs_{end}"] = getattr(signs, f"score_{end}", None)
        columns[f"ability_mean_{end}"] = sum(scores) / len(scores) if has_all else None
    return columns
