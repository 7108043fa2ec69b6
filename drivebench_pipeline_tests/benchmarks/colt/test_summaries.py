"""Stored results on six samples, scored by hand."""

import json

import pytest

from drivebench_pipeline.benchmarks.colt.synthetic import write_colt
from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.colt import (
    RESPONSES,
    TARGETS,
    colt_project,
    write_json,
    write_results,
    write_split,
)
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql
from drivebench_pipeline_tests.support.projects import write_project

BOTH_SPLITS = {
    "sources": {"colt": {"kind": "colt", "path": "data"}},
    "models": {"old": {"kind": "outputs", "path": "run"}},
}


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    root = colt_project(tmp_path_factory.mktemp("scored"))
    run_pipeline(root)
    return root


def test_scores_and_leaderboard(scored):
    assert sql(
        scored, "SELECT status, predicted, correct FROM scores WHERE model = 'old' ORDER BY sample_id"
    ) == [
        ("ok", "keep_speed+keep_lane", True),
        ("ok", "stop+keep_lane", True),
        ("ok", "slow_down+nudge_right", False),
        ("ok", "keep_speed+keep_lane", True),
        ("unparsed", None, False),
        ("unparsed", None, False),
    ]
    figures = "n, n_correct, n_unparsed, balanced_accuracy, chance, ci_low"
    assert sql(scored, f"SELECT {figures} FROM leaderboard WHERE model = 'old'") == [
        (6, 3, 2, (1 + 1 / 2 + 0 + 0) / 4, pytest.approx(11 / 6 / 18), None)
    ]
    assert sql(scored, "SELECT * FROM problems") == sql(scored, "SELECT * FROM judged_scores") == []
    assert run_pipeline(scored) == {}


def test_weakness_the_best_constant_is_shown_and_cannot_win_the_joint_score(scored):
    """Three contrasts: bag and dog in NP01; bag and dog, and bag and tree, in R6."""
    assert sql(scored, "SELECT DISTINCT predicted FROM scores WHERE model = 'most_frequent'") == [
        ("slow_down+keep_lane",)
    ]
    assert sql(scored, "SELECT DISTINCT constant_answer, constant_accuracy FROM leaderboard") == [
        ("slow_down+keep_lane", 0.5)
    ]
    figures = "model, accuracy, hold_rate, update_rate, n_joint, joint_score"
    assert sql(scored, f"SELECT {figures} FROM decision_leaderboard WHERE model != 'random' ORDER BY 1") == [
        ("most_frequent", 0.5, 0.5, 0.5, 3, 0),
        ("old", 0.5, 1, 0.25, 3, 1 / 3),
    ]


def test_breakdowns_have_chance_from_the_accepted_sets(scored):
    rows = sql(
        scored,
        "SELECT dimension, value, n, n_correct, round(chance * 18, 9) FROM breakdowns WHERE model = 'old'",
    )
    assert {row[0] for row in rows} == {"category", "position", "obstacle_type"}
    assert set(rows) >= {
        ("category", "false_positive", 2, 2, 1.5),
        ("category", "road_hazard", 1, 0, 3),
        ("position", "center", 4, 2, 2.25),
        ("obstacle_type", "dog", 2, 1, 2),
    }


def test_export_writes_upstreams_files_and_they_read_back(scored, tmp_path):
    assert drivebench(scored, "export", "--out", tmp_path / "out").status == 0
    folder = tmp_path / "out/upstream/colt/old"
    summary, samples = (
        json.loads((folder / f"{name}.json").read_bytes()) for name in ("summary", "per_sample")
    )
    wanted = {"total": 6, "correct": 3, "pair_accuracy": 50.0, "judge_failed": 0, "variant": "complex"}
    assert summary.items() >= wanted.items()
    assert summary["category_breakdown"]["entity_living"] == {"correct": 1, "total": 2, "accuracy": 50.0}
    assert [difference.split(":")[0] for difference in summary["differences"]] == [
        "prompt",
        "generation",
        "judge",
    ]
    wanted = {
        "gt_pairs": [["stop", "keep_lane"], ["yield", "keep_lane"]],
        "pair_match": True,
        "scene_id": "NP01",
    }
    wanted |= {"pred_lat": "keep_lane", "pred_lat_pre_fill": "none", "missing_axis_filled": ["lat"]}
    assert samples[1].items() >= wanted.items()
    assert "Unlike the published" in (tmp_path / "out/markdown/colt/leaderboard.md").read_text(
        encoding="utf-8"
    )
    again = colt_project(tmp_path / "again", models={"old": {"kind": "outputs", "path": str(folder)}})
    run_pipeline(again)
    everything = "SELECT * FROM scores ORDER BY model, sample_id"
    assert sql(again, everything) == sql(scored, everything)


@pytest.mark.parametrize(
    ("name", "message"), [("release", "holds CoLT-Drive splits"), ("training", "has no source of logs")]
)
def test_an_export_that_needs_logs_says_so(scored, tmp_path, name, message):
    ran = drivebench(scored, "export", "--format", name, "--out", tmp_path / "out")
    assert (ran.status, message in ran.err, (tmp_path / "out").exists()) == (2, True, False)


def test_why_shows_the_reading_and_every_accepted_pair(scored):
    out = drivebench(scored, "why", "old/NP01_O2_center_v_full").out
    assert "stop+keep_lane or yield+keep_lane" in out
    assert "stop, keep_lane, by rules" in out


def test_weakness_leaving_samples_out_never_raises_a_score_and_errors_are_no_answers(tmp_path):
    root = colt_project(tmp_path, [None, RESPONSES[1], None, "ERROR: had to stop", None, None])
    run_pipeline(root)
    figures = "n, accuracy, n_missing, n_error, n_unparsed"
    assert sql(root, f"SELECT {figures} FROM leaderboard WHERE model = 'old'") == [(6, 1 / 6, 4, 1, 0)]


def test_corrected_truth_is_rescored_without_reading_again(tmp_path):
    root = colt_project(tmp_path)
    run_pipeline(root)
    truth = {"acceptable_pairs": [{"lon_action": "slow_down", "lat_action": "nudge_right"}]}
    write_json(root / "vfull/NP01_O3_center_v_full/gt.json", truth)
    computed = run_pipeline(root)
    assert (computed["decisions", "old"], computed["scores", "old"]) == (0, 1)
    assert sql(root, "SELECT n_correct FROM leaderboard WHERE model = 'old'") == [(4,)]


@pytest.mark.parametrize("suffixes", [("_v_full", "_v_clean"), ("", "")])
def test_consistency_between_the_splits_even_if_their_ids_are_alike(tmp_path, suffixes):
    changed = [RESPONSES[0], "Give way.", RESPONSES[2], "Stop.", *RESPONSES[4:]]
    for split, suffix, responses in zip(("vfull", "vclean"), suffixes, (RESPONSES, changed), strict=True):
        write_split(tmp_path / "data" / split, suffix)
        write_results(tmp_path / f"run/{split}.json", responses, suffix)
    run_pipeline(write_project(tmp_path, **BOTH_SPLITS))
    figures = "source, n, same_decision, both_correct, accuracy, other_accuracy"
    assert sql(tmp_path, f"SELECT {figures} FROM split_consistency WHERE model = 'old' ORDER BY 1") == [
        ("colt_vclean", 6, 2 / 6, 2 / 6, 2 / 6, 3 / 6),
        ("colt_vfull", 6, 2 / 6, 2 / 6, 3 / 6, 2 / 6),
    ]
    assert run_pipeline(tmp_path) == run_pipeline(tmp_path, sources=["colt_vfull"]) == {}


def test_results_that_could_be_of_either_split_are_refused(tmp_path):
    for split in ("vfull", "vclean"):
        write_split(tmp_path / "data" / split, "")
    write_results(tmp_path / "run/answers.json", suffix="")
    with pytest.raises(InputError, match="both 'colt_vclean' and 'colt_vfull'"):
        run_pipeline(write_project(tmp_path, **BOTH_SPLITS))


def test_weakness_intervals_resample_scenes(tmp_path):
    """Half of the scenes are all right. Sixty independent samples would give about 37 to 63 %."""
    write_colt(tmp_path / "data")
    samples = []
    for truth in sorted(tmp_path.glob("data/vfull/SYN0[1-5]*/gt.json")):
        actions = json.loads(truth.read_bytes())["acceptable_pairs"][0]
        samples.append({"sample_id": truth.parent.name, "response": json.dumps(actions)})
    write_json(tmp_path / "run/vfull.json", {"samples": samples})
    run_pipeline(write_project(tmp_path, **BOTH_SPLITS), sources=["colt_vfull"])
    joined = "leaderboard l JOIN decision_leaderboard USING (source, model) WHERE model = 'old'"
    [(accuracy, low, high, joint, joint_low)] = sql(
        tmp_path, f"SELECT l.accuracy, ci_low, ci_high, joint_score, joint_ci_low FROM {joined}"
    )
    assert (accuracy, joint) == (0.5, 0.5)
    assert max(low, joint_low, 1 - high) <= 0.2


def test_a_table_of_samples_and_responses_reads_like_a_results_file(tmp_path):
    root = colt_project(tmp_path, models={"old": {"kind": "outputs", "path": "old.csv"}})
    (root / "old.csv").write_text("Sample ID;Response\n" + "".join(f"{t}_v_full;Stop.\n" for t in TARGETS))
    run_pipeline(root)
    assert sql(root, "SELECT n_correct, n_missing FROM leaderboard WHERE model = 'old'") == [(2, 0)]


@pytest.mark.parametrize(
    ("text", "fault"), [('{"samples": []}', "holds no answer"), ('{"samples": [{"sam', "not valid JSON")]
)
def test_an_empty_or_cut_results_file_is_refused(tmp_path, text, fault):
    (colt_project(tmp_path) / "results.json").write_text(text)
    with pytest.raises(InputError, match=fault):
        run_pipeline(tmp_path)


@pytest.mark.parametrize("apart", [False, True])
def test_consistency_with_a_split_that_lags_behind_the_model_is_partial(tmp_path, apart):
    def answer(responses):
        for split, suffix in (("vfull", "_v_full"), ("vclean", "_v_clean")):
            write_results(tmp_path / f"run/{split}.json", responses, suffix)

    def compared():
        query = "SELECT same_decision, partial FROM split_consistency WHERE model = 'old'"
        return sql(tmp_path, f"{query} AND source = 'colt_vfull'")

    write_split(tmp_path / "data/vfull")
    write_split(tmp_path / "data/vclean", "_v_clean")
    answer(["Stop."] * 6)
    entries = {f"colt_{split}": {"kind": "colt", "path": f"data/{split}"} for split in ("vfull", "vclean")}
    run_pipeline(write_project(tmp_path, **BOTH_SPLITS | ({"sources": entries} if apart else {})))
    for split in ("colt_vfull", "colt_vclean", "colt_vfull"):
        run_pipeline(tmp_path, sources=[split])
        assert compared() == [(1, False)]
    answer(["Give way."] * 6)
    run_pipeline(tmp_path, sources=["colt_vfull"])
    assert compared() == [(0, True)]
    assert sql(tmp_path, "SELECT model FROM split_consistency WHERE partial") == [("old",)]
    assert sql(tmp_path, "SELECT model FROM leaderboard WHERE partial") == []
    run_pipeline(tmp_path)
    assert compared() == [(1, False)]
    if apart:
        (tmp_path / "data/vclean").rename(tmp_path / "unmounted")
        run_pipeline(tmp_path, sources=["colt_vfull"])
        assert compared() == [(1, True)]
