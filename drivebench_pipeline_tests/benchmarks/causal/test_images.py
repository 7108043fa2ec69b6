import pytest

from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.releases import open_release, read_sample, write_sample
from drivebench_pipeline_tests.support.sources import messages

FRAME = "raw_data/nuscenes/samples/front.jpg"


def put(path, content="frame"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def shown(tmp_path, written=FRAME, **options):
    """What a model would be sent from the release in `bench`."""
    write_sample(tmp_path / "bench" / "causal_nuscenes", {"meta": {}})
    source = open_release(tmp_path, tmp_path / "bench", **options)
    path = source.image_path(ImageRef(slot="Tp0p0", camera="cam_front", path=written))
    return path.read_text() if path.is_file() else None


@pytest.mark.parametrize(
    "images", ["../data", "../data/raw_data", {"causal_nuScenes": "../data/raw_data/nuscenes"}]
)
def test_the_users_folders_and_links(tmp_path, images):
    link(tmp_path / "data/raw_data/nuscenes", tmp_path / "disk1")
    link(tmp_path / "disk1/samples/front.jpg", put(tmp_path / "disk2/1.jpg"))
    assert shown(tmp_path, images=images) == "frame"


def test_images_beside_the_datasets_need_no_setting(tmp_path):
    assert shown(tmp_path) is None
    link(tmp_path / "bench" / FRAME, put(tmp_path / "bench/pictures/1.jpg"))
    assert shown(tmp_path) == "frame"


def test_a_linked_raw_data_in_the_release_counts_once_the_user_names_it(tmp_path):
    put(tmp_path / "disk" / FRAME)
    link(tmp_path / "bench/raw_data", tmp_path / "disk/raw_data")
    assert shown(tmp_path) is None
    assert shown(tmp_path, images="../bench") == "frame"


@pytest.mark.parametrize("images", [None, "../bench"])
@pytest.mark.parametrize("linked", ["samples", "samples/front.jpg"])
def test_a_shipped_link_cannot_lead_out(tmp_path, images, linked):
    put(tmp_path / "private/samples/front.jpg", "private")
    link(tmp_path / "bench/raw_data/nuscenes" / linked, tmp_path / "private" / linked)
    assert shown(tmp_path, images=images) is None
    assert shown(tmp_path, f"bench/{FRAME}", images="..") is None


@pytest.mark.parametrize(
    "written", ["../private.jpg", "raw_data/x/../../../a.jpg", "/a.jpg", "C:\\a.jpg", "..\\a.jpg"]
)
def test_a_written_path_cannot_lead_out(tmp_path, written):
    scene = read_sample(
        tmp_path, {"frames": {"frames": {"Tp0p0": {"cam_front": written, "cam_back": FRAME}}}}
    )
    assert [image.path for image in scene.samples[0].record.images] == [FRAME]
    assert "leads outside" in messages(scene, "error")[0]


def test_a_mistyped_dataset(tmp_path):
    with pytest.raises(InputError, match=r"sources\.it\.images.*Did you mean 'nuscenes'"):
        shown(tmp_path, images={"nuscene": "/data"})
