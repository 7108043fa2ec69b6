"""Pictures for models, and `drivebench draw`."""

import io
import shutil

import pytest
from PIL import Image

from drivebench_pipeline.construction.model_author.context import block_pictures, captioned
from drivebench_pipeline.construction.records import read_samples
from drivebench_pipeline.domain.records import SLOTS
from drivebench_pipeline.models.client import request_keys
from drivebench_pipeline.models.images import encode
from drivebench_pipeline.models.requests import Request, RequestError
from drivebench_pipeline.pictures import canvas
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql, synthetic_project

BLOCK = Partition("toy", "b0000")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = synthetic_project(tmp_path_factory.mktemp("pictures"), seeds=(0,), images=True)
    run_pipeline(root)
    return root


@pytest.fixture
def root(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy")


def shown(root, change=lambda sample: sample):
    project = Project(root)
    sample = change(read_samples(project, BLOCK)[0])
    return block_pictures(project, BLOCK, [sample])[sample.record.sample_key]


def key(frames):
    return request_keys("model", [Request("", captioned(frames.pictures), "", "")], with_data=False)


def front_frame(root):
    record = read_samples(Project(root), BLOCK)[0].record
    return (
        root / "drives" / next(i.path for i in record.images if (i.slot, i.camera) == ("Tp0p0", "cam_front"))
    )


def test_each_slot_has_its_cameras_and_a_view_from_above_and_listing_them_draws_nothing(root):
    pictures = shown(root).pictures
    cameras = ["cam_front", "cam_front_left", "cam_front_right", "cam_back", "bev"]
    assert [(p.slot, p.camera) for p in pictures] == [(slot, camera) for slot in SLOTS for camera in cameras]
    assert not any(picture.path.exists() for picture in pictures)
    for picture in pictures[-2:]:
        assert encode(picture).size_px == Image.open(picture.path).size == picture.size_px


def test_a_redraw_gives_the_same_bytes_and_another_encoder_the_same_request(built, root, monkeypatch):
    before = shown(root)
    drawn = [picture.draw() for picture in before.pictures[-5:]]
    shutil.rmtree(root / ".drivebench")
    assert [picture.draw() for picture in shown(root).pictures[-5:]] == drawn
    shutil.rmtree(root / ".drivebench")
    monkeypatch.setattr(canvas.Canvas, "png", canvas.Canvas.jpeg)
    assert shown(root).pictures[-1].draw() != drawn[-1]
    assert key(shown(root)) == key(before) == key(shown(built))


def test_the_request_follows_frames_and_labels_but_not_the_future(root):
    def each_agent(**update):
        return lambda s: s.model_copy(update={"agents": [a.model_copy(update=update) for a in s.agents]})

    before = shown(root)
    assert key(shown(root, each_agent(future=[]))) == key(before)
    assert key(shown(root, each_agent(label="car_9"))) != key(before)
    Image.new("RGB", (64, 36)).save(front_frame(root))
    changed = set(shown(root).pictures) - set(before.pictures)
    assert [(p.slot, p.camera) for p in changed] == [("Tp0p0", "cam_front")]
    assert Image.open(io.BytesIO(changed.pop().draw())).size == before.pictures[-5].size_px


def test_a_frame_that_breaks_is_never_drawn_under_its_old_name(root):
    listed = shown(root).pictures[-5]
    front_frame(root).write_bytes(front_frame(root).read_bytes()[:900])
    with pytest.raises(RequestError, match="has changed"):
        listed.draw()
    assert "is not a whole image" in shown(root).fault


def test_a_log_without_cameras_is_shown_from_above(root):
    frames = shown(
        root, lambda s: s.model_copy(update={"record": s.record.model_copy(update={"images": []})})
    )
    assert [picture.camera for picture in frames.pictures] == ["bev"] * 4


def test_draw_writes_a_sample_and_reports_a_broken_frame(root):
    ((scene_id,),) = sql(root, "SELECT DISTINCT scene_id FROM records")
    front_frame(root).write_bytes(b"not a picture")
    ran = drivebench(root, "draw", f"{scene_id}/SAMPLED_0")
    folder = root / "pictures" / "toy" / scene_id
    written = {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}
    assert {"SAMPLED_0/graph.png", "SAMPLED_0/Tm1p5/cam_back.jpg", "SAMPLED_0/Tp0p0/bev_map.png"} <= written
    assert "SAMPLED_0/Tp0p0/cam_front.jpg" not in written and not (folder / "SAMPLED_1").exists()
    assert (ran.status, ran.out) == (0, f"{folder / 'SAMPLED_0'}: {len(written)} pictures\n")
    assert front_frame(root).name in ran.err
    for name, complaint in [("nowhere", "unknown scene"), (f"{scene_id}/SAMPLED_9", "unknown sample")]:
        refused = drivebench(root, "draw", name)
        assert refused.status == 2 and complaint in refused.err


def test_draw_lays_a_released_counterfactual_over_the_view_from_above(shared_data, tmp_path):
    path = shared_data / "causaldrivebench" / "sample_data" / "causal_nuscenes"
    (tmp_path / "drivebench.yaml").write_text(f"sources: {{cdb: {{kind: causaldrivebench, path: '{path}'}}}}")
    run_pipeline(tmp_path)
    assert drivebench(tmp_path, "draw", "scene-0072", "--out", tmp_path / "out").status == 0
    (overlay,) = (tmp_path / "out").rglob("CR1_bev.png")
    assert (255, 107, 214) in {colour for _, colour in Image.open(overlay).getcolors(2**20)}
