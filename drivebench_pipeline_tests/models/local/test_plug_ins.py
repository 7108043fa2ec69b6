import json
import os
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.client import identity
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.processes import wait_until_ended
from drivebench_pipeline_tests.support.tiny_benchmark import (
    answers,
    configure,
    predict,
    problems,
    write_sample,
)

EXAMPLES = Path(__file__).parents[3] / "examples"
COMMAND = {"kind": "command", "command": [sys.executable, "model.py"]}
PYTHON = {"kind": "python", "model": "model.py:answer"}


def run(root, code, entry=PYTHON, **more):
    write_sample(root)
    (root / "model.py").write_text(textwrap.dedent(code))
    predict(configure(root, m=entry | more))
    return answers(root)


def identity_of(root, entry):
    with Project(configure(root, m=entry)) as project:
        return identity(project, project.config.models["m"])


@pytest.mark.parametrize(
    ("template", "entry", "end_m"),
    [
        ("python_model", {"kind": "python", "model": "model.py:Model", "options": {"braking_mps2": 2}}, 4),
        ("python_model", {"kind": "python", "model": "model:Model", "concurrency": 2}, 12),
        ("command_model", {"kind": "command", "command": f"'{sys.executable}' model.py"}, 12),
    ],
)
def test_the_templates_answer_every_task(tmp_path, template, entry, end_m):
    found = run(tmp_path, (EXAMPLES / f"{template}.py").read_text(), entry)
    assert found["CaI1"].response == "I was shown 16 images, and looked at none.\nAnswer: A"
    assert json.loads(found["traj_BTE"].response)["waypoints"][-1] == {"t": 3, "x": end_m, "y": 0}
    assert json.loads(found["cte:CR1"].response)["answer"] == "No"
    assert predict(tmp_path) == 0


def test_a_plug_in_gets_exactly_the_documented_data(tmp_path):
    code = """
    import io, json
    from PIL import Image
    def answer(request):
        for image in request["images"]:
            image["data"] = Image.open(io.BytesIO(image["data"])).size
        return json.dumps(request)
    """
    text = run(tmp_path, code, preset="simlingo", temperature=0.5)["cte:CR1"].response
    request = json.loads(text)
    assert list(request) == [
        "protocol",
        "system",
        "context",
        "prompt",
        "images",
        "observation",
        "query",
        "generation",
    ]
    assert request["images"][0] == {
        "camera": "cam_front",
        "t_s": -1.5,
        "media_type": "image/jpeg",
        "data": [448, 448],
    }
    assert request["context"][:2] == [{"text": "Front camera, 1.5 s ago:"}, {"image": 0}]
    assert list(request["observation"]) == [
        "nav_command",
        "ego_speed_mps",
        "history",
        "agents",
        "calibration",
    ]
    assert request["query"] == {
        "task": "cte",
        "question": "Without the cyclist, would you be faster?",
        "answer_format": "binary",
        "options": None,
        "spatial_context": None,
        "premise": "It is gone",
        "frame": "T=-1.5",
        "times_s": [0.5, 1.0, 1.5],
    }
    assert request["generation"] == {
        "temperature": 0.5,
        "max_tokens": None,
        "reasoning_effort": None,
        "repeat": 0,
    }
    assert not any(secret in text for secret in ("REFERENCE", "7.77", "3.33", "future", "raw_data"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_hung_and_dead_processes_cost_one_item_each(tmp_path):
    code = """
    import os, subprocess, time
    def answer(request):
        question = request["query"]["question"] or ""
        if "tree" in question or "van" in question:
            with open("pids", "a") as file:
                print(os.getpid(), subprocess.Popen(["sleep", "3600"]).pid, file=file)
        if "tree" in question and not os.path.exists("mended"):
            time.sleep(600)
        if "van" in question and not os.path.exists("mended"):
            print("out of memory")
            os._exit(9)
        return "Answer: No"
    """
    found = run(tmp_path, code, timeout_s=5, preset="text_only")
    assert "the plug-in was silent for 5 s" in found.pop("CI1").error
    assert "ended with status 9 (out of memory)" in found.pop("DQ1").error
    assert {row.status for row in found.values()} == {"ok"}
    assert len(problems(tmp_path)) == 2

    (tmp_path / "mended").touch()
    assert predict(tmp_path) == 2
    assert not problems(tmp_path)
    wait_until_ended(*(tmp_path / "pids").read_text().split())


def test_stray_output_does_no_harm(tmp_path):
    code = """
    import json, sys
    print("Loading {weights}", '{"step": 1}', "[1, 2]", sep="\\n")
    print('{"protocol": 1}', flush=True)
    sys.stdout.buffer.write(b"\\xff" * 200_000 + b"\\n")
    for line in sys.stdin:
        print(line, '{"id": 0, "text": "late"}', "noise" * 50_000, sep="\\n")
        print("noise" * 50_000, file=sys.stderr)
        print("42%", json.dumps({"id": json.loads(line)["id"], "text": "Answer: Yes"}), flush=True)
    """
    assert {row.response for row in run(tmp_path, code, COMMAND).values()} == {"Answer: Yes"}
    (log,) = (tmp_path / ".drivebench" / "logs").iterdir()
    assert b"Loading {weights}" in log.read_bytes()


def test_each_form_of_reply(tmp_path):
    code = """
    import numpy as np
    def answer(request):
        query = request["query"]
        if query["task"] == "bte":
            return {"text": "On.", "waypoints": np.ones((6, 2), dtype="float32")}
        if query["task"] == "cte":
            return {"waypoints": [{"t": 1, "x": float("nan"), "y": 0}]}
        if "tree" in query["question"]:
            raise KeyError("tree")
        replies = {"What": {"answer": "B", "text": "Hm", "ending": "truncated"}, "Does": {"txt": "No"}}
        return replies.get(query["question"].split()[0])
    """
    found = run(tmp_path, code, preset="blind")
    assert found["traj_BTE"].response.startswith(
        'On.\n{"waypoints": [{"t": 0.5, "x": 1.0, "y": 1.0}, {"t": 1.0,'
    )
    assert (found["CaI1"].response, found["CaI1"].ending) == ("Hm\nAnswer: B", "truncated")
    assert "not a finite number" in found["cte:CR1"].error
    assert "KeyError: 'tree'" in found["CI1"].error
    assert "gave neither `text`" in found["DQ1"].error
    assert "not NoneType" in found["CR1"].error


@pytest.mark.parametrize(
    ("code", "entry", "message"),
    [
        ("import absent", PYTHON, "did not start.*No module named 'absent'"),
        ("", PYTHON, "did not start.*no attribute 'answer'"),
        ("", PYTHON | {"model": "modle.py:answer"}, "modle.py: does not exist"),
        ("", PYTHON | {"model": "absent.model:answer"}, "there is no module"),
        ("", PYTHON | {"model": "model.py"}, "Write it as `file.py:name`"),
        ("", PYTHON | {"files": ["weights.pt"]}, "weights.pt: cannot be read"),
        ("", COMMAND | {"command": "./model.py"}, "cannot be run"),
        (
            "input()",
            COMMAND | {"start_timeout_s": 0.2},
            'silent for 0.2 s.*print and flush {"protocol": 1}',
        ),
        ("print('{\"protocol\": 2}')", COMMAND, "speaks protocol 2"),
    ],
)
def test_a_plug_in_that_cannot_start_stops_the_run(tmp_path, code, entry, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, code, entry, preset="blind")


def test_no_shell_sees_a_command(tmp_path):
    code = """
    import json, sys
    print('{"protocol": 1}', flush=True)
    for line in sys.stdin:
        print(json.dumps({"id": json.loads(line)["id"], "text": repr(sys.argv[1:])}), flush=True)
    """
    found = run(tmp_path, code, COMMAND, command=f"{sys.executable} model.py '$HOME a' > *", preset="blind")
    assert found["CI1"].response == "['$HOME a', '>', '*']"


def test_an_entry_point_names_a_plug_in(tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine-1.dist-info" / "entry_points.txt").write_text(
        "[drivebench.models]\nplanner = mine:answer\n"
    )
    (site / "mine.py").write_text("def answer(request): return 'installed'")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert run(tmp_path, "", model="planner", preset="blind")["CI1"].response == "installed"


@pytest.mark.parametrize("entry", [PYTHON, PYTHON | {"model": "model:answer"}, COMMAND])
def test_identity_follows_code_weights_and_revision_and_nothing_else(tmp_path, entry):
    root, entry = tmp_path / "here", entry | {"files": ["weights"]}
    files = {
        "model.py": "import os, helper as h",
        "helper.py": "from net.x import y",
        "net/x.py": "",
        "weights/a": "1",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    seen = [identity_of(root, entry), identity_of(root, entry | {"revision": 2})]
    for name, text in files.items():
        (root / name).write_text(f"{text}\n#")
        seen.append(identity_of(root, entry))
    assert len({json.dumps(one) for one in seen}) == 6

    os.utime(root / "weights/a")
    (root / "unrelated.py").write_text("")
    (root / "weights/.DS_Store").write_text("")
    moved = shutil.copytree(root, tmp_path / "there")
    assert identity_of(moved, entry | {"concurrency": 3, "timeout_s": 1}) == seen[-1]
