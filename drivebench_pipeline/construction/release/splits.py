"""Splits that share no recording. A recording's split depends on its name alone, so it never moves."""

import math
import re
from collections.abc import Iterable, Mapping

from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.records import Record
from drivebench_pipeline.errors import InputError

DEFAULT_SPLITS = "train=0.7,validation=0.1,test=0.2"
_STEPS = 10**9
_NUSCENES_FRAME = re.compile(r"([^/]+)__CAM_\w+__\d+\.jpg$")


def parse_splits(text: str) -> dict[str, float]:
    """Names with their shares. Any positive weights will do."""
    parts = [
        re.fullmatch(r"\s*([a-z][a-z_]*)\s*=\s*(\d*\.?\d+)\s*", part) for part in text.lower().split(",")
    ]
    weights = {part[1]: float(part[2]) for part in parts if part}
    if len(weights) < len(parts) or not 0 < (total := sum(weights.values())) < math.inf:
        raise InputError(
            "--splits", f"cannot read {text!r}", f"Write it as {DEFAULT_SPLITS}, each name once."
        )
    return {name: weight / total for name, weight in weights.items() if weight}


def split_of(recording: str, shares: Mapping[str, float]) -> str:
    place = stable_int("split", recording) % _STEPS / _STEPS
    for name, share in shares.items():
        if (place := place - share) < 0:
            return name
    return list(shares)[-1]


def recordings_of(records: Iterable[Record]) -> dict[str, str]:
    """By scene. An imported sample may not state its log: then its frames do, or a built sample."""
    ranked = sorted((not record.log_id, _recording(record), record.scene_id) for record in records)
    return {scene_id: recording for _, recording, scene_id in reversed(ranked)}


def _recording(record: Record) -> str:
    named = None if record.log_id or not record.images else _NUSCENES_FRAME.search(record.images[0].path)
    return named[1] if named else record.recording
