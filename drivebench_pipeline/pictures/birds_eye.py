"""The scene from above. Every slot has the frame and scale of T=0, so motion shows between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.graphs import EGO_ID
from drivebench_pipeline.domain.records import MapArea, MapLine, Point, Sample, Signal
from drivebench_pipeline.pictures.labels import (
    AREAS,
    DASHED,
    EGO,
    GRID,
    GROUND,
    GROUPS,
    INK,
    LINES,
    PAPER,
    PATHS,
    SIGNALS,
    Rect,
)
from drivebench_pipeline.pictures.scene import (
    SLOT_TIMES_S,
    Footprint,
    Overlay,
    footprints_at,
    sizes_are_assumed,
)

if TYPE_CHECKING:
    from drivebench_pipeline.pictures.canvas import Canvas

SIDE_PX = 1024
_RING_M = 10
_LEAST_REACH_M, _MOST_REACH_M = 25, 50
"""Beyond the latter, the corners would show where the map was clipped, which depends on the future."""
_MARGIN_M = 7
_MOVING_MPS = 0.5
_TEXT_PX = 15
_SHORTEST_ARROWED_M = 6
_SIGNAL_STROKE_M = 3
_KEY_NAMES = {"centreline": "way of traffic"}


@dataclass(frozen=True)
class BirdsEyeView:
    """All that goes into one picture from above."""

    title: str
    reach_m: int
    footprints: list[Footprint]
    areas: list[MapArea]
    lines: list[MapLine]
    overlay: Overlay | None = None
    centre_m: tuple[float, float] = (0, 0)

    def pixels(self, points_xy: ArrayLike) -> Floats:
        """Convert points to pixels. Forward is up, and left is left."""
        offsets_m = np.asarray(points_xy, dtype=float) - self.centre_m
        return np.asarray(SIDE_PX / 2 * (1 - offsets_m[..., ::-1] / self.reach_m))

    def map_only(self) -> "BirdsEyeView":
        """Return the view without any road user but the ego."""
        return replace(self, footprints=[p for p in self.footprints if p.group == EGO_ID])

    def draw(self, *, with_labels: bool = True) -> bytes:
        """Draw the view as a PNG."""
        from drivebench_pipeline.pictures.canvas import Canvas

        canvas = Canvas.blank((SIDE_PX, SIDE_PX), GROUND)
        self._map(canvas)
        self._rings(canvas)
        things = [thing for footprint in self.footprints if (thing := self._footprint(canvas, footprint))]
        tips = [self._motion(canvas, p) for p in self.footprints if (p.speed_mps or 0) >= _MOVING_MPS]
        self._over_the_traffic(canvas)
        for name, path in self.overlay.paths.items() if self.overlay else ():
            points = self.pixels(np.reshape(path, (-1, 3))[:, 1:])
            is_logged = name == "logged"
            if len(points) > 1:
                canvas.line(points, PATHS[name], 4 if is_logged else 2.5, None if is_logged else DASHED)
            for point in points:
                canvas.dot(point, 5 if is_logged else 3.5, PATHS[name])
        legend = canvas.legend(self.title, self._keys(), _TEXT_PX)
        canvas.labels(things if with_labels else [], _TEXT_PX, [legend, *tips], solid=True)
        return canvas.png()

    def _keys(self) -> list[tuple[str, str]]:
        shown = {p.group for p in self.footprints} | {part.layer for part in self.areas}
        shown |= {part.layer for part in self.lines} | set(self.overlay.paths if self.overlay else ())
        colours = {EGO_ID: EGO, **GROUPS, **PATHS, **AREAS, **LINES}
        return [
            (_KEY_NAMES.get(name, name.replace("_", " ")), colour)
            for name, colour in colours.items()
            if name in shown
        ]

    def _map(self, canvas: "Canvas") -> None:
        for layer, colour in AREAS.items():
            for area in (area for area in self.areas if area.layer == layer):
                holes = [self.pixels(plane(hole)) for hole in area.holes]
                canvas.polygon(self.pixels(plane(area.outline)), colour, holes)
        for line in (line for line in self.lines if len(line.points) > 1):
            if line.layer != "centreline":
                canvas.line(self.pixels(plane(line.points)), LINES[line.layer], 1.5)
            elif (arrow := traffic_arrow(line)) is not None:
                canvas.arrow(self.pixels(arrow), LINES[line.layer], 1.5)

    def _over_the_traffic(self, canvas: "Canvas") -> None:
        """Draw what no road user may hide."""

    def _rings(self, canvas: "Canvas") -> None:
        turn = np.linspace(0, 2 * np.pi, 120)
        circle = np.column_stack([np.cos(turn), np.sin(turn)])
        for radius_m in range(_RING_M, self.reach_m + 1, _RING_M):
            canvas.line(self.pixels(circle * radius_m), f"{GRID}55", 0.5)
            canvas.text(self.pixels(circle[75] * radius_m), f"{radius_m} m", 13, GRID, "mm")

    def _motion(self, canvas: "Canvas", footprint: Footprint) -> Rect:
        """Draw an arrow as long as half a second's travel, and return the space that labels must leave it."""
        front = self.pixels(footprint.corners[[0, 3]].mean(axis=0))
        length_px = max(min(footprint.speed_mps or 0, 40) * SIDE_PX / 4 / self.reach_m, 14)
        tip = front - length_px * np.array([math.sin(footprint.yaw_rad), math.cos(footprint.yaw_rad)])
        canvas.arrow([front, tip], GROUPS.get(footprint.group, EGO), 2)
        return tip[0] - 6, tip[1] - 6, tip[0] + 6, tip[1] + 6

    def _footprint(self, canvas: "Canvas", footprint: Footprint) -> tuple[Rect, str, str] | None:
        """Draw a box, and return what its label needs if it is in the picture."""
        corners = self.pixels(footprint.corners)
        (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
        if min(right, bottom) < 0 or max(left, top) > SIDE_PX:
            return None
        is_target = self.overlay and footprint.label in self.overlay.targets
        colour = PATHS["counterfactual"] if is_target else GROUPS.get(footprint.group, EGO)
        canvas.polygon(corners, colour)
        canvas.ring(corners, INK, 1)
        front, centre = (corners[0] + corners[3]) / 2, corners.mean(axis=0)
        canvas.line([front, (front + centre) / 2], INK, 1.5)
        return (left, top, right, bottom), footprint.label, colour


@dataclass(frozen=True)
class SignalledView(BirdsEyeView):
    """A view with signals. Requests are journalled under a hash of a view's fields, so those without signals
    must not have the field.
    """

    signals: Sequence[Signal] = ()
    """Each with the state of this slot, and no other."""

    def _keys(self) -> list[tuple[str, str]]:
        shown = {signal.state for signal in self.signals}
        return super()._keys() + [
            (f"{name} signal", colour) for name, colour in SIGNALS.items() if name in shown
        ]

    def _over_the_traffic(self, canvas: "Canvas") -> None:
        """Draw each as a lamp at its stop point, or at the tip of a stroke towards the way it governs."""
        for signal in self.signals:
            stop = lamp = np.array([signal.x_m, signal.y_m])
            if signal.leads_to and (length_m := np.hypot(*(way := plane([signal.leads_to])[0] - stop))):
                lamp = stop + way * _SIGNAL_STROKE_M / length_m
                canvas.line(self.pixels([stop, lamp]), SIGNALS[signal.state], 3)
            canvas.dot(self.pixels(lamp), 11, PAPER)
            canvas.dot(self.pixels(lamp), 9, SIGNALS[signal.state])


def plane(points: list[Point]) -> Floats:
    """Return points as an (n, 2) array."""
    return np.array([(point.x_m, point.y_m) for point in points]).reshape(-1, 2)


def traffic_arrow(line: MapLine) -> Floats | None:
    """Return the ends of a two-metre arrow in the middle of a centreline, unless the line is short."""
    points = plane(line.points)
    along_m = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(points, axis=0).T))])
    if along_m[-1] < _SHORTEST_ARROWED_M:
        return None
    return np.column_stack(
        [np.interp(along_m[-1] / 2 + np.array([-1, 1]), along_m, axis) for axis in points.T]
    )


def reach_m(sample: Sample) -> int:
    """Return the distance from the centre to an edge: enough for every agent in every slot up to T=0."""
    places = [(p.x_m, p.y_m) for t_s in SLOT_TIMES_S.values() for p in footprints_at(sample, t_s)]
    return min(_reach_for(np.array(places)), _MOST_REACH_M)


def _reach_for(offsets_m: Floats) -> int:
    return max(5 * math.ceil((np.abs(offsets_m).max() + _MARGIN_M) / 5), _LEAST_REACH_M)


def birds_eye_views(sample: Sample) -> dict[str, BirdsEyeView]:
    """Return a sample's view from above for each slot."""
    reach, views = reach_m(sample), dict[str, BirdsEyeView]()
    for number, (slot, t_s) in enumerate(SLOT_TIMES_S.items()):
        title = f"From above, {f'{-t_s:g} s ago' if t_s else 'now'}. Up is where the ego heads now."
        title += " Arrows on boxes: motion."
        if sizes_are_assumed(sample):
            title += " Box sizes are assumed."
        signals = [
            signal.model_copy(update={"label": "", "state": state, "history": [], "future": []})
            for signal in sample.record.signals
            if (state := [*signal.history, signal.state][number]) != "unknown"
        ]
        parts = title, reach, footprints_at(sample, t_s), sample.areas, sample.lines
        views[slot] = SignalledView(*parts, signals=signals) if signals else BirdsEyeView(*parts)
    return views


def with_overlay(view: BirdsEyeView, overlay: Overlay) -> BirdsEyeView:
    """Add an intervention to a view, and close in on its paths and on what it acts on."""
    points = [point[1:] for path in overlay.paths.values() for point in path]
    points += [(p.x_m, p.y_m) for p in view.footprints if p.label in (EGO_ID, *overlay.targets)]
    held = np.clip(points or [(0, 0)], -200, 200)
    centre = (held.min(axis=0) + held.max(axis=0)) / 2
    return replace(
        view, title=overlay.title, overlay=overlay, centre_m=tuple(centre), reach_m=_reach_for(held - centre)
    )
