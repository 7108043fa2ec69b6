import math
from collections import Counter

import pytest

from drivebench_pipeline.construction.interventions import Trials, has_trajectory
from drivebench_pipeline.construction.questions.stages import SimulatedTrajectories
from drivebench_pipeline.construction.records import UnreadSample
from drivebench_pipeline.domain.geometry import into_frame
from drivebench_pipeline.domain.graphs import EgoEdge, Node
from drivebench_pipeline.domain.questions import (
    CF_TRAJECTORIES,
    QA,
    QA_CANDIDATES,
    Intervention,
    SimulatedAction,
)
from drivebench_pipeline.domain.records import FUTURE_TIMES_S
from drivebench_pipeline.engine.stage import Unit
from drivebench_pipeline.simulation.synthetic.drives import generate
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline_tests.support.built import STAGES, built
from drivebench_pipeline_tests.support.projects import run_stages, stored, write_project


def simulate(sample, graph, changes):
    result = SimulatedTrajectories().compute_one(
        None, Unit(sample.record.sample_key, {}, (UnreadSample("", lambda: sample), graph, changes))
    )
    return result.rows[CF_TRAJECTORIES], result.problems


def supposing(question_id, action):
    [question, *_] = (q for item in built() for q in item.questions)
    return question.model_copy(
        update={"question_id": question_id, "intervention": Intervention(simulated=action)}
    )


@pytest.fixture(scope="module")
def paths():
    found = []
    for item in built():
        asked = list(filter(has_trajectory, item.questions))
        if asked:
            rows, problems = simulate(item.sample, item.graph, asked)
            questions = {q.question_id: q for q in asked}
            assert all(row.rung == questions[row.question_id].rung for row in rows)
            assert set(Counter(questions[row.question_id].pair_id for row in rows).values()) <= {2}
            assert problems or len(rows) == len(asked)
            found += [(item.sample.record, row) for row in rows]
    return found


def test_a_path_has_eight_points_in_the_frame_of_its_intervention(paths):
    assert {path.frame for _, path in paths} == {"T=0", "T=-1.5"}
    for record, path in paths:
        now = path.intervention.temporal_anchor == "t0"
        assert path.frame == ("T=0" if now else "T=-1.5")
        assert (" now" if now else "1.5 seconds ago") in path.intervention.operation_detail
        assert tuple(point.t_s for point in path.waypoints) == FUTURE_TIMES_S
        start_mps = record.ego_speed_mps if now else record.history[1].speed_mps
        assert path.waypoints[0].x_m == pytest.approx(start_mps / 2, abs=2.0)
        assert abs(path.waypoints[0].y_m) < 0.2


def test_removal_puts_the_ego_ahead_of_the_log_and_an_intrusion_behind(paths):
    for record, path in paths:
        origin = record.history[0]
        logged_xy = (record.future[-1].x_m, record.future[-1].y_m)
        if path.frame == "T=-1.5":
            logged = next(state for state in record.future if state.t_s == 2.5)
            logged_xy = into_frame((logged.x_m, logged.y_m), (origin.x_m, origin.y_m), origin.yaw_rad)
        lead_m = math.hypot(path.waypoints[-1].x_m, path.waypoints[-1].y_m) - math.hypot(*logged_xy)
        if not path.intervention.trajectory_changes:
            assert abs(lead_m) < 1
        elif (name := path.intervention.simulated.name) != "brake":
            assert lead_m > 0 if name == "remove" else lead_m < 0


def test_every_check_is_recorded(paths):
    names = ["limits", "no_collision", "on_road", "identical_before_divergence", "drivers_agree"]
    assert all([check.name for check in path.checks] == names and path.checks_passed for _, path in paths)


def test_a_path_that_hits_someone_is_left_out_with_a_warning():
    sample, graph = next((i.sample, i.graph) for i in built() if "kerb-pedestrian" in i.graph.scene_id)
    walker = next(agent for agent in sample.agents if agent.agent_class == "pedestrian")
    place = {"x_m": 2.0 + 0.6 * sample.record.ego_speed_mps, "y_m": 1.6}
    states = {
        name: [s.model_copy(update=place) for s in getattr(walker, name)] for name in ("history", "future")
    }
    sample = sample.model_copy(update={"agents": [walker.model_copy(update=place | states)]})
    action = SimulatedAction(name="enter_path", labels=[walker.label], frame="T=0")
    rows, [problem] = simulate(sample, graph, [supposing("AB1", action)])
    assert (rows, problem.severity) == ([], "warning")
    assert "AB1" in problem.message and f"hits {walker.label}" in problem.message


def test_the_graph_in_use_supplies_the_light_that_an_intervention_turns_green():
    stopping = (item for item in built() if item.graph.explanation == "unexplained")
    item, line_m = next((i, at) for i in stopping if (at := Trials(i.sample).simulator.logged_stop_line_m))
    light = Node(id="n1", type="TRAFFIC_CONTROL", category="signal.red", label="Light", stop_line_m=line_m)
    edge = EgoEdge(
        source="n1", effect_type="INHIBITS_PROCEED", active=True, causal_status="active_sustaining"
    )
    graph = item.graph.model_copy(update={"nodes": [light], "ego_edges": [edge]})
    green = SimulatedAction(name="remove", labels=["n1"], frame="T=0")
    assert Trials(item.sample, graph).change(green) == "faster"
    rows, problems = simulate(item.sample, graph, [supposing("CR1", green)])
    assert rows or "drivers_agree" in problems[0].message


def test_the_stages_store_what_is_authored_and_do_nothing_twice(tmp_path):
    drive = generate(4)
    write_nuscenes([drive], tmp_path / "logs", images=False)
    write_project(tmp_path, sources={"it": {"kind": "nuscenes", "path": "logs"}})
    run_stages(tmp_path, STAGES)
    authored = [q for item in built() if item.graph.scene_id == drive.scene_id for q in item.questions]
    assert stored(tmp_path, QA_CANDIDATES) == authored
    changes = {q.question_key: q.intervention for q in authored}
    trajectories = stored(tmp_path, CF_TRAJECTORIES)
    assert {path.question_key for path in trajectories} <= {q.question_key for q in stored(tmp_path, QA)}
    assert trajectories and all(path.intervention == changes[path.question_key] for path in trajectories)
    assert not any(outcome.computed for outcome in run_stages(tmp_path, STAGES).values())


def test_the_real_scenes_yield_questions_and_a_trajectory(tmp_path, shared_data):
    write_project(tmp_path, sources={"it": {"kind": "nuscenes", "path": str(shared_data / "raw/nuscenes")}})
    run_stages(tmp_path, STAGES)
    questions = stored(tmp_path, QA)
    assert {q.qa_type for q in questions} >= {"ladder", "distractor"}
    assert any(q.qa_type == "ladder" and q.marks[0].element_class == "car" for q in questions)
    assert {q.rung for q in questions} == {0, 1, 2, 3}
    assert {path.checks_passed for path in stored(tmp_path, CF_TRAJECTORIES)} == {True}


def test_a_log_without_cameras_yields_questions(tmp_path, shared_data):
    write_project(
        tmp_path, sources={"it": {"kind": "argoverse2", "path": str(shared_data / "raw/argoverse2")}}
    )
    run_stages(tmp_path, STAGES)
    assert len({question.scene_id for question in stored(tmp_path, QA)}) == 2
