"""NAVSIM's navtrain has whole logs, but camera frames for only some of their moments."""

import shutil

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.openscene import LOG, SCENE, frames, read_logs, write_log

OTHER = "2021.07.01.10.00.00_veh-12_00001_00100"


def download(folder, numbers):
    write_log(folder / "data", frames(40))
    write_log(folder / "data", frames(40, log=OTHER), log=OTHER)
    blobs = folder / "data" / "sensor_blobs" / "mini"
    shutil.rmtree(blobs / OTHER)
    for camera in ("CAM_F0", "CAM_L0", "CAM_R0", "CAM_B0"):
        (blobs / LOG / camera).mkdir(exist_ok=True)
        for number in numbers:
            (blobs / LOG / camera / f"{number}.jpg").touch()
    return blobs


def moments(folder, **options):
    scenes = read_logs(folder, **options)
    return [[sample.record.frame_index for sample in scene.samples] for scene in scenes.values()]


def test_samples_are_chosen_among_the_moments_with_frames(tmp_path):
    blobs = download(tmp_path, [*range(2, 8), 12, 13, 14, *range(21, 25), *range(36, 40)])
    assert moments(tmp_path) == [[5, 24], []]
    assert moments(tmp_path, step=1) == moments(tmp_path, samples_per_scene=9) == [[5, 6, 7, 24], []]
    samples = read_logs(tmp_path)[SCENE].samples
    assert all((blobs / image.path).exists() for sample in samples for image in sample.record.images)

    download(tmp_path, [15])
    assert moments(tmp_path) == [[5, 15, 24], []]


def test_a_whole_download_keeps_its_samples_when_it_loses_a_file_or_a_log_s_frames(tmp_path):
    (download(tmp_path, range(40)) / LOG / "CAM_F0" / "3.jpg").unlink()
    assert moments(tmp_path) == [[3, 11, 19, 27]] * 2


def test_a_configured_image_folder_must_be_there(tmp_path):
    download(tmp_path, [])
    with pytest.raises(InputError, match=r"sources\.it\.images.*absent or empty"):
        moments(tmp_path, images="../unplugged")
