import json
from collections import Counter
from functools import partial

import pytest

from drivebench_pipeline.domain.records import State
from drivebench_pipeline.domain.tasks import Observation, Query
from drivebench_pipeline.models.baselines.predictor import constant_velocity
from drivebench_pipeline_tests.support import tiny_benchmark
from drivebench_pipeline_tests.support.tiny_benchmark import (
    answers,
    configure,
    problems,
    question,
    write_sample,
)

predict = partial(tiny_benchmark.predict, baselines=True)


def responses(root, model):
    return {name: row.response for name, row in answers(root, model).items()}


def distances(response):
    return [(point["t"], point["x"], point["y"]) for point in json.loads(response)["waypoints"]]


def test_baselines_answer_their_tasks_without_images_or_journal(tmp_path):
    write_sample(tmp_path, images=False)
    assert predict(configure(tmp_path, again={"kind": "baseline", "model": "random"})) == 4 + 4 + 2 + 6 + 4
    assert responses(tmp_path, "most_frequent") == {
        "CaI1": "Answer: B",
        "CR1": "Answer: No",
        "DQ1": "Answer: No",
        "CI1": "Answer: No",
    }
    assert responses(tmp_path, "again") == responses(tmp_path, "random")
    assert {row.status for row in answers(tmp_path, "rule_based").values()} == {"ok"}
    assert not problems(tmp_path, "rule_based")
    assert not list(tmp_path.glob("lake/**/journal*"))
    assert predict(tmp_path) == 0


def test_constant_velocity_uses_the_speed_where_each_frame_starts(tmp_path):
    write_sample(tmp_path, images=False)
    predict(configure(tmp_path))
    paths = responses(tmp_path, "constant_velocity")
    assert distances(paths["traj_BTE"]) == [(n / 2, 2.0 * n, 0) for n in range(1, 7)]
    assert distances(paths["cte:CR1"]) == [(0.5, 3, 0), (1, 6, 0), (1.5, 9, 0)]


@pytest.mark.parametrize(("frame", "speed_mps"), [("T=0", 2), ("T=-1.5", 10)])
def test_an_unlogged_speed_comes_from_the_nearest_step(frame, speed_mps):
    history = [State(t_s=-1.5, x_m=-7, y_m=4), State(t_s=-1, x_m=-4, y_m=0), State(t_s=-0.5, x_m=-1, y_m=0)]
    observation = Observation(
        nav_command=None, ego_speed_mps=None, history=history, agents=[], calibration=[]
    )
    path = constant_velocity(observation, Query(task="cte", frame=frame, times_s=[1.0]))
    assert distances(path) == [(1, speed_mps, 0)]


def test_random_is_uniform_over_the_choices(tmp_path):
    many = [question(f"Q{n}", "Which?", "A") for n in range(200)]
    write_sample(tmp_path, questions={"active": many}, images=False)
    predict(configure(tmp_path))
    counts = Counter(responses(tmp_path, "random").values())
    assert sorted(counts) == [f"Answer: {letter}" for letter in "ABCD"]
    assert all(30 < count < 70 for count in counts.values())


def test_only_a_changed_majority_makes_most_frequent_stale(tmp_path):
    def add(scene, *gold):
        asked = [question(f"Q{n}", "Is it?", answer) for n, answer in enumerate(gold)]
        write_sample(tmp_path, scene, {"active": asked}, images=False)
        return predict(tmp_path) - 3 * len(gold) - 2  # Less the new scene's own rows.

    write_sample(tmp_path, images=False)
    predict(configure(tmp_path))
    assert add("nuscenes-scene-0002", "Yes") == 0  # A tie, which the alphabet settles.
    assert add("nuscenes-scene-0003", "Yes") == 4
    assert Counter(responses(tmp_path, "most_frequent").values()) == {"Answer: Yes": 3, "Answer: B": 1}


def test_a_lack_of_memory_stops_the_run_and_fails_no_item(tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    write_sample(tmp_path)
    configure(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("drivebench_pipeline.models.baselines.rule_based.answer", exhausted)
        with pytest.raises(MemoryError):
            predict(tmp_path)
    predict(tmp_path)
    assert {row.status for row in answers(tmp_path, "rule_based").values()} == {"ok"}
