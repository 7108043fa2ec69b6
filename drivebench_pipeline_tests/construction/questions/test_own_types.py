"""The user's own question types, from the example."""

from pathlib import Path

import pytest

from drivebench_pipeline.construction.questions.own_types import own_types
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pipeline.stages import CONSTRUCTION
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.commands import sql, synthetic_project
from drivebench_pipeline_tests.support.projects import run_stages, write_project

EXAMPLE = (Path(__file__).parents[3] / "examples" / "question_type.py").read_text()
NAMED = {"types": ["own.py:stops_dead"]}
KEYS = (
    "SELECT list(correct_answer ORDER BY correct_answer) FROM qa WHERE question LIKE '%{}%' GROUP BY pair_id"
)


def test_the_example_gives_twins_and_an_edit_makes_them_stale(tmp_path):
    root = synthetic_project(tmp_path, questions=NAMED)
    (root / "own.py").write_text(EXAMPLE)
    run_stages(root, CONSTRUCTION)
    twins = sql(root, KEYS.format("stopped dead"))
    assert twins and twins == [(["No", "Yes"],)] * len(twins)
    (root / "own.py").write_text(EXAMPLE.replace("stopped dead", "froze"))
    assert not run_stages(root, CONSTRUCTION)["graphs"].computed
    assert sql(root, KEYS.format("stopped dead")) == [] and sql(root, KEYS.format("froze"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"AB-Element"', '"AB-Elemnt"', "Did you mean 'AB-Element'"),
        ("If {red}", "If it", "has no {red}"),
        ("lose {m}", "lose {metres}", "{metres} in its `if_yes`"),
        ("stops_dead =", "stop_dead =", "has no QuestionType 'stops_dead'"),
        ("experiment=slower_if_it_stays", "experiment=slower", r"NameError.*own.py, line \d+"),
    ],
)
def test_a_faulty_type_is_refused(tmp_path, old, new, words):
    (tmp_path / "own.py").write_text(EXAMPLE.replace(old, new))
    with pytest.raises(InputError, match=words):
        own_types(Project(write_project(tmp_path, sources={}, questions=NAMED)))
