import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import SLOTS, ImageRef, Record
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.frames import wanted_frames
from drivebench_pipeline.models.presets import all_presets
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.projects import write_project

FRONTS = ["cam_front", "cam_front_left", "cam_front_right"]


def presets_of(root, text=None):
    if text is not None:
        (root / "presets.yaml").write_text("presets:\n" + textwrap.indent(text, "  "))
    return all_presets(Project(write_project(root, sources={})))


@pytest.fixture(scope="module")
def presets(tmp_path_factory):
    return presets_of(tmp_path_factory.mktemp("project"))


def rig(*rear):
    images = [ImageRef(slot=slot, camera=camera, path="x") for slot in SLOTS for camera in [*FRONTS, *rear]]
    return Record(scene_id="s", sample_id="n", dataset="d", images=images)


@pytest.mark.parametrize(
    ("name", "n_images", "order", "size_px", "preamble"),
    [
        ("default", 16, "time", None, False),
        ("alpamayo_1_0", 16, "camera", None, False),
        ("alpamayo_1_5", 16, "camera", None, False),
        ("gemma4", 16, "camera", (448, 448), False),
        ("qwen25vl", 16, "time", None, False),
        ("recogdrive", 16, "time", (448, 448), True),
        ("omnidrive", 16, "time", None, True),
        ("orion", 16, "time", None, True),
        ("impromptu_vla", 8, "time", None, True),
        ("opendrivevla", 8, "time", None, True),
        ("doe", 6, "time", None, True),
        ("simlingo", 4, "time", (448, 448), True),
        ("safeauto", 4, "time", None, False),
        ("text_only", 0, "time", None, False),
    ],
)
def test_packaged_presets_show_what_their_models_were_shown(
    presets, name, n_images, order, size_px, preamble
):
    preset = presets[name]
    shown = len(wanted_frames(preset, rig("cam_back")))
    assert (shown, preset.order, preset.size_px, preset.preamble) == (n_images, order, size_px, preamble)


def test_frames_come_by_time_or_by_camera(presets):
    assert wanted_frames(presets["default"], rig("cam_back"))[:4] == [
        ("Tm1p5", c) for c in [*FRONTS, "cam_back"]
    ]
    assert wanted_frames(presets["gemma4"], rig("cam_back"))[:4] == [(slot, "cam_front") for slot in SLOTS]
    assert wanted_frames(presets["doe"], rig("cam_back"))[3:] == [("Tp0p0", camera) for camera in FRONTS]


def test_a_rig_with_two_rear_cameras_shows_both(presets):
    frames = wanted_frames(presets["default"], rig("cam_back_left", "cam_back_right"))
    assert len(frames) == 20
    assert frames[-2:] == [("Tp0p0", "cam_back_left"), ("Tp0p0", "cam_back_right")]


@pytest.mark.parametrize(
    ("name", "text", "cleaned"),
    [
        ("alpamayo_1_5", "True.<|answer_end|> False", "Yes."),
        ("alpamayo_1_5", "Truely true, False", "Truely true, No"),
        ("gemma4", "<|thinking|>No<|/thinking|>Yes<end_of_turn>", "Yes"),
        ("gemma4", "<|thinking|>Answer: No, unless", ""),
        ("doe", "<|image|> B<|image|>", "B"),
        ("default", " <think>True</think> ", "<think>True</think>"),
    ],
)
def test_clean_up(presets, name, text, cleaned):
    assert presets[name].clean(text) == cleaned


@given(st.lists(st.sampled_from(["<|thinking|>", "<|/thinking|>", "a", " "])).map("".join))
def test_no_thinking_survives_clean_up(presets, text):
    assert "<|thinking|>" not in presets["gemma4"].clean(text)


def test_a_project_adds_presets_whose_clean_up_is_fingerprinted(tmp_path):
    one = presets_of(tmp_path, "mine: {images: [], cleanup: {remove: [x]}}")["mine"]
    other = presets_of(tmp_path, "mine: {images: [], cleanup: {remove: [y]}}")["mine"]
    assert (one.name, one.clean("xy"), one.state) == ("mine", "y", ["nav_command", "ego_speed"])
    assert fingerprint(one) != fingerprint(other)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mine:\n  ordre: time", "line 3.*unknown key 'ordre'.*Did you mean 'order'"),
        ("mine:\n  images:\n  - cameras: [cam_frnt]", "line 4.*Did you mean 'cam_front'"),
        ("mine:\n  images:\n  - camera: [cam_front]", "line 4.*Did you mean 'cameras'"),
        ("mine: {size_px: [0, 4]}", "line 2"),
        ("\ndefault: {order: camera}", "line 3.*packaged preset's name"),
        ("- mine", "keys with values"),
    ],
)
def test_a_faulty_presets_file_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        presets_of(tmp_path, text)
