import csv
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.outputs.files import Choice
from drivebench_pipeline.models.outputs.store import read_outputs
from drivebench_pipeline.models.selection import check_models, models_for
from drivebench_pipeline.pipeline.add import Recogniser
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.tiny_benchmark import (
    OPTIONS,
    SAMPLE,
    SCENE,
    answers,
    configure,
    predict,
    problems,
    question,
    write_sample,
)

RUN = "gemma4_e2b_20260101_120000"
SAMPLE_FOLDER = f"runs/{RUN}/causal_nuscenes/{SCENE}/{SAMPLE}"
COLLIDING = {
    "active": [question("Q1", "Is it the cyclist?"), question("Q2", "Is it the bend?")],
    "distractor": [question("CI1", "Is it the sky?"), question("Q1", "Is it the tree?")],
}


def row(question_id, text=None, **more):
    output = {} if text is None else {"raw_output": {"text": text}}
    return {"scene_id": SCENE, "sample_id": SAMPLE, "question_id": question_id} | output | more


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{r if isinstance(r, str) else json.dumps(r)}\n" for r in rows))
    return path


def run(root, rows, prompts=(), path=f"runs/{RUN}", **entry):
    if not (root / "bench").exists():
        write_sample(root, images=False)
    write_lines(root / SAMPLE_FOLDER / "outputs.jsonl", rows)
    write_lines(root / SAMPLE_FOLDER / "prompts.jsonl", prompts)
    predict(configure(root, m={"kind": "outputs", "path": path, **entry}))
    return {name: found.response or found.status for name, found in answers(root).items()}


def is_outputs(path):
    return Recogniser(Choice()).kind(path) == "outputs"


def messages(root):
    return "\n".join(problem.message for problem in problems(root))


def test_every_task_gets_a_row_and_the_gaps_one_warning(tmp_path):
    rows = [
        row("CaI1", "B", inference_time_s=1.5),
        row("CR1", raw_output="Yes"),
        row("DQ1", "ERROR: No such file"),
    ]
    assert run(tmp_path, rows[:1]) == {"CaI1": "B", "CR1": "missing", "DQ1": "missing", "CI1": "missing"}
    (warning,) = problems(tmp_path)
    assert (warning.severity, warning.message[:35]) == ("warning", "3 of 4 tasks have no stored answer,")

    assert run(tmp_path, rows) == {"CaI1": "B", "CR1": "Yes", "DQ1": "error", "CI1": "missing"}
    found = answers(tmp_path)
    assert (found["CaI1"].preset, found["CaI1"].latency_s) == ("gemma4", 1.5)
    assert found["DQ1"].error == "ERROR: No such file"
    assert predict(tmp_path) == 0


@pytest.mark.parametrize(
    "path", ["runs", f"runs/{RUN}/causal_nuscenes", SAMPLE_FOLDER, f"{SAMPLE_FOLDER}/outputs.jsonl"]
)
def test_any_level_of_a_run_folder_will_do(tmp_path, path):
    assert run(tmp_path, [row("CaI1", "B")], path=path)["CaI1"] == "B"
    assert answers(tmp_path)["CaI1"].preset == "gemma4"
    assert is_outputs(tmp_path / path)


def test_outputs_are_held_to_the_tasks_they_attempt_or_are_given(tmp_path):
    write_lines(tmp_path / SAMPLE_FOLDER / "trajectory_outputs.jsonl", [row("traj_CTE_CR1", "path")])
    found = run(tmp_path, [row("CR1", "Yes")])
    assert (found["CR1"], found["cte:CR1"], "traj_BTE" in found) == ("Yes", "path", False)
    assert run(tmp_path, [row("CR1", "Yes")], tasks=["bte"]) == {"traj_BTE": "missing"}
    assert run(tmp_path, [row("traj_BTE", "on")], tasks=["bte"]) == {"traj_BTE": "on"}
    assert not problems(tmp_path)


def test_the_last_duplicate_wins_and_bad_lines_are_placed(tmp_path):
    rows = [
        row("CR1", "No"),
        '{"cut',
        row("CR1", "Yes"),
        row("ZZ9", "No"),
        row("DQ1"),
        row("Q", "x", scene_id="far"),
    ]
    assert run(tmp_path, rows)["CR1"] == "Yes"
    assert answers(tmp_path)["CR1"].superseded_responses == ["No"]
    said = messages(tmp_path)
    assert (
        f"duplicate answers, of which the last counts (first: {SAMPLE_FOLDER}/outputs.jsonl, line 3)" in said
    )
    assert f"{SAMPLE_FOLDER}/outputs.jsonl, line 2: is not valid JSON" in said
    assert f"line 4: {SCENE}/{SAMPLE} has no qa task 'ZZ9'" in said
    assert "line 5: has no response" in said
    assert "1 rows are for scenes that no source" in said


def test_a_flood_of_bad_lines_is_summarised(tmp_path):
    run(tmp_path, [row("CR1", "No"), *["nonsense"] * 500])
    assert len(problems(tmp_path)) == 22
    assert "with 479 more like it" in messages(tmp_path)


@pytest.mark.parametrize(
    ("rows", "prompts", "expected"),
    [
        ([row("Q1", "b", prompt_id="000004"), row("Q1", "a", prompt_id="000001")], [], ("a", "b")),
        ([row("CI1", "x", prompt_id="000003"), row("Q1", "b", prompt_id="000004")], [], ("missing", "b")),
        ([row("Q1", "a", prompt_id="000001"), row("Q2", "x", prompt_id="000002")], [], ("a", "missing")),
        ([row("Q1", "b", question_text="Is it the tree?")], [], ("missing", "b")),
        ([row("distractor_Q1", "b"), row("Q1", "a", qa_type="active")], [], ("a", "b")),
        (
            [row("Q1", "b", prompt_id="000001")],
            [
                row("Q1", prompt_id="000001", question_json_file="qa/distractor_qa.json"),
                row("Q1", prompt_id="000002", question_json_file="qa/active_qa.json"),
            ],
            ("missing", "b"),
        ),
        ([row("Q1", "a"), row("Q1", "b")], [], ("error", "error")),
        ([row("Q1", "a", prompt_id="000003")], [], ("error", "error")),
    ],
)
def test_colliding_ids_are_resolved_or_refused(tmp_path, rows, prompts, expected):
    write_sample(tmp_path, questions=COLLIDING, images=False)
    found = run(tmp_path, rows, prompts)
    assert (found["ladder_Q1"], found["distractor_Q1"]) == expected
    assert ("several questions share this id" in messages(tmp_path)) == ("error" in expected)


@pytest.mark.parametrize(
    ("asked", "expected", "said"),
    [
        ("\n".join(["Question: what  SLOWS you?", "Options:", *OPTIONS]), "B", ""),
        ("PREAMBLE What slows you?", "B", ""),
        ("It rains. What slows you?", "B", "asked with more text"),
        ("What speeds you?", "error", "other wording"),
        ("What slows you?\nA) The cyclist\nB) The van\nC) The bend\nD) Nothing", "error", "other wording"),
    ],
)
def test_an_answer_to_other_wording_is_never_scored_silently(tmp_path, asked, expected, said):
    write_sample(tmp_path, questions={"active": [question("Q", "What slows you?", "B", preamble="PREAMBLE")]})
    assert run(tmp_path, [row("Q", "B")], [row("Q", question_text=asked)]) == {"Q": expected}
    assert said in messages(tmp_path) if said else not problems(tmp_path)


def test_a_spreadsheet_with_its_own_names_is_read(tmp_path):
    write_sample(tmp_path, images=False)
    text = 'Results\n\nScene;Sample ID;QID;Answer;Prediction\nscene-0001;0;cr1;No;"Well;\nYes"\n;;;;\n'
    (tmp_path / "Résultats 1.csv").write_text(text, "utf-16", newline="\r\n")
    predict(configure(tmp_path, m={"kind": "outputs", "path": "Résultats 1.csv"}))
    found = answers(tmp_path)["CR1"]
    assert (found.response, found.preset) == ("Well;\nYes", None)


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r")), min_size=1, max_size=3))
def test_any_response_survives_both_formats(tmp_path_factory, texts):
    folder = tmp_path_factory.getbasetemp()
    rows = [row("Q", response=text) for text in texts]
    (folder / "a.jsonl").write_text("\n".join(json.dumps(r, ensure_ascii=False) for r in rows), "utf-8")
    with (folder / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([rows[0], *(r.values() for r in rows)])
    for path in (folder / "a.jsonl", folder / "a.csv"):
        assert [found.text for found in read_outputs([path], path, path).rows] == texts


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("a.csv", ["scene,sample,answer", "s,1,No"], "line 2: has no question_id"),
        ("a.csv", ["scene,sample,id,answer", 's,1,Q,"No', "s,1,R,Yes"], "line 2: is not valid CSV"),
        ("a.jsonl", [], "holds no answer"),
        ("a.jsonl", [row("Q", answer="B", options=OPTIONS)], "holds no answer.*line 1: has no response"),
        ("a.jsonl", [row("Q", "B", model="x"), row("Q", "A", model="y")], "several models or runs"),
        (
            "a.jsonl",
            [row("Q", "B", scene_id="elsewhere")],
            r"line \d+ \(models.m.path\): has no answer to any",
        ),
    ],
)
def test_unusable_files_are_refused(tmp_path, name, lines, message):
    write_sample(tmp_path, images=False)
    write_lines(tmp_path / name, lines)
    with pytest.raises(InputError, match=message):
        predict(configure(tmp_path, m={"kind": "outputs", "path": name}))


def test_wrong_folders_are_refused(tmp_path):
    run(tmp_path, [row("CR1", "No")])
    shutil.copytree(tmp_path / "runs" / RUN, tmp_path / "runs" / "other")
    for path, message in [
        ("nowhere", "does not exist"),
        ("bench", "holds no outputs"),
        ("runs", "holds 2 runs"),
    ]:
        with pytest.raises(InputError, match=message):
            predict(configure(tmp_path, m={"kind": "outputs", "path": path}))
    assert not any(is_outputs(tmp_path / path) for path in ("nowhere", "bench", "drivebench.yaml"))


def test_outputs_are_listed_only_for_sources_that_they_have_rows_for(tmp_path):
    write_sample(tmp_path / "one", images=False)
    write_sample(tmp_path / "two", "nuscenes-scene-0002", images=False)
    write_lines(tmp_path / "a.jsonl", [row("CR1", "No")])
    sources = {name: {"kind": "causaldrivebench", "path": f"{name}/bench"} for name in ("one", "two")}
    entry = {"kind": "outputs", "path": "a.jsonl"}
    write_project(tmp_path, sources=sources, models={"m": entry, "both": entry | {"sources": ["one", "two"]}})
    project = Project(tmp_path)
    assert (models_for(project, "one")[-2:], "m" in models_for(project, "two")) == (["m", "both"], False)
    assert "both" in models_for(project, "two")
    check_models(Project(tmp_path, RunOptions(sources=("two",))))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"sources": ["bnch"]}, r"models.m.sources\): unknown source 'bnch'. Did you mean 'bench'"),
        ({"preset": "gemma"}, r"models.m.preset\): unknown preset 'gemma'. Did you mean 'gemma4'"),
    ],
)
def test_unknown_names_are_refused_before_the_run(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, [row("CR1", "No")], **entry)


def test_the_published_sample_run_is_read_whole(tmp_path, shared_data):
    folder = shared_data / "causaldrivebench"
    sources = {"cdb": {"kind": "causaldrivebench", "path": str(folder / "sample_data")}}
    write_project(
        tmp_path, sources=sources, models={"m": {"kind": "outputs", "path": str(folder / "sample_outputs")}}
    )
    predict(tmp_path)
    found = answers(tmp_path, scene="nuscenes-scene-0072").values()
    assert [(r.status, r.preset) for r in found] == [("ok", "alpamayo_1_0")] * 8
    assert not problems(tmp_path)
