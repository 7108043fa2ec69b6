import pytest

from drivebench_pipeline.audits.routes.campaigns import bracket
from drivebench_pipeline.audits.verdicts import Trial
from drivebench_pipeline.config.audits import StrengthSearch

SIGHT = StrengthSearch(mildest=100, harshest=0, step=1)


@pytest.mark.parametrize("catalogued", [[], [5, 25], [7.5]])
def test_every_threshold_is_found_in_a_few_steps(catalogued):
    for needed in range(1, 101):
        found = bracket(SIGHT, catalogued, 3, lambda metres, _, needed=needed: Trial(metres >= needed))
        assert found.outcome == "found"
        assert needed - 1 <= found.noticed_at < needed == found.unnoticed_at
        assert found.n_strengths <= 8 + len(catalogued)


@pytest.mark.parametrize(
    ("trial", "expected"),
    [
        (Trial(True), ("never", None, 0)),
        (Trial(True, delivered=False), ("not_delivered", None, 0)),
        (Trial(False), ("always", 100, None)),
        (Trial(None), ("undecided", None, None)),
        (Trial(False, delivered=False), ("undecided", None, None)),
    ],
)
def test_searches_that_find_no_threshold(trial, expected):
    assert bracket(SIGHT, [5], 3, lambda *_: trial)[:3] == expected


def test_a_strength_is_noticed_by_most_trials_and_the_grid_ends_at_the_harshest():
    search = StrengthSearch(mildest=0.1, harshest=0.75, step=0.1)
    assert search.strengths == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75]
    assert bracket(search, [], 5, lambda lag, n: Trial(lag < 0.15 + n / 10))[:3] == ("found", 0.4, 0.3)
