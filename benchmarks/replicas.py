"""A nuScenes download of any size: the real scenes again and again under new tokens, sweeps included."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.measuring import Bench

VERSION = "v1.0-trainval"
SHIFT_M = 0.001
"""Each replica lies this much further east, so that nothing kept for one place in the map serves another."""
_UNCHANGED = ("attribute", "category", "sensor", "visibility")
_IN_THE_WORLD = ("ego_pose", "sample_annotation")
_NUMBER, _EAST = "@number@", "@east@"

Rows = list[dict[str, Any]]


def nuscenes_replica(bench: Bench, scenes: int) -> Path:
    """The `path` of a `nuscenes` source with `scene-0000` onwards. Images and maps are links."""
    real = bench.data / "raw" / "nuscenes"
    return bench.kept(f"nuscenes-{scenes}", lambda folder: replicate(real, folder, scenes))


def replicate(real: Path, target: Path, scenes: int) -> None:
    tables = {path.stem: json.loads(path.read_bytes()) for path in (real / VERSION).glob("*.json")}
    originals = [_rows_of(scene, tables) for scene in tables["scene"]]
    (target / VERSION).mkdir()
    for name in ("maps", "samples"):
        (target / name).symlink_to(real / name)
    for name in _UNCHANGED:
        shutil.copyfile(real / VERSION / f"{name}.json", target / VERSION / f"{name}.json")
    own = {row["token"] for original in originals for rows in original.values() for row in rows}
    for name in originals[0]:
        texts = [_text_by_number(name, original[name], own) for original in originals]
        with (target / VERSION / f"{name}.json").open("w") as file:
            for number in range(scenes):
                file.write(("," if number else "[") + texts[number % len(texts)](number))
            file.write("\n]")
    logs = [(originals[number % len(originals)]["log"][0]["token"], number) for number in range(scenes)]
    for row in tables["map"]:
        row["log_tokens"] = [f"{token[:-4]}{n:04d}" for token, n in logs if token in row["log_tokens"]]
    (target / VERSION / "map.json").write_text(json.dumps(tables["map"]))


def _rows_of(scene: dict[str, Any], tables: dict[str, Rows]) -> dict[str, Rows]:
    def among(table: str, column: str, rows: Rows, their_column: str = "token") -> Rows:
        wanted = {row[their_column] for row in rows}
        return [row for row in tables[table] if row[column] in wanted]

    samples = among("sample", "scene_token", [scene])
    captures = among("sample_data", "sample_token", samples)
    boxes = among("sample_annotation", "sample_token", samples)
    (log,) = among("log", "token", [scene], "log_token")
    return {
        "scene": [scene | {"name": f"scene-{_NUMBER}"}],
        "log": [log | {"logfile": f"{log['logfile']}-{_NUMBER}"}],
        "sample": samples,
        "sample_data": captures,
        "ego_pose": among("ego_pose", "token", captures, "ego_pose_token"),
        "calibrated_sensor": among("calibrated_sensor", "token", captures, "calibrated_sensor_token"),
        "sample_annotation": boxes,
        "instance": among("instance", "token", boxes, "instance_token"),
    }


def _text_by_number(table: str, rows: Rows, own: set[str]) -> Callable[[int], str]:
    """A replica's rows as JSON, laid out as the real tables are."""
    easts_m = [row["translation"][0] for row in rows] if table in _IN_THE_WORLD else []
    if easts_m:
        rows = [row | {"translation": [_EAST, *row["translation"][1:]]} for row in rows]
    text = json.dumps(rows, indent=2)[1:-2].replace("%", "%%").replace(f'"{_EAST}"', "%r")
    text = re.sub("[0-9a-f]{32}", lambda m: m[0][:-4] + _NUMBER if m[0] in own else m[0], text)
    pieces = text.split(_NUMBER)
    return lambda number: f"{number:04d}".join(pieces) % tuple(x + number * SHIFT_M for x in easts_m)
