"""A nuScenes download of any size: the real scenes again and again under new tokens, sweeps included.

The road users stand elsewhere in each replica, so that its graphs and questions are its own.
"""

import json
import random
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.measuring import Bench

VERSION = "v1.0-trainval"
SHIFT_M = 0.001
"""Each replica lies this much further east, so that nothing kept for one place in the map serves another."""
AHEAD_M, ASIDE_M = 3.0, 0.5
"""The most that a road user is moved along its first heading, and across it."""
_UNCHANGED = ("attribute", "category", "sensor", "visibility")
_IN_THE_WORLD = ("ego_pose", "sample_annotation")
_NUMBER, _PLACE = "@number@", "@place@"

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
    placed = rows if table in _IN_THE_WORLD else []
    if placed:
        rows = [row | {"translation": [_PLACE, _PLACE, row["translation"][2]]} for row in rows]
    text = json.dumps(rows, indent=2)[1:-2].replace("%", "%%").replace(f'"{_PLACE}"', "%r")
    text = re.sub("[0-9a-f]{32}", lambda m: m[0][:-4] + _NUMBER if m[0] in own else m[0], text)
    pieces = text.split(_NUMBER)
    return lambda number: f"{number:04d}".join(pieces) % tuple(_places(placed, number))


def _places(rows: Rows, number: int) -> Iterator[float]:
    """Each row's x and y in one replica, where every road user's whole track is moved by its own offset."""
    chance, offsets_m = random.Random(number), {None: 0j}
    for row in rows:
        if (track := row.get("instance_token")) not in offsets_m:
            w, _, _, z = row["rotation"]
            ahead_m, aside_m = chance.uniform(-AHEAD_M, AHEAD_M), chance.uniform(-ASIDE_M, ASIDE_M)
            offsets_m[track] = complex(ahead_m, aside_m) * complex(w, z) ** 2
        x_m, y_m, _ = row["translation"]
        yield x_m + offsets_m[track].real + number * SHIFT_M
        yield y_m + offsets_m[track].imag
