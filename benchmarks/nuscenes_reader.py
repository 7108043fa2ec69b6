"""Time the nuScenes reader beside the devkit, on real scenes replicated under new tokens, sweeps included.

python benchmarks/nuscenes_reader.py DATAROOT --copies 43
"""

import argparse
import json
import multiprocessing
import re
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.nuscenes.layout import version_folders

REPLICATED = ("scene", "sample", "sample_data", "ego_pose", "instance", "sample_annotation")


def replicate(dataroot: Path, target: Path, copies: int) -> None:
    tables = version_folders(dataroot)[0]
    shutil.copytree(tables, target / "v1.0-trainval", copy_function=shutil.copyfile)
    (target / "v1.0-trainval").chmod(0o755)
    (target / "maps").symlink_to((dataroot / "maps").resolve())
    texts = {name: (tables / f"{name}.json").read_text().strip()[1:-1] for name in REPLICATED}
    own = {row["token"] for text in texts.values() for row in json.loads(f"[{text}]")}
    for name, text in texts.items():
        template = re.sub("[0-9a-f]{32}", lambda m: f"{m[0][:28]}\0" if m[0] in own else m[0], text)
        template = template.replace('"scene-', '"scene-\0-')
        with (target / "v1.0-trainval" / f"{name}.json").open("w") as file:
            for copy in range(copies):
                file.write(("," if copy else "[") + template.replace("\0", f"{copy:04x}"))
            file.write("]")


def scan(root: Path) -> None:
    catalog(Project(root)).scenes("nusc")


def read(root: Path) -> None:
    sources = catalog(Project(root))
    for scene_ids in sources.blocks("nusc").values():
        assert all(scene.samples for scene in sources.source("nusc").read(scene_ids))


def devkit_load(root: Path) -> None:
    from nuscenes import NuScenes

    NuScenes("v1.0-trainval", str(root), verbose=False)


def report(label: str, work: Callable[[Path], None], root: Path) -> None:
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    work(root)
    wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{label:32}{wall_s:7.1f} s wall{cpu_s:7.1f} s CPU{peak_mb:8.0f} MB at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataroot", type=Path)
    parser.add_argument("--copies", type=int, default=43)
    parser.add_argument("--no-devkit", action="store_true", help="It needs 10 GB at full size.")
    arguments = parser.parse_args()
    steps = {"parse, cache and hash": scan, "read every block into samples": read}
    if not arguments.no_devkit:
        steps["devkit: import and load only"] = devkit_load
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        replicate(arguments.dataroot, root, arguments.copies)
        (root / "drivebench.yaml").write_text("sources: {nusc: {kind: nuscenes, path: .}}")
        print(f"{sum(path.stat().st_size for path in root.glob('v1.0-*/*')) / 1e6:,.0f} MB of tables")
        for label, work in steps.items():
            process = multiprocessing.get_context("spawn").Process(target=report, args=(label, work, root))
            process.start()
            process.join()


if __name__ == "__main__":
    main()
