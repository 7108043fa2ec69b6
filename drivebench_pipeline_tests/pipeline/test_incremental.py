"""What is redone after an edit, and that history never shows in the rows."""

import json
import shutil
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from drivebench_pipeline.engine import refresh, staleness
from drivebench_pipeline.engine.staleness import unfinished_models
from drivebench_pipeline.pipeline.scope import stale_work
from drivebench_pipeline.pipeline.stages import EVALUATE
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources import catalog
from drivebench_pipeline.storage import parquet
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
from drivebench_pipeline_tests.support.reviews import asked_about, cleaned_graphs, write_review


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


def test_a_copy_is_unfinished_only_once_an_image_holds_something_else(tmp_path, server):
    def unfinished():
        with Project(root) as project:
            return unfinished_models(project, EVALUATE.stages, "toy")

    models = {"m": server.entry(tasks=["bte"])}
    run_pipeline(synthetic_project(tmp_path / "first", (0,), images=True, models=models))
    root = shutil.copytree(tmp_path / "first", tmp_path / "copy")
    assert unfinished() == []

    first, *others = sorted(root.glob("drives/**/*.jpg"))
    for image in others:
        shutil.copyfile(first, image)
    assert unfinished() == ["m"]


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


@pytest.fixture(scope="module")
def answered(tmp_path_factory, server):
    """A project with every sort of model. The stored outputs lack some answers, and repeat others."""
    root = synthetic_project(tmp_path_factory.mktemp("answered"))
    run_pipeline(root)
    key = "scene_id", "sample_id", "question_id"
    rows = [
        dict(zip(key, ids, strict=True), response="Yes")
        for ids in sql(root, f"SELECT {', '.join(key)} FROM qa ORDER BY ALL")
    ]
    (root / "stored.jsonl").write_text("\n".join(map(json.dumps, rows[1:] + rows[::7])))
    models = {
        "asked": server.entry(preset="text_only"),
        "stored": {"kind": "outputs", "path": "stored.jsonl"},
    }
    run_pipeline(synthetic_project(root, models=models))
    return root


def review(root, graph, how):
    shutil.rmtree(root / "reviews" / "toy" / graph.scene_id / graph.sample_id, ignore_errors=True)
    if how == "edit":
        write_review(
            root, "toy", graph, edit={"ego_edges": [edge.model_dump() for edge in graph.ego_edges[1:]]}
        )
    elif how != "withdraw":
        write_review(root, "toy", graph, verdict=how)


def test_an_edit_lists_and_encodes_only_its_own_samples_answers(answered, tmp_path):
    root = shutil.copytree(answered, tmp_path / "project")
    run_pipeline(root)
    graph = asked_about(root)
    review(root, graph, "edit")
    with (
        mock.patch.object(refresh, "unit_hashes", wraps=refresh.unit_hashes) as hashed,
        mock.patch.object(parquet, "encode", wraps=parquet.encode) as encoded,
    ):
        run_pipeline(root)

    listed = {
        (stage.name, unit.key[:2])
        for _, stage, partition, units in (call.args for call in hashed.mock_calls)
        for unit in units
        if unit.key[1:2] != ("",) and partition.model in ("asked", "stored", "rule_based")
    }
    names = {"predictions", "scores", "trajectory_scores", "judged_scores"}
    assert listed == {(name, graph.sample_key) for name in names}
    rows = [row for call in encoded.mock_calls if call.args[0].name in names for row in call.args[1]]
    assert {row.sample_key for row in rows} <= {graph.sample_key}


def test_the_summaries_look_once_at_whether_each_partition_is_finished(answered, tmp_path):
    root = shutil.copytree(answered, tmp_path / "project")
    review(root, asked_about(root), "edit")
    with mock.patch.object(staleness, "_has_work", wraps=staleness._has_work) as looked:
        assert run_pipeline(root)["leaderboard", ""]
    partitions = [call.args[2] for call in looked.mock_calls if call.args[1].name == "scores"]
    assert len(partitions) == len(set(partitions)) > 0


REVIEWS = st.lists(
    st.tuples(st.integers(0, 99), st.sampled_from(["edit", "accept", "reject", "withdraw"])),
    min_size=1,
    max_size=3,
)


@pytest.mark.slow
@settings(max_examples=3)
@given(st.lists(st.tuples(REVIEWS, RUNS), min_size=1, max_size=3))
@example(
    [([(0, "reject"), (1, "edit")], {}), ([(0, "withdraw")], {"may_request": False}), ([(2, "edit")], {})]
)
def test_any_reviews_end_in_the_files_of_one_clean_run(answered, tmp_path_factory, history):
    def committed():
        return {(m.stage, m.partition): m for m in Project(root).lake.manifests() if m.partition.source}

    root = shutil.copytree(answered, tmp_path_factory.mktemp("reviewed") / "project")
    graphs = [graph for _, graph in cleaned_graphs(root) if graph.ego_edges]
    for reviews, options in history:
        for number, how in reviews:
            review(root, graphs[number % len(graphs)], how)
        if options is not None:
            run_pipeline(root, **options)
    run_pipeline(root)
    edited = committed()

    shutil.rmtree(
        root / "lake" / "_meta" / "manifests"
    )  # The journal stays, and with it each reply's latency.
    run_pipeline(root)
    assert committed() == edited
