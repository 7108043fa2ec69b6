"""Trajectories for a model's questions: simulated where they can be, and else written by the model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from drivebench_pipeline.construction.interventions import (
    ANCHORS,
    PATH_HORIZON_S,
    START_S,
    has_trajectory,
    simulated_path,
    sound_paths,
    why_left_out,
)
from drivebench_pipeline.construction.model_author.context import CONTEXT_PROMPTS, SampleContext, graph_text
from drivebench_pipeline.construction.model_author.experiments import trials_for
from drivebench_pipeline.construction.model_author.stage import ModelAuthor, UnitRequests, author_name
from drivebench_pipeline.construction.model_author.structured import (
    CheckedReply,
    Shape,
    StructuredRequest,
    parse,
    result_of,
    schema_of,
    signed,
)
from drivebench_pipeline.construction.records import SAMPLE_TABLES, read_samples
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.geometry import into_frame, wrap_angle
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import (
    CF_TRAJECTORIES,
    QA,
    CfTrajectory,
    CheckResult,
    Frame,
    Question,
    Waypoint,
)
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, STEP_S, Sample, State, Track
from drivebench_pipeline.domain.tables import Json, Problem, by_sample
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Unit
from drivebench_pipeline.models.prompting import render
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.project import ProjectReader
from drivebench_pipeline.simulation import driver
from drivebench_pipeline.simulation.actions import Remove
from drivebench_pipeline.simulation.checks import check_waypoints
from drivebench_pipeline.simulation.runs import EFFECT_M
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION, Simulator

_STILL_M = 0.7
_NEAR_THE_PATH_M = 12.0
_ROAD_STEP_M, _ROAD_POINTS = 5.0, 12
_Timed = tuple[float, float, float]
"""Seconds, then metres forward and to the left."""
_FURTHEST_M = 1000.0
_LEAST_STRIDE_M = 0.25
"""A shorter one says nothing about the heading."""
_MOST_WRITTEN = 4
"""How many of a sample's paths a model is paid to write."""
_PATH_TOKENS = 500
_FRAMES = {anchor: frame for frame, anchor in ANCHORS.items()}
_LIMITS = {
    "most_accel_mps2": driver.MAX_ACCEL_MPS2,
    "most_braking_mps2": driver.MAX_BRAKING_MPS2,
    "most_lateral_mps2": driver.MAX_LATERAL_MPS2,
    "least_change_m": EFFECT_M,
}


@dataclass(frozen=True)
class _PathInputs:
    sample: Sample
    graph: Graph
    questions: list[Question]
    context: SampleContext


class ModelTrajectories(ModelAuthor[_PathInputs]):
    """Gives each of a model's questions with an intervention its trajectory."""

    name = "ModelTrajectories"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to this stage."""
    table = CF_TRAJECTORIES
    reads = (*SAMPLE_TABLES, VERIFIED_GRAPHS, QA)
    own_prompts = ("author_path", "author_change")
    prompts = (*own_prompts, *CONTEXT_PROMPTS)

    def units(self, inputs: Inputs) -> Iterator[Unit[_PathInputs]]:
        graphs = {graph.sample_key: graph for graph in inputs.rows(VERIFIED_GRAPHS)}
        questions = by_sample(filter(has_trajectory, inputs.rows(QA)))
        wanted = questions.keys() & graphs.keys()
        samples = [s for s in read_samples(inputs, inputs.partition) if s.record.sample_key in wanted]
        contexts = self.contexts(inputs, samples)
        for sample in samples:
            key = sample.record.sample_key
            graph, asked, context = graphs[key], questions[key], contexts[key]
            stop_lines = {node.id: node.stop_line_m for node in graph.nodes if node.stop_line_m is not None}
            own = {"sample": sample, "graph": [graph_text(graph), stop_lines], "questions": asked}
            yield Unit(key, {**context.made_from, **own}, _PathInputs(sample, graph, asked, context))

    def requests_for(self, inputs: Inputs, unit: Unit[_PathInputs]) -> UnitRequests[CfTrajectory]:
        job, author = unit.payload, author_name(inputs)
        trials = trials_for(job.sample, job.graph)
        paths, problems, asks = [], list[Problem](), dict[str, StructuredRequest[CfTrajectory]]()

        def leave_out(question: Question, why: str) -> None:
            message = f"Question {question.question_id} is kept, but has no trajectory: {why}."
            problems.append(unit.problem("warning", message))

        for question in sorted(job.questions, key=lambda question: stable_int(question.question_key)):
            change = question.intervention
            assert change
            frame = _FRAMES[change.temporal_anchor or ""]
            if trials is None or (scene := measurements(job.sample, frame)) is None:
                leave_out(question, "the log is too short to check one against")
            elif change.simulated:
                paths.append(simulated_path(trials, question))
            elif job.context.fault:
                problems.append(unit.problem("error", job.context.fault))
            elif len(asks) >= _MOST_WRITTEN:
                leave_out(question, f"the model writes at most {_MOST_WRITTEN} for a sample")
            else:
                reader = PathReader(trials.simulator, question, frame, scene.ego, author)
                request = _request(inputs, job, question, frame, scene)
                asks[f"the path of {question.question_id}"] = StructuredRequest(request, reader)
        problems += [unit.problem("warning", why_left_out(path)) for path in paths if not path.checks_passed]
        sound = sound_paths(paths, job.questions)
        return UnitRequests(
            asks, lambda found: result_of(unit, found, {CF_TRAJECTORIES: sound + signed(found)}, problems)
        )


@dataclass(frozen=True)
class Measurements:
    """The logged scene in numbers, for a model that writes a path. It has one origin and one clock."""

    start_speed_mps: float | None
    ego: list[_Timed]
    road: list[tuple[float, float]]
    """Where the ego drove afterwards."""
    others: list[str]


def measurements(sample: Sample, frame: Frame) -> Measurements | None:
    """Measure a sample from a frame's origin; None if the log lacks the ego's pose there."""
    record = sample.record
    now = State(t_s=0, x_m=0, y_m=0, yaw_rad=0, speed_mps=record.ego_speed_mps)
    logged = [*record.history, now, *record.future]
    origin = next((state for state in logged if state.t_s == START_S[frame]), None)
    if origin is None or origin.yaw_rad is None:
        return None
    ego = _timed(logged, origin)
    later = [(s.x_m, s.y_m) for s in logged if s.t_s > origin.t_s + PATH_HORIZON_S]
    road = [ego[-1][1:]]
    for point in (_placed(xy, origin) for xy in [*later, *((p.x_m, p.y_m) for p in record.route)]):
        if math.dist(point, road[-1]) >= _ROAD_STEP_M:
            road.append(point)
    road = road[1 : _ROAD_POINTS + 1]

    others = []
    for agent in sorted(sample.agents, key=lambda agent: agent.label):
        present = State(t_s=0, x_m=agent.x_m, y_m=agent.y_m, yaw_rad=agent.yaw_rad)
        others.append(_line(agent.label, agent, [*agent.history, present, *agent.future], origin))
    way = [point[1:] for point in ego] + road
    for track in sorted(sample.background, key=lambda track: track.track_id or ""):
        if any(math.dist(p[1:], q) < _NEAR_THE_PATH_M for p in _timed(track.states, origin) for q in way):
            others.append(_line(f"unlabelled {track.agent_class}", track, track.states, origin))
    return Measurements(origin.speed_mps, ego, road, others)


class _Point(Shape):
    t_s: float
    x_m: float
    y_m: float


class PathReply(Shape):
    """A path as a model writes it."""

    reasoning: str = ""
    waypoints: list[_Point]


@dataclass(frozen=True)
class PathReader:
    """Turns a model's reply into a trajectory, held to the same checks as a simulated one."""

    simulator: Simulator
    question: Question
    frame: Frame
    logged: list[_Timed]
    author: str

    def __call__(self, data: Json) -> CheckedReply[CfTrajectory]:
        reply, faults = parse(PathReply, data)
        if reply is None:
            return CheckedReply(None, faults)
        if tuple(point.t_s for point in reply.waypoints) != FUTURE_TIMES_S:
            return CheckedReply(None, ["there must be eight waypoints, at 0.5, 1, … 4 s"])
        if any(max(abs(point.x_m), abs(point.y_m)) > _FURTHEST_M for point in reply.waypoints):
            return CheckedReply(None, ["a waypoint is out of reach"])
        waypoints = _with_motion(reply.waypoints)
        checks = self._checks(waypoints)
        if faults := [f"{check.name}: {check.detail}" for check in checks if check.passed is False]:
            return CheckedReply(None, faults)
        path = CfTrajectory(
            **self.question.model_dump(include={"scene_id", "sample_id", "question_id"}),
            author=self.author,
            rung=2 if self.frame == "T=0" else 3,
            intervention=self.question.intervention,
            frame=self.frame,
            waypoints=waypoints,
            checks=checks,
            checks_passed=True,
        )
        return CheckedReply(path)

    def _checks(self, waypoints: list[Waypoint]) -> list[CheckResult]:
        """Check a path, but not against those whom the change moves from where the log has them."""
        change = self.question.intervention
        assert change
        changed = {change.target_entity_id or "", *change.propagated_descendants}
        reached = changed & self.simulator.bodies.keys()
        checks = check_waypoints(self.simulator, waypoints, self.frame, Remove(*sorted(reached)))
        if moved := sorted(reached - {change.target_entity_id} if change.operation == "remove" else reached):
            detail = f"what {', '.join(moved)} would do is known only in words"
            checks.append(CheckResult(name="no_collision_with_changed", passed=None, detail=detail))
        logged = {t_s: (x_m, y_m) for t_s, x_m, y_m in self.logged}
        gaps_m = [math.dist((p.x_m, p.y_m), logged[p.t_s]) for p in waypoints if p.t_s in logged]
        gap_m = max(gaps_m, default=0)
        detail = f"it gets {gap_m:.1f} m from the logged path"
        return [*checks, CheckResult(name="differs_from_log", passed=gap_m >= EFFECT_M, detail=detail)]


def _line(name: str, track: Track, states: Sequence[State], origin: State) -> str:
    points = _timed(states, origin)
    first = next(state for state in states if state.t_s >= origin.t_s)
    facts = [f"{track.length_m:.1f} by {track.width_m:.1f} m"] if track.length_m and track.width_m else []
    if first.yaw_rad is not None:
        facts.append(f"heading {round(math.degrees(wrap_angle(first.yaw_rad - (origin.yaw_rad or 0))))}°")
    if len(points) > 2 and all(math.dist(point[1:], points[0][1:]) < _STILL_M for point in points):
        return f"{name} ({', '.join(facts)}): stays at {points[0][1:]}"
    return f"{name} ({', '.join(facts)}): {' '.join(map(str, points))}"


def _timed(states: Sequence[State], origin: State) -> list[_Timed]:
    return [
        (state.t_s - origin.t_s, *_placed((state.x_m, state.y_m), origin))
        for state in states
        if 0 <= state.t_s - origin.t_s <= PATH_HORIZON_S
    ]


def _placed(point: tuple[float, float], origin: State) -> tuple[float, float]:
    x_m, y_m = into_frame(point, (origin.x_m, origin.y_m), origin.yaw_rad or 0)
    return round(float(x_m), 1) + 0.0, round(float(y_m), 1) + 0.0


def _with_motion(points: list[_Point]) -> list[Waypoint]:
    """Work out headings and speeds from the positions, so that they cannot contradict them."""
    waypoints, x_m, y_m, heading_rad = [], 0.0, 0.0, 0.0
    for point in points:
        stride_m = math.hypot(point.x_m - x_m, point.y_m - y_m)
        if stride_m > _LEAST_STRIDE_M:
            heading_rad = math.atan2(point.y_m - y_m, point.x_m - x_m)
        speed_mps = round(stride_m / STEP_S, 3)
        waypoints.append(Waypoint(**dict(point), heading_rad=round(heading_rad, 3), speed_mps=speed_mps))
        x_m, y_m = point.x_m, point.y_m
    return waypoints


def _request(
    project: ProjectReader, job: _PathInputs, question: Question, frame: Frame, scene: Measurements
) -> Request:
    return Request(
        system=render(project, "author_path", **_LIMITS),
        shared=(*job.context.parts, f"The causal graph of this moment:\n{graph_text(job.graph)}"),
        prompt=render(
            project,
            "author_change",
            is_past=frame != "T=0",
            **vars(scene),
            change=question.intervention,
            question=" ".join(filter(None, [question.spatial_context, question.question])),
            answer=question.answer_text,
            reasoning=question.reasoning,
        ),
        group="/".join(question.sample_key),
        schema=schema_of(PathReply),
        expected_output_tokens=_PATH_TOKENS,
    )
