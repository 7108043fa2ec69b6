"""The Python API, on a small synthetic release."""

import asyncio
import gc
import os
import random
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import drivebench_pipeline as db
from drivebench_pipeline.orchestration.instance import open_instance
from drivebench_pipeline_tests.support.commands import drivebench, synthetic_project
from drivebench_pipeline_tests.support.tiny_benchmark import QUESTIONS, configure, question, write_sample

ASKED = {"preset": "text_only", "tasks": ["qa"]}
RESPONSES = "SELECT DISTINCT response FROM predictions WHERE model = 'm'"


class Model:
    def __init__(self, answer):
        self.answer, self.threads = answer, []

    def __call__(self, request):
        self.threads.append(threading.current_thread())
        return f"Answer: {self.answer}"


@pytest.fixture
def project(tmp_path):
    write_sample(tmp_path)
    return db.open_project(configure(tmp_path))


def standing(board, model="m"):
    return board[board["model"] == model].iloc[0]


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return handlers, gc.get_threshold(), dict(os.environ), Path.cwd(), random.getstate()


def test_importing_the_package_or_the_faults_loads_only_the_standard_library():
    code = "import sys; old = {*sys.modules}; import drivebench_pipeline.faults; print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    own = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert own == {"drivebench_pipeline", "drivebench_pipeline.faults"}


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning", "error::RuntimeWarning")
def test_a_callable_is_evaluated_in_a_running_loop_and_its_results_last(project, monkeypatch):
    monkeypatch.delenv("DAGSTER_DISABLE_TELEMETRY", raising=False)
    model = Model("No")

    async def cell():
        before, loop = process_state(), asyncio.get_running_loop()
        board = project.evaluate(model, name="m", tags={"step": np.int64(7)}, **ASKED)
        assert process_state() == before and asyncio.get_running_loop() is loop
        return standing(board)

    row = asyncio.run(cell())
    assert (row["n_correct"], row["n"], row["partial"]) == (2, 4, False)
    assert model.threads == [threading.current_thread()] * 4
    assert "tags: {step: 7}" in (project.root / "drivebench.yaml").read_text()
    with open_instance(project.root) as instance:
        assert "evaluate" in {run.job_name for run in instance.get_runs()}
    assert "Everything is up to date" in drivebench(project.root, "run").out

    write_sample(
        project.root, questions=QUESTIONS | {"distractor": [question("CI1", "Does the bush matter?")]}
    )
    assert not project.plan().demand
    ran = drivebench(project.root, "run")
    assert ran.status == 0 and "Partial, and so unranked: m (bench" in ran.out and "resume" in ran.err
    row = standing(project.sql("SELECT * FROM leaderboard WHERE rank IS NULL"))
    assert (row["n_correct"], row["n_missing"]) == (1, 1)
    assert not standing(project.evaluate(model, "m", if_exists="resume"))["partial"]
    assert len(model.threads) == 5


def test_duckdb_works_in_a_notebook_without_ipywidgets(tmp_path):
    """DuckDB knows a notebook by IPython's configuration, as it is imported. It reads the logs too."""
    cell = """if True:
        import sys, types
        shell = types.SimpleNamespace(config={"IPKernelApp": {}})
        sys.modules["IPython"] = types.ModuleType("IPython")
        sys.modules["IPython"].get_ipython, sys.modules["ipywidgets"] = lambda: shell, None
        import pathlib, drivebench_pipeline as db
        from drivebench_pipeline.pipeline.add import add_paths
        add_paths(pathlib.Path(sys.argv[1], "study"), sys.argv[1] + "/drives")
        print(db.open_project(sys.argv[1] + "/study").sql("SELECT 7 AS n")["n"][0])
    """
    root = synthetic_project(tmp_path, seeds=(0,))
    assert subprocess.check_output([sys.executable, "-c", cell, root], text=True) == "7\n"


def test_truth_values_among_nulls_can_be_negated(project):
    frame = project.sql("SELECT unnest([true, NULL, false]) AS correct")
    assert (~frame["correct"]).sum() == 1 and frame[~frame["correct"]].index.tolist() == [2]


def test_new_weights_never_get_the_answers_of_the_old(project):
    project.evaluate(Model("No"), "m", tags={"step": 1}, **ASKED)
    with pytest.raises(db.InputError, match="has results already"):
        project.evaluate(Model("Yes"), "m", **ASKED)
    trial = project.evaluate(Model("Yes"), "m", if_exists="replace", questions=2, **ASKED)
    assert standing(trial)["n"] == 2 and "step" not in (project.root / "drivebench.yaml").read_text()
    assert project.sql(RESPONSES)["response"].tolist() == ["Answer: Yes"]


def test_a_callable_that_raises_is_partial_and_one_that_is_interrupted_can_resume(project, caplog):
    row = standing(project.evaluate(lambda request: 1 / 0, "m", **ASKED))
    assert row["partial"] and row["n_error"] == 4 and "ZeroDivisionError" in caplog.text
    model = Model("No")

    def interrupted(request):
        if len(model.threads) == 3:
            raise KeyboardInterrupt
        return model(request)

    with pytest.raises(KeyboardInterrupt):
        project.evaluate(interrupted, "m", **ASKED)
    assert standing(project.evaluate(model, "m", if_exists="resume"))["n_correct"] == 2
    assert len(model.threads) == 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"name": "random"}, "kind baseline"),
        ({"name": "null"}, "reserved"),
        ({"preset": "txt_only"}, "Did you mean 'text_only'"),
        ({"sources": "nowhere"}, "unknown source"),
        ({"tags": {"loss": float("nan")}}, "one word or number"),
        ({"if_exists": "overwrite"}, "if_exists"),
        ({"questions": 0}, "1 or more"),
    ],
)
def test_a_bad_argument_leaves_the_configuration_alone(project, arguments, words):
    before = (project.root / "drivebench.yaml").read_text()
    with pytest.raises(db.InputError, match=words):
        project.evaluate(Model("No"), **{"name": "m"} | arguments)
    assert (project.root / "drivebench.yaml").read_text() == before


def test_a_run_that_needs_consent_raises_without_it(project):
    dear = {"kind": "openai", "model": "x", "base_url": "http://127.0.0.1:9/v1", "preset": "text_only"}
    configure(project.root, m=dear | {"price": {"input": 1e6, "output": 1e6}})
    assert project.plan().cost_usd > 5
    with pytest.raises(db.InputError, match="needs your consent"):
        project.run()


def test_the_example_draws_the_curve_of_three_checkpoints(tmp_path):
    root = synthetic_project(tmp_path, seeds=(0,))
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "checkpoints.py"))["main"](str(root))
    steps = "SELECT (tags->>'step')::INT AS step FROM leaderboard JOIN models USING (model)"
    assert sorted(db.open_project(root).sql(f"{steps} WHERE rank > 0 AND step >= 0")["step"]) == [0, 20, 400]
    assert {path.suffix for path in root.glob("exports/figures/**/*step*")} == {".pdf", ".png"}
