"""The colours of every picture, and where labels go so that none covers another."""

from collections.abc import Iterator, Sequence

from drivebench_pipeline.domain.records import AgentClass

INK, PAPER, MUTED = "#14181f", "#ffffff", "#5d6675"
GROUND, GRID = "#1b2028", "#7d8796"
EGO = "#3fd4f0"
GROUPS = {"vehicle": "#ffb48a", "pedestrian": "#6ee787", "two-wheeler": "#f7e35b", "obstacle": "#c9a8ff"}
AREAS = {
    "walkway": "#2b4436",
    "drivable": "#3a414c",
    "car_park": "#35425f",
    "lane": "#4a525f",
    "intersection": "#555062",
    "stop_line": "#7d4343",
    "crossing": "#80683f",
}
"""In the order in which they are painted."""
LINES = {"centreline": "#8791a1", "lane_divider": "#cfd4dc", "road_divider": "#d9b93c"}
SIGNALS = {"red": "#ff3b30", "amber": "#ffb000", "green": "#19e06a"}
PATHS = {"logged": "#ffffff", "counterfactual": "#ff6bd6"}
MARKS = {"red": "#ff1a1a", "blue": "#1a6bff"}
LETTERED_MARK = "#ff1a1a"
ROLES = {"active": "#d92d20", "dormant": "#c47f00", "indirect": "#46618c", "distractor": "#8a919e"}

Dash = tuple[float, float] | None
"""The lengths of a stroke and a gap, in line widths."""
DASHED, DOTTED = (3.0, 2.0), (1.0, 1.5)
ROLE_DASHES: dict[str, Dash] = {"active": None, "dormant": DASHED, "indirect": None, "distractor": DOTTED}

Rect = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""
_Size = tuple[float, float]

_GAP_PX = 2
_RINGS = 14
_COVERING_COST = 4.0
"""Hiding a thing, or lying wholly on one, is as bad as standing this many label heights away."""
_NEAR_PX, _AMBIGUITY_COST = 10, 0.9
"""A label that nearly touches another thing could be taken for its name."""


def group_of(agent_class: AgentClass) -> str:
    """Return the group whose colour a class is drawn in."""
    if agent_class in {"bicycle", "motorcycle"}:
        return "two-wheeler"
    return agent_class if agent_class in GROUPS else "vehicle"


def overlap(first: Rect, second: Rect) -> float:
    """Return the area that two rectangles share."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    return width * height if width > 0 and height > 0 else 0.0


def place_labels(
    things: Sequence[Rect], sizes: Sequence[_Size], picture: _Size, reserved: Sequence[Rect] = ()
) -> list[Rect]:
    """A place for each thing's label. Earlier things choose first."""
    taken = list(reserved)
    for thing, size in zip(things, sizes, strict=True):
        taken.append(_best_place(thing, size, picture, taken, things))
    return taken[len(reserved) :]


def _best_place(
    thing: Rect, size: _Size, picture: _Size, taken: Sequence[Rect], things: Sequence[Rect]
) -> Rect:
    area = size[0] * size[1]
    best, lowest = thing, (float("inf"), 0.0)
    for ring, place in _places(thing, size, picture):
        if lowest <= (0, ring):
            break
        padded = _grown(place, 1)
        clash = sum(overlap(padded, other) for other in _touching(padded, taken))
        if lowest <= (clash, ring):
            continue
        near = _touching(_grown(place, _NEAR_PX), things)
        covered = sum(shared / min(area, overlap(t, t)) for t in near if (shared := overlap(place, t)))
        is_ambiguous = any(other is not thing and overlap(other, other) for other in near)
        cost = (clash, ring + _COVERING_COST * min(covered, 2) + (_AMBIGUITY_COST if is_ambiguous else 0))
        if cost < lowest:
            best, lowest = place, cost
    return best


def _touching(rect: Rect, others: Sequence[Rect]) -> list[Rect]:
    left, top, right, bottom = rect
    return [o for o in others if o[0] < right and o[2] > left and o[1] < bottom and o[3] > top]


def _grown(rect: Rect, margin_px: float) -> Rect:
    return rect[0] - margin_px, rect[1] - margin_px, rect[2] + margin_px, rect[3] + margin_px


def _places(thing: Rect, size: _Size, picture: _Size) -> Iterator[tuple[int, Rect]]:
    """Places around a thing, ring by ring, each pushed inside the picture."""
    (left, top, right, bottom), (width, height) = thing, size
    centred_x, centred_y = (left + right - width) / 2, (top + bottom - height) / 2
    for ring in range(_RINGS):
        gap = _GAP_PX + ring * (height + _GAP_PX)
        above, below, before, after = top - height - gap, bottom + gap, left - width - gap, right + gap
        corners = [(centred_x, above), (centred_x, below), (after, centred_y), (before, centred_y)]
        if ring:
            corners += [(x, y) for y in (above, below) for x in (right, left - width)]
            corners += [(x, y) for y in (above, below) for x in (after, before)]
        for x, y in corners:
            x, y = round(max(min(x, picture[0] - width), 0)), round(max(min(y, picture[1] - height), 0))
            yield ring, (x, y, x + width, y + height)
