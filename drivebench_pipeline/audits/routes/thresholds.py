"""The strength at which a route first notices a fault, by bisection."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from drivebench_pipeline.audits.verdicts import Trial
from drivebench_pipeline.config.audits import Search


class Bracket(NamedTuple):
    outcome: Literal["found", "never", "always", "not_delivered", "undecided"]
    noticed_at: float | None
    unnoticed_at: float | None
    n_strengths: int


def bracket(
    search: Search, catalogued: Sequence[float], n_trials: int, run: Callable[[float, int], Trial]
) -> Bracket:
    """It starts from the catalogue's strengths, which cost nothing more. Harsher is taken to be worse."""
    strengths = sorted({*search.strengths, *catalogued}, key=lambda strength: strength * search.direction)
    tried: dict[int, bool | None] = {}
    delivered = False

    def notices(index: int) -> bool | None:
        """Trials stop once a majority is certain. None if unscored ones prevent that."""
        nonlocal delivered
        n_caught = n_passed = 0
        for number in range(n_trials):
            trial = run(strengths[index], number)
            delivered |= trial.delivered
            n_caught += trial.passed is False and trial.delivered
            n_passed += trial.passed is True
            if 2 * n_caught > n_trials or 2 * n_passed >= n_trials:
                return 2 * n_caught > n_trials
        return None

    for index in map(strengths.index, catalogued):
        tried[index] = notices(index)
    harsh = min((index for index, noticed in tried.items() if noticed), default=len(strengths))
    mild = max((index for index, noticed in tried.items() if noticed is False and index < harsh), default=-1)
    while harsh - mild > 1:
        # The harshest goes first: where even that passes, one strength settles the search.
        index = harsh - 1 if harsh == len(strengths) else (mild + harsh) // 2
        tried[index] = notices(index)
        if tried[index] is None:
            break
        mild, harsh = (mild, index) if tried[index] else (index, harsh)
    ends = strengths[harsh] if harsh < len(strengths) else None, strengths[mild] if mild >= 0 else None
    if harsh - mild > 1:
        return Bracket("undecided", *ends, len(tried))
    if harsh == len(strengths):
        return Bracket("never" if delivered else "not_delivered", *ends, len(tried))
    return Bracket("always" if mild < 0 else "found", *ends, len(tried))
