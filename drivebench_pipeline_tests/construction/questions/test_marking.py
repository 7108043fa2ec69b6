import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.config.schema import MARKED_CAMERAS
from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.construction.questions.subjects import agent_marks
from drivebench_pipeline.domain.geometry import project
from drivebench_pipeline_tests.support.built import built
from drivebench_pipeline_tests.support.sources import open_sources, read_all

CAR, PERSON = ("car", 4.5, 1.9, 1.6), ("pedestrian", 0.6, 0.6, 1.75)


def street(*placed, cameras=True):
    """A synthetic sample's rig, with these road users: a kind, x and y each."""
    sample = built()[0].sample
    agents = [
        sample.agents[0].model_copy(
            update=dict(zip(("agent_class", "length_m", "width_m", "height_m"), kind, strict=True))
            | {
                "label": f"it_{n}",
                "x_m": x_m,
                "y_m": y_m,
                "z_m": None,
                "yaw_rad": 0,
                "boxes": [],
                "visibility": 1,
            }
        )
        for n, (kind, x_m, y_m) in enumerate(placed)
    ]
    record = sample.record if cameras else sample.record.model_copy(update={"images": []})
    return sample.model_copy(update={"record": record, "agents": agents, "background": []})


def real_samples(tmp_path, kind, folder):
    [source] = open_sources(tmp_path, kind, str(folder)).values()
    return [sample for scene in read_all(source).values() for sample in scene.samples]


@pytest.mark.parametrize(
    ("placed", "marked"),
    [
        ([(CAR, 12, 0), (CAR, 25, 6)], {"it_0", "it_1"}),
        ([(CAR, 12, 0), (CAR, 25, 0)], {"it_0"}),
        ([(PERSON, 15, 0), (CAR, 22, 0)], {"it_0", "it_1"}),
        ([(PERSON, 15, 0), (PERSON, 15.5, 0.1)], set()),
        ([(PERSON, 45, 0)], set()),
    ],
)
def test_what_is_tiny_hidden_or_lost_in_a_crowd_cannot_be_marked(placed, marked):
    assert agent_marks(street(*placed), MARKED_CAMERAS).keys() == marked


@settings(max_examples=60)
@given(x_m=st.floats(-15, 40), y_m=st.floats(-25, 25))
def test_a_box_lies_in_its_picture_and_around_its_subject(x_m, y_m):
    sample = street((CAR, x_m, y_m))
    for name, mark in agent_marks(sample, MARKED_CAMERAS).get("it_0", {}).items():
        [camera] = (camera for camera in sample.record.calibration if camera.camera == name)
        left, top, right, bottom = mark.box
        x, y = (project([[x_m, y_m, 0.8]], camera)[0] / (camera.width_px, camera.height_px)).clip(0, 1)
        assert (
            0 <= left <= x + 1e-3
            and x - 1e-3 <= right <= 1
            and 0 <= top <= y + 1e-3
            and y - 1e-3 <= bottom <= 1
        )


def test_the_best_camera_comes_first_and_only_those_named_are_used():
    sample = street((CAR, 12, 9))
    assert next(iter(agent_marks(sample, MARKED_CAMERAS)["it_0"])) == "cam_front_left"
    assert agent_marks(street((CAR, 6, 12)), ["cam_front"]) == {}


def test_a_log_without_cameras_is_marked_from_above():
    marks = agent_marks(street((CAR, 12, 0), (CAR, 25, 0), (CAR, 70, 0), cameras=False), MARKED_CAMERAS)
    assert {label: list(found) for label, found in marks.items()} == {"it_0": ["bev"], "it_1": ["bev"]}
    assert marks["it_1"]["bev"].in_words == "the car 25 m ahead"


def test_the_car_behind_the_real_police_car_cannot_be_marked(tmp_path, shared_data):
    samples = real_samples(tmp_path, "nuscenes", shared_data / "raw/nuscenes")
    [sample] = (s for s in samples if s.record.sample_key == ("nuscenes-scene-0523", "SAMPLED_0"))
    marks = agent_marks(sample, MARKED_CAMERAS)
    assert "car_4" in {agent.label for agent in sample.agents} - marks.keys()
    assert {"car_3", "emergency_1"} <= marks.keys()


def test_the_real_logs_give_five_questions_a_sample(tmp_path, shared_data):
    kinds = {"nuscenes": "nuscenes", "nuscenes_mini": "nuscenes", "argoverse2": "argoverse2"}
    samples = [
        s for name, kind in kinds.items() for s in real_samples(tmp_path, kind, shared_data / "raw" / name)
    ]
    assert sum(len(author_questions(s, author_graph(s)).questions) for s in samples) >= 5 * len(samples)
