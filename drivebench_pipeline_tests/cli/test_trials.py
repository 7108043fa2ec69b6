"""Trials, and what a routine run prints."""

from collections import Counter

import yaml

from drivebench_pipeline_tests.support.commands import drivebench, sql, synthetic_project

PLUG_IN = "def model(request):\n    return 'Answer: Yes'\n"
ASKED = """SELECT scene_id, sample_id, question_id, pair_id, correct_answer FROM scores
WHERE model = '{}' AND status <> 'missing' ORDER BY ALL"""


def entry(revision):
    return {"kind": "python", "model": "yes.py:model", "preset": "text_only", "revision": revision}


def test_a_trial_asks_the_same_twins_of_every_model_and_a_whole_run_reuses_them(tmp_path):
    root = synthetic_project(tmp_path, models={"a": entry("a"), "b": entry("b")})
    (root / "yes.py").write_text(PLUG_IN)
    assert drivebench(root, "plan", "--questions", 6, "--json").json["requests"] == 12
    ran = drivebench(root, "run", "--questions", 6, "--json")
    asked = sql(root, ASKED.format("a"))
    assert len(asked) == 6 and asked == sql(root, ASKED.format("b")) and "Loading yes.py:model" in ran.err
    assert set(Counter(pair for *_, pair, _ in asked if pair).values()) == {2}
    trial = {row["model"]: (row["n_correct"], row["n"]) for row in ran.json["trial"]}
    n_yes = sum(key == "Yes" for *_, key in asked)
    assert trial["a"] == (n_yes, 6) and trial["rule_based"][1] == 6
    assert {row["model"] for row in ran.json["leaderboard"] if row["rank"] is None} == {"a", "b"}

    printed = drivebench(root, "run", "--questions", 6, "--model", "a").out
    assert f"{n_yes}/6" in printed and "Leaderboard" not in printed and "\nb " not in printed

    limited = drivebench(root, "run", "--limit", 1, "--json").json["trial"]
    (n_questions,) = {row["n"] for row in limited}
    assert (n_questions,) in sql(root, "SELECT count(*) FROM qa GROUP BY scene_id")

    whole = drivebench(root, "run").out
    assert sql(root, "SELECT count(*) FROM spending") == sql(
        root, "SELECT count(DISTINCT request_key) FROM predictions"
    )
    assert "Leaderboard for toy" in whole and "Partial" not in whole and len(whole.splitlines()) <= 45
    again = drivebench(root, "run").out
    assert "Leaderboard" not in again and "Trajectories flagged as unread: a (toy), b (toy)." in again
    assert "Reasoning on toy" in drivebench(root, "run", "--tables").out

    config = yaml.safe_load((root / "drivebench.yaml").read_text())
    del config["models"]["b"]
    config["models"]["stored"] = {"kind": "outputs", "path": "one.csv"}
    (root / "one.csv").write_text("scene_id,sample_id,question_id,response\n{},{},{},Yes".format(*asked[0]))
    (root / "drivebench.yaml").write_text(yaml.safe_dump(config))
    changed = drivebench(root, "run")
    assert "no longer in the project: the model b.\n" in changed.out
    assert "warning in predictions, stored/toy: " in changed.err and "b0000" not in changed.out + changed.err
