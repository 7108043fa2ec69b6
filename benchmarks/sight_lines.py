"""Hold the sight-line estimate of visibility against nuScenes' annotated visibility.

python -m benchmarks.sight_lines DATAROOT
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import orjson

from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.logs import Filters
from drivebench_pipeline.sources.nuscenes.source import version_folders


def passes(root: Path) -> dict[tuple[str, str, str | None], bool]:
    """Whether the default filter would keep each road user that is near and in a frame."""
    entry = "{kind: nuscenes, path: ., filters: {min_visibility: 0, pedestrian_min_visibility: 0}}"
    (root / "drivebench.yaml").write_text(f"sources: {{nusc: {entry}}}")
    source, usual = catalog(Project(root)).source("nusc"), Filters()
    return {
        (*agent.sample_key, agent.track_id): (agent.visibility or 0)
        >= (usual.pedestrian_min_visibility if agent.agent_class == "pedestrian" else usual.min_visibility)
        for scene in source.read(list(source.scan()))
        for sample in scene.samples
        for agent in sample.agents
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataroot", type=Path)
    tables = version_folders(parser.parse_args().dataroot)[0].resolve()
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, tables.name)).mkdir()
        for table in tables.glob("*.json"):
            (copy / table.name).symlink_to(table)
        annotated = passes(copy.parent)
        boxes = copy / "sample_annotation.json"
        rows = [row | {"visibility_token": ""} for row in orjson.loads(boxes.read_bytes())]
        boxes.unlink()
        boxes.write_bytes(orjson.dumps(rows))
        estimated = passes(copy.parent)
    words = {True: "visible", False: "hidden"}
    for (truth, guess), count in sorted(
        Counter((annotated[key], estimated[key]) for key in annotated).items()
    ):
        print(f"annotated {words[truth]:8} estimated {words[guess]:8}{count:5}")


if __name__ == "__main__":
    main()
