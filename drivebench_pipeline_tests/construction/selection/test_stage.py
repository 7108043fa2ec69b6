import shutil

import pytest

from drivebench_pipeline.construction.records import RecordsStage
from drivebench_pipeline.construction.selection.choice import check_budgets
from drivebench_pipeline.construction.selection.stage import SelectionStage
from drivebench_pipeline.construction.selection.tables import SELECTION
from drivebench_pipeline.construction.verification.tables import REVIEWED_GRAPHS
from drivebench_pipeline.domain.questions import QA, QA_CANDIDATES
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import SAMPLE_KEY
from drivebench_pipeline.engine.stage import PER_BLOCK, Result, Stage, Unit
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.construction.selection.invented import random_graph
from drivebench_pipeline_tests.support.commands import SOURCES, drivebench, run_pipeline, synthetic_project
from drivebench_pipeline_tests.support.projects import run_stages, stored, write_project


class InventedGraphs(Stage):
    """`seed` stands for edits to every graph. Samples in `without` have none, and are left in `state`."""

    name, version, partitioning, unit_columns = "invented", 1, PER_BLOCK, SAMPLE_KEY
    reads, writes = (RECORDS,), (REVIEWED_GRAPHS,)

    def __init__(self, seed, without, state):
        self.seed, self.without, self.state = seed, set(without), state

    def settings(self, inputs):
        return vars(self)

    def units(self, inputs):
        return [Unit(r.sample_key, vars(self), None) for r in inputs.rows(RECORDS)]

    def compute_one(self, inputs, unit):
        if unit.key in self.without:
            return Result(unit.key, state=self.state)
        return Result(unit.key, {REVIEWED_GRAPHS: [random_graph(*unit.key, self.seed)]})


def select(root, budget, seed=0, without=(), state=None, **options):
    """The selected samples. A second run, without the options, must find nothing to do."""
    write_project(root, sources=SOURCES, selection={"budget": budget})
    upstream = [RecordsStage(), InventedGraphs(seed, without, state)]
    run_stages(root, [*upstream, SelectionStage(upstream)], **options)
    assert not run_stages(root, [SelectionStage(upstream)])["selection"].computed
    return {row.sample_key for row in stored(root, SELECTION) if row.selected}


@pytest.fixture(scope="module")
def drives(tmp_path_factory):
    return synthetic_project(tmp_path_factory.mktemp("drives"), range(5)) / "drives"


@pytest.fixture
def fresh(drives, tmp_path_factory):
    def make():
        root = tmp_path_factory.mktemp("project")
        (root / "drives").symlink_to(drives)
        return root

    return make


def test_without_a_budget_all_are_kept_whatever_came_before(fresh):
    root, clean = fresh(), fresh()
    select(root, 3, seed=1)
    assert select(root, None) == select(clean, None) == {r.sample_key for r in stored(root, RECORDS)}
    assert stored(root, SELECTION) == stored(clean, SELECTION)


def test_edits_reshuffle_nothing_until_reselect(fresh):
    root = fresh()
    first, afresh = select(root, 4), select(fresh(), 4, seed=1)
    assert select(root, 4, seed=1) == first != afresh
    assert select(root, 4, seed=1, reselect=True) == afresh
    assert select(root, 4) == afresh
    assert select(root, 4, reselect=True) == first


def test_only_free_room_is_filled(fresh):
    root = fresh()
    first = select(root, 4)
    gone = min(first)
    second = select(root, 4, without=[gone])
    assert (len(second), first - second) == (4, {gone})
    assert select(root, 4) == second
    assert select(root, 4, reselect=True) == first


def test_a_changed_budget_keeps_as_much_as_it_can(fresh):
    root = fresh()
    four, six, two = select(root, 4), select(root, {"toy": 6}, seed=1), select(root, 2, seed=2)
    assert two < four < six
    assert (len(two), len(six)) == (2, 6)


def test_a_choice_from_a_part_is_not_pinned(fresh):
    root, whole = fresh(), select(fresh(), 3)
    part = select(root, 3, limit=1)
    assert part != whole
    assert select(root, 3, limit=2) >= part
    assert select(root, 3) == whole


@pytest.mark.parametrize(("state", "n_meanwhile"), [("pending", 0), ("retry", 3)])
def test_unfinished_graphs_pin_nothing_and_unpin_nothing(fresh, state, n_meanwhile):
    root, whole = fresh(), select(fresh(), 3)
    assert len(select(root, 3, without=whole, state=state)) == n_meanwhile
    assert select(root, 3) == whole
    assert select(root, 3, seed=1, without=whole, state=state) == set()
    assert select(root, 3, seed=1) == whole


def test_the_pin_outlasts_the_table_and_a_lost_pin_is_drawn_again(fresh):
    root = fresh()
    first = select(root, 3)
    shutil.rmtree(root / "lake" / "selection")
    assert select(root, 3, seed=1) == first
    copies = [root / "lake" / folder / "selection/toy.json" for folder in ("_meta", "_journal")]
    for copy in copies:
        copy.unlink()
        assert select(root, 3, seed=1) == first and copy.exists()
    for copy in copies:
        copy.unlink()
    assert select(root, 3, seed=1) == select(fresh(), 3, seed=1)


@pytest.mark.slow
def test_only_selected_samples_get_questions_and_plan_previews_a_reselection(tmp_path):
    root = synthetic_project(tmp_path, [0], selection={"budget": 2})
    run_pipeline(root)
    synthetic_project(root, [0, 1, 2], selection={"budget": 2})
    assert "qa_candidates" not in {stage for stage, _ in run_pipeline(root)}
    selected = {row.sample_key for row in stored(root, SELECTION) if row.selected}
    assert {row.sample_key for row in stored(root, QA_CANDIDATES)} == selected
    stale = drivebench(root, "plan", "--reselect", "--json").json["stale"]
    assert {"selection", "qa_candidates"} <= {line["stage"] for line in stale}
    assert not run_pipeline(root)


def test_imported_releases_of_all_three_datasets_are_clustered_but_never_thinned(tmp_path, shared_data):
    sources = {"cdb": {"kind": "causaldrivebench", "path": str(shared_data / "causaldrivebench/sample_data")}}
    run_pipeline(write_project(tmp_path, sources=sources, selection={"budget": 1}))
    assert [row.reason for row in stored(tmp_path, SELECTION)] == ["no budget"] * 3
    assert len(stored(tmp_path, QA)) == 36


@pytest.mark.parametrize(
    ("budget", "message"),
    [({"tyo": 3}, "Did you mean 'toy'"), (0, "whole number"), ({"toy": 2.5}, "whole number")],
)
def test_a_faulty_budget_is_refused(fresh, budget, message):
    with pytest.raises(InputError, match=f"line .*{message}"):
        check_budgets(Project(write_project(fresh(), sources=SOURCES, selection={"budget": budget})))
