"""What is redone after an edit, and that history never shows in the rows."""

import shutil
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from drivebench_pipeline.pipeline.scope import stale_work
from drivebench_pipeline.pipeline.stages import EVALUATE
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources import catalog
from drivebench_pipeline_tests.support.commands import (
    all_rows,
    drive,
    model_or_judge,
    parquet_stamps,
    run_pipeline,
    sql,
    synthetic_project,
)
from drivebench_pipeline_tests.support.openai_server import OpenAIServer


@pytest.fixture(scope="module")
def server():
    with OpenAIServer(reply=model_or_judge) as running:
        yield running


def model(server, **more):
    return server.entry(preset="text_only", tasks=["qa"], **more)


def test_a_second_run_computes_writes_and_sends_nothing(tmp_path, server):
    root = synthetic_project(tmp_path / "a", models={"m": model(server)}, judge=server.entry())
    assert run_pipeline(root)["judged_scores", "m"] > 0
    files, n_requests = parquet_stamps(root), len(server.requests)

    assert not run_pipeline(root)
    synthetic_project(
        root, models={"m": model(server)}, judge=server.entry()
    )  # The same bytes, written anew.
    assert not run_pipeline(root)
    assert parquet_stamps(root) == files

    moved = root.rename(tmp_path / "moved")
    shutil.rmtree(moved / ".drivebench")
    assert not run_pipeline(moved)
    assert len(server.requests) == n_requests


def test_stages_that_the_project_does_not_use_are_no_work(tmp_path):
    with Project(synthetic_project(tmp_path, (0,))) as project:
        work = stale_work(project, EVALUATE)
    assert [stage.name for stage in work.stages] == ["predictions", "scores", "trajectory_scores"]


def test_a_new_scene_computes_only_its_rows_and_a_removed_one_goes(tmp_path, server):
    config = {"models": {"m": model(server)}}
    run_pipeline(synthetic_project(tmp_path, (0, 1), **config))
    before, n_calls = all_rows(tmp_path), len(server.calls)

    computed = run_pipeline(synthetic_project(tmp_path, (0, 1, 2), **config))
    ((samples, questions),) = sql(
        tmp_path,
        f"SELECT (SELECT count(*) FROM records WHERE scene_id = '{drive(2).scene_id}'), count(*) "
        f"FROM qa WHERE scene_id = '{drive(2).scene_id}'",
    )
    assert (computed["records", ""], computed["graphs", ""]) == (1, samples)
    assert computed["predictions", "m"] == computed["scores", "m"] == questions
    assert 0 < len(server.calls) - n_calls <= questions

    run_pipeline(synthetic_project(tmp_path, (0, 1), **config))
    assert all_rows(tmp_path) == before


@pytest.mark.slow
def test_a_new_model_computes_only_its_rows_and_a_renamed_one_costs_nothing(tmp_path, server):
    run_pipeline(synthetic_project(tmp_path))
    before = all_rows(tmp_path)
    computed = run_pipeline(synthetic_project(tmp_path, models={"m": model(server)}))
    assert {name for stage, name in computed if stage != "leaderboard"} == {"m"}

    n_calls = len(server.calls)
    run_pipeline(synthetic_project(tmp_path, models={"renamed": model(server)}))
    assert len(server.calls) == n_calls
    assert sql(tmp_path, "SELECT DISTINCT model FROM scores WHERE model IN ('m', 'renamed')") == [
        ("renamed",)
    ]

    run_pipeline(synthetic_project(tmp_path))
    assert all_rows(tmp_path) == before
    assert not list((tmp_path / "lake").rglob("model=renamed"))


def test_narrowing_drops_nothing_and_leaves_partial_results_unranked(tmp_path, server):
    run_pipeline(synthetic_project(tmp_path, (0, 1, 2), models={"a": model(server)}))
    before = all_rows(tmp_path)
    synthetic_project(tmp_path, (0, 1, 2), models={"a": model(server), "b": model(server, temperature=1)})

    run_pipeline(tmp_path, models=["b"], limit=1)

    after = all_rows(tmp_path)
    assert all(
        set(before[table]) <= set(after[table]) for table in ("records", "qa", "predictions", "scores")
    )
    assert sql(tmp_path, "SELECT count(DISTINCT scene_id) FROM predictions WHERE model = 'b'") == [(1,)]
    standings = "SELECT model, partial, rank IS NULL, n = (SELECT count(*) FROM qa) FROM leaderboard"
    assert {("a", False, False, True), ("b", True, True, True)} <= set(sql(tmp_path, standings))


def test_a_limited_build_is_partial_although_every_built_question_is_answered(tmp_path):
    run_pipeline(synthetic_project(tmp_path, (0, 1, 2)), limit=2)
    assert sql(tmp_path, "SELECT count(DISTINCT scene_id) FROM records") == [(2,)]
    assert sql(tmp_path, "SELECT DISTINCT partial, rank, n_missing FROM leaderboard") == [(True, None, 0)]


EDITS = st.one_of(
    st.tuples(st.just("seeds"), st.sets(st.sampled_from([0, 1, 2]), min_size=1).map(sorted)),
    st.tuples(st.just("step"), st.sampled_from([8, 5])),
    st.tuples(st.just("models"), st.sampled_from([{}, {"a": 0}, {"a": 1}, {"a": 1, "b": 0}])),
    st.tuples(st.just("rubric"), st.sampled_from([None, "Be kind.", "Be harsh."])),
    st.tuples(st.just("protocol"), st.sampled_from(["strict", "upstream"])),
)
RUNS = st.sampled_from([None, {}, {}, {"limit": 1}, {"models": ["random"]}, {"may_request": False}])


def apply(root, server, state):
    (root / "prompts").mkdir(parents=True, exist_ok=True)
    (root / "prompts" / "judge.md").write_text(state["rubric"] or "")
    synthetic_project(
        root,
        state["seeds"],
        sources={"toy": {"kind": "nuscenes", "path": "drives", "step": state["step"]}},
        models={name: model(server, temperature=heat) for name, heat in state["models"].items()},
        judge=server.entry() if state["rubric"] else "grounding",
        scoring={"protocol": state["protocol"]},
    )


@pytest.mark.slow
@settings(max_examples=6)
@given(st.lists(st.tuples(EDITS, RUNS), min_size=2, max_size=5))
@example([(("seeds", [1, 2]), {}), (("step", 5), {"limit": 1}), (("seeds", [0, 2]), {"models": ["random"]})])
def test_any_history_ends_in_the_rows_of_one_clean_run(tmp_path_factory, server, history):
    edited, clean = tmp_path_factory.mktemp("edited"), tmp_path_factory.mktemp("clean")
    state = {"seeds": [0, 1], "step": 8, "models": {"a": 0}, "rubric": None, "protocol": "strict"}
    with mock.patch.object(catalog, "BLOCK_SCENES", 2):
        for (name, value), options in history:
            state[name] = value
            apply(edited, server, state)
            if options is not None:
                run_pipeline(edited, **options)
        run_pipeline(edited)
    apply(clean, server, state)
    run_pipeline(clean)
    assert all_rows(edited) == all_rows(clean)
