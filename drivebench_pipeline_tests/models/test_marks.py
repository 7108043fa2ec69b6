"""What each kind of model is sent for a marked question."""

import io
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from drivebench_pipeline.construction.records import read_samples
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.tasks import rotated
from drivebench_pipeline.engine.stage import Deferral
from drivebench_pipeline.models.client import request_keys
from drivebench_pipeline.models.images import picture_bytes
from drivebench_pipeline.models.local.protocol import request_line
from drivebench_pipeline.models.predictions import PredictionsStage, predictor_for
from drivebench_pipeline.models.selection import tasks_of
from drivebench_pipeline.pictures.canvas import Canvas
from drivebench_pipeline.pictures.files import marked_picture
from drivebench_pipeline.pictures.marks import _decoded
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.built import STAGES, built_questions
from drivebench_pipeline_tests.support.commands import synthetic_project
from drivebench_pipeline_tests.support.projects import run_stages

PRESETS = ("default", "front", "birds_eye", "blind", "text_only", "simlingo", "full_state")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("marks")
    (root / "model.py").write_text("def answer(request): ...")
    models = {name: {"kind": "python", "model": "model.py:answer", "preset": name} for name in PRESETS}
    synthetic_project(root, seeds=(0, 1, 3), images=True, models=models)
    run_stages(root, STAGES)
    return Project(root)


def units(project, preset, task="qa"):
    partition = Partition("toy", "b0000", preset)
    tasks = [found for found in tasks_of(project, partition) if found.task == task]
    return list(predictor_for(PredictionsStage().inputs(project, partition)).units(tasks))


def asked(project, preset, task="qa"):
    return [(unit.payload.task.question, unit.payload.request) for unit in units(project, preset, task)]


def all_but_the_pixels(project, preset, request):
    blank = type("Image", (), {"format": "jpeg", "base64": b""})
    return request_line(0, request, [blank] * len(request.pictures), project.config.models[preset]).decode()


@pytest.fixture(scope="module")
def texts(project):
    """For each preset, the Yes/No questions with all that their requests hold apart from pixels."""
    by_preset = {
        preset: [
            (q, all_but_the_pixels(project, preset, r)) for q, r in asked(project, preset) if not q.options
        ]
        for preset in ("default", "front", "birds_eye", "blind", "full_state")
    }
    return by_preset.values


@settings(max_examples=50)
@given(salt=st.text(), share_of_yes=st.floats(0, 1))
def test_any_function_of_the_text_scores_exactly_half_and_no_pair(texts, salt, share_of_yes):
    for requests in texts():
        right = defaultdict(list)
        for question, text in requests:
            answer = "Yes" if stable_int(salt, text) % 1000 < 1000 * share_of_yes else "No"
            right[question.pair_id].append(answer == question.correct_answer)
        assert len(right) > 10 and all(sorted(pair) == [False, True] for pair in right.values())


def test_twins_share_a_cacheable_start_and_differ_in_their_last_picture(project):
    questions, requests = zip(*asked(project, "default"), strict=True)
    keys = request_keys("model", requests, with_data=False)
    assert len({key for key, _ in keys}) == len(keys)
    assert len({prefix for _, prefix in keys}) == len({question.sample_key for question in questions})
    assert all(len(r.pictures) == 17 and r.parts[-1] is r.marked for r in requests)


def test_the_picture_sent_is_the_one_that_people_are_shown_and_its_box_is_where_the_mark_says(project):
    samples = {s.record.sample_key: s for s in read_samples(project, Partition("toy", "b0000"))}
    for question, request in asked(project, "default")[::7]:
        sent = picture_bytes(request.marked)
        assert sent == marked_picture(
            catalog(project).source("toy"), samples[question.sample_key], question.marks
        )
        if len(question.marks) == 1:
            frame = next(
                p for p in request.pictures if (p.slot, p.camera) == ("Tp0p0", question.marks[0].camera)
            )
            with_mark, without = (
                np.asarray(Image.open(io.BytesIO(d)), int) for d in (sent, picture_bytes(frame))
            )
            rows, columns = (abs(with_mark - without).max(axis=2) > 60).nonzero()
            is_red = with_mark[rows, columns, 0] - with_mark[rows, columns, 1] > 100
            rows, columns = rows[is_red] / without.shape[0], columns[is_red] / without.shape[1]
            drawn = [columns.min(), rows.min(), columns.max(), rows.max()]
            assert drawn == pytest.approx(question.marks[0].box, abs=0.03)


def test_a_frame_is_decoded_once_for_all_its_marks_and_keeps_none_of_them(project, monkeypatch):
    requests = [request for _, request in asked(project, "default")]
    pictures = [request.marked for request in requests if request.group == requests[0].group]
    decoded, decode = [], Canvas.of_photo
    monkeypatch.setattr(Canvas, "of_photo", lambda data, *more: decoded.append(data) or decode(data, *more))
    _decoded.cache_clear()

    drawn = [picture_bytes(picture) for picture in pictures]
    assert len(decoded) == len({picture.path for picture in pictures}) < len(set(drawn))
    assert [picture_bytes(picture) for picture in reversed(pictures)] == drawn[::-1]
    assert all(picture.found_whole for request in requests for picture in request.pictures)


def test_a_preset_of_one_camera_still_gets_marks_from_the_others_and_nothing_more(project):
    found = asked(project, "front")
    assert {question.marks[0].camera for question, _ in found} > {"cam_front"}
    assert all([picture.camera for picture in r.pictures] == ["cam_front", "marked"] for _, r in found)


def test_from_above_no_camera_is_shown(project):
    for _, request in asked(project, "birds_eye"):
        assert [picture.camera for picture in request.pictures] == ["bev"] * 4 + ["marked"]
    assert Image.open(io.BytesIO(picture_bytes(request.marked))).size == (1024, 1024)


@pytest.mark.parametrize("task", ["qa", "cte"])
def test_in_words_nothing_is_marked(project, task):
    found = asked(project, "text_only", task)
    assert found
    for question, request in found:
        assert question.question_in_words in request.prompt and not request.pictures
        assert "mark" not in request.prompt and " box" not in request.prompt


def test_a_model_is_not_asked_in_words_about_what_its_cameras_miss(project):
    found = units(project, "simlingo")
    aside = {
        u.payload.task.question.pair_id
        for u in found
        if u.payload.task.question.marks[0].camera != "cam_front"
    }
    unseen = [unit for unit in found if not unit.payload.is_shown]
    assert 0 < len(unseen) < len(found) and {unit.payload.task.question.pair_id for unit in unseen} == aside
    assert len([u for u in unseen if u.payload.task.question.pair_id]) == 2 * len(aside - {None})
    outcomes = list(
        predictor_for(PredictionsStage().inputs(project, Partition("toy", "b0000", "simlingo"))).compute(
            unseen
        )
    )
    assert all(isinstance(done, Deferral) and "questions.cameras" in done.reason for done in outcomes)


@pytest.mark.parametrize(
    ("preset", "given"),
    [
        ("blind", set()),
        ("default", {"nav_command", "ego_speed_mps", "calibration"}),
        ("text_only", {"nav_command", "ego_speed_mps", "history", "agents"}),
        ("full_state", {"nav_command", "ego_speed_mps", "history", "agents", "calibration"}),
    ],
)
def test_a_plug_in_gets_what_its_preset_shows_and_no_more(project, preset, given):
    for unit in units(project, preset):
        assert {name for name, value in unit.payload.request.observation if value not in (None, [])} == given
        assert unit.payload.future_shown == (["nav_command"] if given else [])


def test_lettered_boxes_move_with_their_options():
    question = next(q for _, q in built_questions() if q.options and q.answer_text != "None of them")
    for steps in range(1, len(question.options)):
        turned = rotated(question, steps)
        assert turned.answer_text == f"Box {turned.correct_answer}" != question.answer_text
        assert turned.in_words().answer_text == question.in_words().answer_text
