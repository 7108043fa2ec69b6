"""What a sample's questions may be about, and where each subject can be marked."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from drivebench_pipeline.construction.graphs.descriptions import STATE_UNKNOWN
from drivebench_pipeline.construction.graphs.validity import (
    CONTROL,
    DISTRACTOR,
    DORMANT,
    INDIRECT,
    OBSTACLE,
    SUSTAINING,
    TRIGGERING,
)
from drivebench_pipeline.domain.geometry import (
    NEAREST_DEPTH_M,
    Floats,
    box_corners,
    boxes_overlap,
    project,
    wrap_angle,
)
from drivebench_pipeline.domain.graphs import AFFECTS, CONFOUNDED_BY, Graph, Node
from drivebench_pipeline.domain.naming import SMALL_TRAILER_M, noun_of
from drivebench_pipeline.domain.questions import FROM_ABOVE, RED, Mark, place_in_words
from drivebench_pipeline.domain.records import Agent, Box, Camera, Point, Sample
from drivebench_pipeline.pictures.labels import Rect
from drivebench_pipeline.pictures.marks import shares_from_above
from drivebench_pipeline.pictures.scene import (
    NOW_SLOT,
    box_edges,
    in_view,
    on_ground,
    rect_around,
    size_m,
    steps_of,
    upright_box,
)
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import NOW, EgoLog
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline.simulation.stop_lines import SignalAhead

_LEAST_VISIBILITY = 0.6
_TURN_RAD, _ONCOMING, _TRUSTED_GUESS_M = np.radians(20), -0.7, 10.0

_SIDE_BY_SIDE_M = 1.5
_MOST_COVERED = 0.4
"""The share of its box that may be covered by those of things nearer than it, or beside it."""
_LEAST_IN_FRAME = 0.4
_SHORTEST_SIDE, _SMALLEST_AREA = 0.011, 0.0005
"""As shares of the picture's longer side, and of that side squared: 18 px and 36 by 36 px of 1,600."""
_CROWDED_M = 0.3
_EDGE = 0.02
_GRID = (np.arange(10) + 0.5) / 10
_HALF_LINE_M = 1.75
_OWN_LANE_M, _NEXT_LANE_M = 1.0, 2.5
_LINE_SHIFTS_M = range(7)
"""A line under the bonnet is drawn this much further on, until the camera holds it."""
_STATED_DISTANCE = re.compile(r"(\d+(?:\.\d+)?) ?m(?:et(?:re|er)s?)?(?: ahead| in front)", re.IGNORECASE)

Marks = dict[str, Mark]
"""One element's mark in each camera that shows it plainly, the best first."""


@dataclass(frozen=True, eq=False)
class Subject:
    """Something that has a firm status in the graph and can be marked."""

    label: str
    agent: Agent | None
    """None for a signal or obstacle."""
    marks: Marks
    status: str
    """`indirect` for a node that has no edge to the ego."""
    hidden_by: tuple[str, ...]
    """The causes that make an active subject redundant, or that shield the ego from a dormant one."""
    affects: frozenset[str]
    shares_a_cue_with: frozenset[str]
    effects: frozenset[str]
    """The effect types of its active edges to the ego."""

    @property
    def signal_state(self) -> str | None:
        """None unless it is a logged signal."""
        return self.best_mark.signal_state

    @property
    def identity(self) -> str:
        """Unlike a label, it stays the same when other agents come or go."""
        return (self.agent and self.agent.track_id) or self.label

    @property
    def best_mark(self) -> Mark:
        return next(iter(self.marks.values()))

    @property
    def is_active(self) -> bool:
        return self.status in (SUSTAINING, TRIGGERING)

    @property
    def slows(self) -> bool:
        """Whether it holds the ego back now."""
        return self.status == SUSTAINING and not self.effects <= {"GRANTS_PROCEED", "CONSTRAINS_LATERAL"}

    @property
    def is_steered_round(self) -> bool:
        return "CONSTRAINS_LATERAL" in self.effects

    @property
    def is_cause(self) -> bool:
        """Whether it holds the ego back now, and nothing else would do so just as well."""
        return self.slows and not self.hidden_by

    @property
    def is_dormant(self) -> bool:
        """Shielded ones aside: people disagree on whether those hold the ego back."""
        return self.status == DORMANT and not self.hidden_by

    @property
    def is_distractor(self) -> bool:
        return self.status == DISTRACTOR

    @property
    def is_idle(self) -> bool:
        return self.is_dormant or self.is_distractor

    def holds_up(self, other: "Subject") -> bool:
        """Whether the graph says that it affects the other."""
        return other.label in self.affects


def subjects_of(simulator: Simulator, graph: Graph, cameras: Collection[str]) -> list[Subject]:
    """What a sample's questions may be about, in a stable order."""
    sample = simulator.sample
    ranked = sorted(graph.ego_edges, key=lambda edge: (edge.active, edge.effect_type != "CONSTRAINS_LATERAL"))
    edges = {edge.source: edge for edge in ranked}
    statuses = {thing.id: DISTRACTOR for thing in graph.distractors}
    statuses |= {node.id: INDIRECT for node in graph.nodes}
    statuses |= {source: edge.causal_status for source, edge in edges.items()}
    marks = agent_marks(sample, cameras)
    for node in added_nodes(sample, graph):
        line_m = simulator.stop_lines.get(node.id, node.stop_line_m)
        marks[node.id] = _node_marks(node, line_m, sample, simulator.ego, cameras)
    marks |= {
        label: _signal_marks(ahead, sample, simulator.ego, cameras)
        for label, ahead in simulator.signals.items()
    }
    agents = {agent.label: agent for agent in sample.agents}
    links = [link for link in graph.inter_node_edges if link.relation == AFFECTS]
    cues = [{link.source, link.target} for link in graph.inter_node_edges if link.relation == CONFOUNDED_BY]
    subjects = [
        Subject(
            label=label,
            agent=agents.get(label),
            marks=found,
            status=statuses[label],
            hidden_by=tuple(edges[label].redundant_with) if label in edges else (),
            affects=frozenset(link.target for link in links if link.source == label),
            shares_a_cue_with=frozenset(other for cue in cues if label in cue for other in cue - {label}),
            effects=frozenset(e.effect_type for e in graph.ego_edges if e.source == label and e.active),
        )
        for label, found in marks.items()
        if found and label in statuses and label not in graph.uncertain
        if not (label in agents and _is_past_the_known_route(simulator.bodies[label]))
    ]
    return sorted(subjects, key=lambda subject: subject.identity)


def _is_past_the_known_route(body: Body) -> bool:
    """Whether nobody can know at T=0 if it is in the way. It is beyond a turn that comes after the 4 s of the
    navigation command, or oncoming where the log has ended and the path is only guessed to run straight on.
    """
    path, end_m, at_m = body.ego.path, body.ego.along_m[-1], body.along_m[NOW]
    at_end, there = path.heading([end_m, max(end_m, at_m)])
    is_oncoming = body.is_vehicle and np.cos(body.turn_rad[NOW]) < _ONCOMING
    is_guessed = at_m > path.driven_m + _TRUSTED_GUESS_M
    return bool(abs(wrap_angle(there - at_end)) > _TURN_RAD or (is_oncoming and is_guessed))


def added_nodes(sample: Sample, graph: Graph) -> list[Node]:
    """The signals and obstacles that an author or reviewer added to a graph."""
    labels = {agent.label for agent in sample.agents} | {signal.label for signal in sample.record.signals}
    nodes = [node for node in graph.nodes if node.type in (CONTROL, OBSTACLE)]
    return [node for node in nodes if node.id not in labels and node.state != STATE_UNKNOWN]


def agent_marks(sample: Sample, camera_names: Collection[str]) -> dict[str, Marks]:
    """Each plainly visible agent's marks, by label. All lie within the view from above too."""
    agents = [
        agent
        for agent in sample.agents
        if agent.agent_class != "trailer" or size_m(agent)[0] >= SMALL_TRAILER_M
        if _is_inside(shares_from_above(_footprint(agent)))
    ]
    if not sample.record.images:
        return {
            agent.label: {FROM_ABOVE: _agent_mark(agent, FROM_ABOVE, _around(shares))}
            for agent in agents
            if not _is_crowded(agent, sample.agents)
            for shares in [shares_from_above(_footprint(agent))]
        }
    visible = [
        agent
        for agent in agents
        if agent.visibility is None or agent.visibility >= _LEAST_VISIBILITY
        if not _flickers(agent)
    ]
    solids = _solids(sample)
    marks = [
        _agent_mark(agent, camera.camera, boxes[agent.label])
        for camera in _cameras(sample, camera_names)
        for boxes in [_plain_boxes(solids, camera)]
        for agent in visible
        if agent.label in boxes
    ]
    found: dict[str, Marks] = {}
    for mark in sorted(marks, key=lambda mark: abs(mark.box[0] + mark.box[2] - 1)):
        found.setdefault(mark.element, {})[mark.camera] = mark
    return found


def _node_marks(
    node: Node, line_m: float | None, sample: Sample, ego: EgoLog, camera_names: Collection[str]
) -> Marks:
    """For a signal or obstacle: its box, else a line across the road where it holds the ego or stands."""
    if line_m is None and (stated := _STATED_DISTANCE.search(node.position_relative_to_ego)):
        line_m = float(stated[1])
    kind = "signal" if node.type == CONTROL else "obstacle"
    noun = "traffic light" if node.category.startswith("signal") else "sign" if kind == "signal" else kind
    mark = Mark(
        element=node.id,
        tag=RED,
        in_words=f"the {noun} {'that you can see' if line_m is None else place_in_words(line_m, 0)}",
        element_class=kind,
        is_agent=False,
        distance_m=line_m,
        camera=FROM_ABOVE,
        box=[0, 0, 1, 1],
        outline=[] if line_m is None else _points(_line(ego, line_m)),
    )
    cameras = _cameras(sample, camera_names)
    if (box := node.box) and any(camera.camera == box.camera for camera in cameras):
        shares = [box.left, box.top, box.right, box.bottom]
        return {box.camera: mark.model_copy(update={"camera": box.camera, "box": shares})}
    return {} if line_m is None else _line_marks(mark, line_m, 0.0, sample, ego, cameras)


def _signal_marks(ahead: SignalAhead, sample: Sample, ego: EgoLog, camera_names: Collection[str]) -> Marks:
    """A logged signal's stop line with its state, unless that is too far off or may be for either lane."""
    signal = ahead.signal
    mark = Mark(
        element=signal.label,
        tag=RED,
        in_words=f"the {signal.state} light {place_in_words(signal.x_m, signal.y_m)}",
        element_class="signal",
        is_agent=False,
        distance_m=round(ahead.at_m, 1),
        camera=FROM_ABOVE,
        box=[0, 0, 1, 1],
        outline=_points(_line(ego, ahead.at_m, ahead.left_m)),
        signal_state=signal.state,
    )
    if _OWN_LANE_M < abs(ahead.left_m) < _NEXT_LANE_M or not _is_inside(shares_from_above(mark.outline)):
        return {}
    return _line_marks(mark, ahead.at_m, ahead.left_m, sample, ego, _cameras(sample, camera_names))


def _line_marks(
    mark: Mark, line_m: float, left_m: float, sample: Sample, ego: EgoLog, cameras: list[Camera]
) -> Marks:
    if not sample.record.images:
        ends = shares_from_above(mark.outline)
        return {FROM_ABOVE: _as_line(mark, FROM_ABOVE, ends)} if _is_inside(ends) else {}
    for shift_m in _LINE_SHIFTS_M:
        line = steps_of(on_ground(_line(ego, line_m + shift_m, left_m), sample.record.ground_z_m))
        for camera in cameras:
            seen = in_view([line], camera).get(0)
            if seen is not None and _is_inside(ends := seen[0] / (camera.width_px, camera.height_px)):
                return {camera.camera: _as_line(mark, camera.camera, ends)}
    return {}


def _flickers(agent: Agent) -> bool:
    """Whether it has just passed out of sight and back, so that its annotated visibility is a guess."""
    return any(later.hidden and not earlier.hidden for earlier, later in pairwise(agent.boxes))


def _cameras(sample: Sample, names: Collection[str]) -> list[Camera]:
    filmed = {image.camera for image in sample.record.images if image.slot == NOW_SLOT}
    return [camera for camera in sample.record.calibration if camera.camera in filmed.intersection(names)]


def _solids(sample: Sample) -> dict[str, Box]:
    """Everything annotated at T=0, by label or else by number."""
    ground_z_m = sample.record.ground_z_m
    solids = {
        agent.label: next((b for b in agent.boxes if b.slot == NOW_SLOT), upright_box(agent, ground_z_m))
        for agent in sample.agents
    }
    for number, track in enumerate(sample.background):
        for state in (state for state in track.states if state.t_s == 0):
            length_m, width_m, height_m = size_m(track)
            half_turn_rad = (state.yaw_rad or 0) / 2
            solids[f"background {number}"] = Box(
                slot=NOW_SLOT,
                x_m=state.x_m,
                y_m=state.y_m,
                z_m=ground_z_m + height_m / 2,
                rotation_wxyz=[np.cos(half_turn_rad), 0, 0, np.sin(half_turn_rad)],
                length_m=length_m,
                width_m=width_m,
                height_m=height_m,
            )
    return solids


def _plain_boxes(solids: dict[str, Box], camera: Camera) -> dict[str, list[float]]:
    """The boxes that are large enough, mostly in the frame, and mostly clear of nearer ones."""
    names, edges = list(solids), box_edges(list(solids.values()))
    rects = {index: rect for index, seen in in_view(edges, camera).items() if (rect := rect_around(seen))}
    corners_m = {index: edges[index].reshape(-1, 3) for index in rects}
    depths_m = {i: at @ camera.rotation[2] + camera.translation_m[2] for i, at in corners_m.items()}
    size_px, side_px = (camera.width_px, camera.height_px), max(camera.width_px, camera.height_px)
    boxes = {}
    for index in rects:
        sides_px = np.subtract(rects[index][2:], rects[index][:2])
        if sides_px.min() < _SHORTEST_SIDE * side_px or sides_px.prod() < _SMALLEST_AREA * side_px**2:
            continue
        if depths_m[index].min() <= NEAREST_DEPTH_M:
            continue
        if sides_px.prod() < _LEAST_IN_FRAME * np.ptp(project(corners_m[index], camera), axis=0).prod():
            continue
        reach_m = depths_m[index].mean() + _SIDE_BY_SIDE_M
        nearer = [
            rect for other, rect in rects.items() if other != index and depths_m[other].mean() < reach_m
        ]
        if _covered(rects[index], nearer) <= _MOST_COVERED:
            boxes[names[index]] = _around(np.reshape(rects[index], (2, 2)) / size_px)
    return boxes


def _covered(rect: Rect, others: list[Rect]) -> float:
    left, top, right, bottom = np.reshape(others, (-1, 4)).T[..., None]
    x, y = rect[0] + _GRID * (rect[2] - rect[0]), rect[1] + _GRID * (rect[3] - rect[1])
    across, down = (left <= x) & (x <= right), (top <= y) & (y <= bottom)
    return float((across[:, :, None] & down[:, None, :]).any(axis=0).mean())


def _is_crowded(agent: Agent, agents: list[Agent]) -> bool:
    """Whether, from above, its mark would take in someone else."""
    outline = _corners(agent, margin_m=_CROWDED_M)
    return any(boxes_overlap(outline, _corners(other)) for other in _near(agent, agents))


def _near(agent: Agent, agents: list[Agent]) -> Iterator[Agent]:
    for other in agents:
        reach_m = size_m(agent)[0] + size_m(other)[0]
        if other is not agent and abs(other.x_m - agent.x_m) + abs(other.y_m - agent.y_m) < reach_m + 1:
            yield other


def _agent_mark(agent: Agent, camera: str, box: list[float]) -> Mark:
    return Mark(
        element=agent.label,
        tag=RED,
        in_words=f"the {noun_of(agent)} {place_in_words(agent.x_m, agent.y_m)}",
        element_class=agent.agent_class,
        distance_m=round(float(np.hypot(agent.x_m, agent.y_m)), 1),
        camera=camera,
        box=box,
        outline=_footprint(agent),
    )


def _as_line(mark: Mark, camera: str, ends: Floats) -> Mark:
    line = np.round(ends, 4).ravel().tolist()
    return mark.model_copy(update={"camera": camera, "box": _around(ends), "line": line})


def _line(ego: EgoLog, at_m: float, left_m: float = 0.0) -> Floats:
    return ego.path.point([ego.along_m[NOW] + at_m] * 2, [left_m + _HALF_LINE_M, left_m - _HALF_LINE_M])


def _corners(agent: Agent, margin_m: float = 0) -> Floats:
    length_m, width_m, _ = size_m(agent)
    return box_corners(agent.x_m, agent.y_m, agent.yaw_rad, length_m + 2 * margin_m, width_m + 2 * margin_m)


def _footprint(agent: Agent) -> list[Point]:
    return _points(_corners(agent))


def _points(points_m: Floats) -> list[Point]:
    return [Point(x_m=x_m, y_m=y_m) for x_m, y_m in (np.round(points_m, 2) + 0.0).tolist()]


def _around(shares: Floats) -> list[float]:
    return list((np.round([*shares.min(axis=0), *shares.max(axis=0)], 4) + 0.0).tolist())


def _is_inside(shares: Floats) -> bool:
    return bool(((shares > _EDGE) & (shares < 1 - _EDGE)).all())
