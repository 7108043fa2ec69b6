"""Annotated camera frames of the real scenes, beside the devkit's and beside JPEG coding alone."""

import io
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measuring import Bench, Ratio, main


def camera_frames(bench: Bench) -> Iterator[Ratio]:
    """Each side goes from the frame's file to a JPEG in memory. They take turns, frame by frame."""
    import matplotlib
    from nuscenes import NuScenes

    from drivebench_pipeline.pictures.cameras import camera_view
    from drivebench_pipeline.pictures.scene import NOW_SLOT
    from drivebench_pipeline.project import Project
    from drivebench_pipeline.sources.catalog import catalog

    def ours(sample: Any, camera: str, path: Path) -> None:
        view = camera_view(sample, NOW_SLOT, camera)
        assert view
        view.draw(path.read_bytes())

    matplotlib.use("agg")
    real, taken_s = bench.data / "raw" / "nuscenes", defaultdict(list)
    devkit = NuScenes("v1.0-trainval", str(real), verbose=False)
    with bench.scratch() as folder:
        (folder / "data").symlink_to(real)
        (folder / "drivebench.yaml").write_text("sources: {nusc: {kind: nuscenes, path: data}}")
        source = catalog(Project(folder)).source("nusc")
        samples = [sample for scene in source.read(list(source.scan())) for sample in scene.samples]
        for sample in samples[:: 4 if bench.quick else 1]:
            tokens = devkit.get("sample", sample.record.frame_token)["data"]
            for image in (image for image in sample.record.images if image.slot == NOW_SLOT):
                path = source.image_path(image)
                taken_s["devkit"].append(
                    _least_s(partial(_rendered, devkit, tokens[image.camera.upper()]), 2)
                )
                taken_s["ours"].append(_least_s(partial(ours, sample, image.camera, path), 5))
                taken_s["floor"].append(_least_s(partial(_recoded, path), 5))
    theirs, own, floor = (
        1000 * sum(taken_s[side]) / len(taken_s[side]) for side in ("devkit", "ours", "floor")
    )
    what = f"An annotated camera frame (mean of {len(taken_s['ours'])})"
    yield Ratio(
        f"{what}: `render_sample_data` / ours", theirs / own, f"{theirs:.0f} ms / {own:.1f} ms", at_least=20
    )
    yield Ratio(
        f"{what}: ours / JPEG decode and encode", own / floor, f"{own:.1f} ms / {floor:.1f} ms", at_most=1.5
    )


def _least_s(work: Callable[[], object], times: int) -> float:
    taken_s = []
    for _ in range(times):
        started = time.process_time()
        work()
        taken_s.append(time.process_time() - started)
    return min(taken_s)


def _rendered(devkit: Any, token: str) -> None:
    """With its own way to save, and its default size."""
    from matplotlib import pyplot, rc_context

    with rc_context({"savefig.format": "jpg"}):
        devkit.render_sample_data(token, out_path=io.BytesIO(), verbose=False)
    pyplot.close("all")


def _recoded(path: Path) -> None:
    from PIL import Image

    Image.open(io.BytesIO(path.read_bytes())).save(io.BytesIO(), "JPEG", quality=90)


if __name__ == "__main__":
    main(camera_frames=camera_frames)
