"""The one reader of trajectories: JSON, bare arrays, pairs, tables and prose."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from drivebench_pipeline.domain.questions import Waypoint
from drivebench_pipeline.evaluation.parsing.text import spoken_and_thought

TIME_TOLERANCE_S = 0.005
FARTHEST_M = 1e6

_NUMBER = r"[-+]?(?:(?:\d{1,30}+(?:\.\d{0,30})?|\.\d{1,30})(?:e[-+]?\d{1,3})?|nan|inf(?:inity)?|null|none)"
_CELL = rf"\"?{_NUMBER}\"? ?(?:m|s)?"
_TOKEN = re.compile(
    rf"\b(?P<key>time(?:stamp)?|t|x|y)(?:_s|_m|_sec)?[\"']? ?[:=]\s?[\"']?(?P<value>{_NUMBER})"
    r"(?P<arithmetic> ?(?:m|m/s)? ?[*×/+=] ?[\d(]|,\d| - \d|\d)?"
    rf"|[(\[]\s?(?P<tuple>{_CELL}(?:(?:\s?,\s?| ){_CELL}){{1,4}})\s?,?\s?[)\]]"
    rf"|^\|? ?(?P<row>{_CELL}(?:(?: ?[|,;] ?| ){_CELL}){{2,4}}) ?\|? ?$"
    r"|(?<![\w.])(?P<seconds>-?\d{1,3}(?:\.\d{1,6})?)"
    r"(?: ?(?:s|secs?|seconds?)\b(?=.{0,25}?(?:[(\[]|\bx ?[:=]))|\": ?(?=[\[{]))",
    re.MULTILINE,
)
_NEW_POINT = re.compile(r"[\[\]]|\}|(?:[a-z]+[ ,.:]+){4}")
_NEW_LIST = re.compile(r"[\[\]]|```|\n.*[a-z]{3}.*\n")
_BETWEEN_PAIRS = re.compile(r"(?:[^a-z]|then|and|(?:way)?point|step|\b[mpxy]\b|\b[pw]\d)*+")
_BROKEN_POINT = re.compile(r",\s?[(\[]?[-+]?[\d.]++ ?[,)\]]|,\s?[(\[][^()\[\]]*+[)\]]|\d ?,\s?[-+]?\.?\d|…")
"""Between two points without times. Skipping it would move every later point to an earlier time."""
_AFTER_BROKEN_POINT = re.compile(r"[)\]] ?,\s?\Z")
_FLAT_LIST = re.compile(rf"\[\s?({_NUMBER}(?:\s?,\s?{_NUMBER}){{5,200}})\s?\]")
_NAMED_WAYPOINTS = re.compile(r"[\"']waypoints[\"'] ?:\s?\[\s?\{?\s?\"?$")
_LONGEST_GAP = 200


@dataclass
class _Point:
    gap: str
    """The text since the point before."""
    values: dict[str, float] = field(default_factory=dict)


def read_waypoints(
    response: str, times_s: Sequence[float], *, ending: str | None = None
) -> list[Waypoint] | None:
    """A point for each of these times, or None. Nothing is interpolated, so omitting a point never helps."""
    spoken, thought = spoken_and_thought(response)
    if ending == "truncated":
        spoken = spoken.rstrip("0123456789.-")  # The last number may have lost digits.
    points = _final_list(spoken, len(times_s)) or _final_list(thought, len(times_s))
    if not all(abs(point.get(axis, math.nan)) < FARTHEST_M for point in points for axis in "xy"):
        return None
    matched = _by_time(points, times_s) if points and "t" in points[0] else _in_order(points, times_s)
    if len(matched) != len(times_s):
        return None
    return [
        Waypoint(t_s=t_s, x_m=point["x"], y_m=point["y"]) for t_s, point in zip(times_s, matched, strict=True)
    ]


def _by_time(points: list[dict[str, float]], times_s: Sequence[float]) -> list[dict[str, float]]:
    times = [point["t"] for point in points]
    if not all(map(math.isfinite, times)) or len({round(t_s, 2) for t_s in times}) < len(times):
        return []
    near = ([point for point in points if abs(point["t"] - t_s) <= TIME_TOLERANCE_S] for t_s in times_s)
    return [found[0] for found in near if len(found) == 1]


def _in_order(points: list[dict[str, float]], times_s: Sequence[float]) -> list[dict[str, float]]:
    starts_at_origin = len(points) == len(times_s) + 1 and points[0] == {"x": 0, "y": 0}
    return points[1:] if starts_at_origin else points


def _final_list(text: str, n_wanted: int) -> list[dict[str, float]]:
    """The last list of points: one named `waypoints` if there is any, else one with times, else any. A draft
    never stands in for a faulty final list.
    """
    plain = re.sub(r"\s+", lambda space: "\n" if "\n" in space[0] else " ", text.lower().replace("**", ""))
    lists: list[list[_Point]] = []
    for point in _points(plain):
        if not lists or not _continues(lists[-1][-1], point):
            lists.append([])
        lists[-1].append(point)
    if not lists:
        return _flat_list(plain, n_wanted)

    def merit(points: list[_Point]) -> tuple[bool, bool]:
        return bool(_NAMED_WAYPOINTS.search(points[0].gap[-30:])), "t" in points[0].values

    candidates = [points for points in lists if len(points) >= min(2, n_wanted) or merit(points)[0]]
    final = max(reversed(candidates), key=merit, default=[])
    return [{}] if final and _is_broken(final) else [point.values for point in final]


def _is_broken(points: Sequence[_Point]) -> bool:
    """Whether a list without times has lost a point."""
    first, *others = points
    has_lost = _AFTER_BROKEN_POINT.search(first.gap) or any(_BROKEN_POINT.search(p.gap) for p in others)
    return "t" not in first.values and bool(has_lost)


def _flat_list(text: str, n_wanted: int) -> list[dict[str, float]]:
    """A lone list of x and y in turn. Its x never falls, and it does not just rise as times or x alone do."""
    found = _FLAT_LIST.findall(text)
    numbers = [_number(cell) for cell in re.findall(_NUMBER, found[0])] if len(found) == 1 else []
    xs, ys = numbers[::2], numbers[1::2]
    if len(numbers) != 2 * n_wanted or xs != sorted(xs) or (any(numbers) and numbers == sorted(numbers)):
        return []
    return [{"x": x, "y": y} for x, y in zip(xs, ys, strict=True)]


def _continues(last: _Point, point: _Point) -> bool:
    timed = "t" in point.values
    if timed != ("t" in last.values) or len(point.gap) > _LONGEST_GAP or _NEW_LIST.search(point.gap):
        return False
    return timed or bool(_BETWEEN_PAIRS.fullmatch(point.gap))


def _points(text: str) -> Iterator[_Point]:
    """Values gather into a point until one of them repeats or the text moves on. A time alone is no point."""
    point, position, last_end = _Point(""), 0, 0
    for token in _TOKEN.finditer(text):
        values, gap = _values(token), text[position : token.start()]
        placed = not point.values.keys().isdisjoint("xy")
        complete = point.values.keys() >= {"x", "y"}
        if (
            not point.values
            or point.values.keys() & values.keys()
            or len(gap) > _LONGEST_GAP
            or _NEW_POINT.search(gap)
            or (complete and "\n" in gap and not gap.endswith('"'))
        ):
            if placed:
                yield point
                last_end = position
            point = _Point(text[max(last_end, token.start() - _LONGEST_GAP - 1) : token.start()])
        point.values |= values
        position = token.end()
    if not point.values.keys().isdisjoint("xy"):
        yield point


def _values(token: re.Match[str]) -> dict[str, float]:
    if token["key"]:
        return {token["key"][0]: math.nan if token["arithmetic"] else _number(token["value"])}
    if token["seconds"]:
        return {"t": float(token["seconds"])}
    numbers = [_number(cell) for cell in re.findall(_NUMBER, token["tuple"] or token["row"])]
    return dict(zip("xy" if len(numbers) == 2 else "txy", numbers, strict=False))


def _number(text: str) -> float:
    return math.nan if text.endswith(("null", "none")) else float(text)
