"""Training examples: the manifest that lists them, and the driving that each one shows."""

import math
import os
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import STEP_S, Record, State
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import BadLine, as_on_disk, exists, open_plain, stamp
from drivebench_pipeline.files.tables import table_rows, their_names
from drivebench_pipeline.storage.cache import file_digest, kept

REGIMES = ("cruiser", "maneuverer", "reactor")
"""The three kinds of driving that RegMoE's gates learn to tell apart."""
CRUISER, _MANEUVERER, _REACTOR = range(len(REGIMES))

_AXIS = re.compile(
    r"^[\W\d]{0,12}(longitudinal|lateral)(?: action)?[* ]{0,4}:(.*)$", re.IGNORECASE | re.MULTILINE
)
_NEGATED = re.compile(r"\b(?:no|not|never|without|don't)\b.*?(?:[,;.]|\b(?:but|and|then)\b|$)")
_MANEUVER = re.compile(r"\b(?:u?turn(?:s|ing)?|lane chang\w+|(?:chang|switch)\w* (?:\w+ ){0,3}lanes?)\b")
_NUDGE = re.compile(r"\bnudg")
_SLOWING = re.compile(
    r"\b(?:stop|halt|slow|decelerat|brak|reduc\w* (?:\w+ )?speed|yield|adjust|creep|crawl|inch\w* forward)"
)

_HORIZON_S = 3.0
STANDING_MPS, _CREEPING_MPS = 0.3, 1.5
_LEAST_CHANGE_MPS, _LEAST_CHANGE_SHARE = 1.0, 0.1
TURN_RAD, STRAIGHT_RAD = math.radians(30), math.radians(8)
_NUDGE_M, _LANE_CHANGE_M = 0.6, 2.2

_KEYS = dict.fromkeys(("image", "prompt", "target", "regime", "system", "log"), ())
_REGIME_NUMBERS = {str(key): number for number, name in enumerate(REGIMES) for key in (number, name)}


def regime_of(target: str) -> int | None:
    """Tell a target's regime from its last `Longitudinal:` and `Lateral:` lines; None if it lacks one."""
    axes = {axis.lower(): _affirmed(text) for axis, text in _AXIS.findall(target)}
    if len(axes) < 2:
        return None
    if _MANEUVER.search(axes["lateral"]):
        return _MANEUVERER
    return _REACTOR if _NUDGE.search(axes["lateral"]) or _SLOWING.search(axes["longitudinal"]) else CRUISER


def logged_action(record: Record) -> tuple[str, str] | None:
    """Say what the ego did in the next 3 s, lengthwise and sideways; None if the log does not tell."""
    future = [state for state in record.future if state.t_s <= _HORIZON_S]
    if record.ego_speed_mps is None or len(future) < _HORIZON_S / STEP_S or future[-1].yaw_rad is None:
        return None
    return _longitudinal(record.ego_speed_mps, future), _lateral(future[-1], future[-1].yaw_rad)


def time_s(state: State) -> float:
    """Return a state's time as logged, or else its nominal one."""
    return state.logged_t_s or state.t_s


@dataclass(frozen=True)
class Example:
    """One line of a training manifest."""

    where: str
    image: Path
    prompt: str
    target: str
    regime: int | None
    system: str | None
    log: str | None


@dataclass(frozen=True)
class ManifestSummary:
    """What a recipe needs to know of a training manifest."""

    fingerprint: str
    n_examples: int
    logs: list[str]
    manifest_stamp: object


def read_examples(path: Path, *, need_regimes: bool) -> list[Example]:
    """Read a manifest. A bad line stops it: training on fewer examples than were meant would go unnoticed."""
    if not exists(path):
        raise InputError(
            path,
            "does not exist",
            "`drivebench export --format training` writes a file of training examples.",
        )
    rows = table_rows(path, _KEYS, ("image", "prompt", "target"))
    examples = [_example(path, f"{path}, {place}", row, need_regimes) for place, row in rows]
    if not examples:
        raise InputError(path, "holds no example", "Write one JSON object on each line.")
    return examples


def summarise(path: Path, cache_dir: Path, *, need_regimes: bool) -> ManifestSummary:
    """Summarise a manifest.

    It checks every line and image that changed, so that training does not fail hours in.
    """

    def listed() -> list[str]:
        return sorted({str(example.image) for example in read_examples(path, need_regimes=need_regimes)})

    def summary() -> list[Any]:
        examples = read_examples(path, need_regimes=need_regimes)
        digests = {image: _digest(one) for image, one in {e.image: e for e in reversed(examples)}.items()}
        content = [(digests[e.image], e.prompt, e.target, e.regime, e.system) for e in examples]
        return [fingerprint(content), len(examples), sorted({e.log for e in examples if e.log})]

    images = kept(cache_dir, ("training images", str(path)), (stamp(path), need_regimes), listed)
    stamps = [stamp(file) for file in (path, *map(Path, images))]
    content, n_examples, logs = kept(cache_dir, ("training examples", str(path)), stamps, summary)
    return ManifestSummary(content, n_examples, logs, stamps[0])


def _affirmed(text: str) -> str:
    return _NEGATED.sub(" ", re.sub(r"[-_\s]+", " ", text.lower()))


def _longitudinal(start_mps: float, future: list[State]) -> str:
    """Name the change of speed: `stop` if the ego ends standing, and `creep` if it is slow throughout.

    Otherwise the first clear change decides. It must be large both in m/s and as a share of the speed.
    """
    speeds = [
        math.hypot(after.x_m - before.x_m, after.y_m - before.y_m) / (time_s(after) - time_s(before))
        for before, after in pairwise([State(t_s=0, x_m=0, y_m=0), *future])
    ]
    if speeds[-1] < STANDING_MPS:
        return "stop"
    if max(start_mps, *speeds) < _CREEPING_MPS:
        return "creep"
    least_mps = max(_LEAST_CHANGE_MPS, _LEAST_CHANGE_SHARE * start_mps)
    first_change = next((speed for speed in speeds if abs(speed - start_mps) >= least_mps), start_mps)
    return (
        "slow down" if first_change < start_mps else "speed up" if first_change > start_mps else "keep speed"
    )


def _lateral(end: State, yaw_rad: float) -> str:
    """A bend is no action: only the offset beyond an arc to the same heading counts as a shift."""
    if abs(yaw_rad) >= TURN_RAD:
        return f"turn {_side(yaw_rad)}"
    beyond_arc_m = end.y_m - end.x_m * math.tan(yaw_rad / 2)
    if abs(yaw_rad) > STRAIGHT_RAD or beyond_arc_m * end.y_m <= 0:
        return "keep lane"
    if min(abs(beyond_arc_m), abs(end.y_m)) < _NUDGE_M:
        return "keep lane"
    return f"{'change lanes' if abs(end.y_m) >= _LANE_CHANGE_M else 'nudge'} {_side(end.y_m)}"


def _side(leftward: float) -> str:
    return "left" if leftward > 0 else "right"


def _example(path: Path, where: str, line: dict[str, Any] | BadLine, need_regime: bool) -> Example:
    if isinstance(line, BadLine):
        raise InputError(where, line.fault, line.remedy)
    fields = {ours: line[theirs] for ours, theirs in their_names(line, _KEYS).items()}
    image, prompt, target = (_text(where, fields, key) for key in ("image", "prompt", "target"))
    system, log = (_text(where, fields, key) if fields.get(key) else None for key in ("system", "log"))
    if fields.get("regime") in (None, ""):
        if (regime := regime_of(target)) is None and need_regime:
            remedy = "Add `regime`, or `Longitudinal:` and `Lateral:` lines to `target`."
            raise InputError(where, "has no regime", remedy)
    elif (regime := _REGIME_NUMBERS.get(str(fields["regime"]).strip().lower().removesuffix(".0"))) is None:
        raise InputError(where, "has an unknown regime", f"Use 0, 1 or 2, or {', '.join(REGIMES)}.")
    image_path = path.parent / image
    if "\\" in image and not os.path.lexists(image_path):
        image_path = path.parent / image.replace("\\", "/")
    return Example(where, as_on_disk(image_path), prompt, target.strip(), regime, system, log)


def _text(where: str, fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise InputError(where, f"has no text under `{key}`", "Give it one.")
    return value


def _digest(example: Example) -> str:
    from PIL import Image

    try:
        with open_plain(example.image) as file, Image.open(file) as image:
            image.draft("L", (1, 1))
            image.load()
    except Exception:  # Pillow's decoders raise many kinds.
        fault = "is not a whole image" if example.image.is_file() else "does not exist"
        remedy = "Give a path that is absolute, or relative to the folder of this file."
        raise InputError(example.where, f"{example.image} {fault}", remedy) from None
    return file_digest(example.image)
