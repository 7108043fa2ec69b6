import numpy as np
import pytest

from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.graphs.validity import violations
from drivebench_pipeline.construction.interventions import Trials, has_trajectory, simulated_path
from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.domain.records import MapArea, MapLine, Point
from drivebench_pipeline.domain.tasks import Query, observe
from drivebench_pipeline.evaluation.judging.claims import asked_mood, read_claims
from drivebench_pipeline.models.baselines import rule_based
from drivebench_pipeline.simulation.actions import EdgeIn, Remove
from drivebench_pipeline.simulation.checks import can_pass, check
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline.simulation.synthetic.drives import mapped_drives
from drivebench_pipeline.simulation.synthetic.tracks import write_tracks
from drivebench_pipeline_tests.support.scripted import KEY, Drive, car, walker
from drivebench_pipeline_tests.support.sources import open_sources, read_all

MAPS = ("centres", "edges")


def mapped(sample, kind, lanes=2, bay_m=0.0):
    """The ego's lane and any to its left. From 10 m on, a bay may widen the road to the right."""
    if kind == "centres":
        ends = [[Point(x_m=x, y_m=3.5 * lane) for x in (-50, 150)] for lane in range(lanes)]
        lines = [MapLine(**KEY, line_id=str(n), layer="centreline", points=e) for n, e in enumerate(ends)]
        return sample.model_copy(update={"lines": lines})
    left_m, bay = 3.5 * lanes - 2.4, -4 - bay_m
    corners = [(-50, -4), (10, -4), (20, bay), (150, bay), (150, left_m), (-50, left_m)]
    outline = [Point(x_m=x, y_m=y) for x, y in corners]
    return sample.model_copy(
        update={"areas": [MapArea(**KEY, area_id="a", layer="drivable", outline=outline)]}
    )


def swerving(*actors):
    """At 8 m/s, the ego moves 1.6 m left around 26 m ahead, which is 42 m from where actors are placed."""
    sample = Drive().sample().model_copy(update={"agents": Drive(actors).sample().agents})
    for agent in sample.agents:
        assert agent.x_m == pytest.approx(26, abs=0.5)

    def moved(points):
        return [p.model_copy(update={"y_m": 1.6 * np.exp(-(((p.x_m - 26) / 12) ** 2))}) for p in points]

    paths = {name: moved(getattr(sample.record, name)) for name in ("history", "future", "route")}
    return sample.model_copy(update={"record": sample.record.model_copy(update=paths)})


def lateral(sample):
    graph = author_graph(sample)
    assert violations(graph) == []
    return {e.source: e.causal_status for e in graph.ego_edges if e.effect_type == "CONSTRAINS_LATERAL"}


@pytest.mark.parametrize("kind", MAPS)
def test_without_what_it_swerved_for_the_ego_keeps_its_lane(kind):
    sample = mapped(swerving(car("car_1", 42, -2.0), car("car_2", 42, -7)), kind)
    assert lateral(sample) == {"car_1": "active_sustaining"}
    simulator = Simulator(sample)
    run = simulator.run(Remove("car_1"))
    assert max(abs(point.y_m) for point in run.waypoints()) < 0.15
    assert all(result.passed is not False for result in check(simulator, run))
    assert simulator.run(Remove("car_2")).steers() is False


@pytest.mark.parametrize("kind", MAPS)
def test_a_swerve_is_not_put_down_to_what_was_clear_of_the_lane(kind):
    assert lateral(mapped(swerving(car("car_1", 42, -3.2)), kind)) == {}


def test_neither_a_bay_nor_a_swerve_without_a_map_is_a_finding():
    assert (
        "active_sustaining"
        not in lateral(mapped(Drive((car("car_1", 42, -3),)).sample(), "edges", bay_m=2.5)).values()
    )
    assert lateral(swerving(car("car_1", 42, -2.0))) == {}


@pytest.mark.parametrize("kind", MAPS)
@pytest.mark.parametrize(
    ("lanes", "beside", "is_possible"),
    [(2, (), True), (1, (), False), (2, (car("car_1", 0, 2.9, speed=8),), False)],
)
def test_whoever_edges_in_is_passed_only_where_there_is_room(kind, lanes, beside, is_possible):
    sample = mapped(Drive((walker("pedestrian_1", 40, -2.05), *beside)).sample(), kind, lanes)
    simulator = Simulator(sample)
    run = simulator.run(EdgeIn("pedestrian_1"))
    assert run.aside_m() == pytest.approx(1.9, abs=0.05)
    assert can_pass(simulator, run) is is_possible
    assert ("pedestrian_1" in lateral(sample)) is is_possible


def test_synthetic_signals_and_swerves_give_sound_questions(tmp_path):
    write_tracks(mapped_drives(range(20_000, 20_010)), tmp_path / "logs", images=False)
    [source] = open_sources(tmp_path, "tracks", "logs").values()
    effects, wordings, by_rules = set(), set(), []
    for sample in (sample for scene in read_all(source).values() for sample in scene.samples):
        graph = author_graph(sample)
        assert sample.record.synthetic and violations(graph) == []
        effects |= {edge.effect_type for edge in graph.ego_edges if edge.active}
        trials = Trials(sample, graph)
        for q in author_questions(sample, graph).questions:
            if not (words := [word for word in ("signal", "steer", "move off") if word in q.question]):
                continue
            wordings.update(words)
            assert not has_trajectory(q) or simulated_path(trials, q).checks_passed
            query = Query(task="qa", question=q.question_in_words, answer_format="binary")
            reply = rule_based.answer(observe(sample.record, sample.agents), query)
            assert "best guess" not in reply
            by_rules.append(reply.endswith(q.correct_answer))
            if words != ["move off"]:  # The judge reads the reference explanation as the key has it.
                assert asked_mood(q.question, q.marks), q.question
                claims = [c for c in read_claims(q.reasoning, q.marks).claims["red"] if c.is_outright]
                assert not claims or claims[-1].matters == (q.correct_answer == "Yes"), q.reasoning
    assert effects == {"INHIBITS_PROCEED", "GRANTS_PROCEED", "CONSTRAINS_LATERAL", "CONSTRAINS_LONGITUDINAL"}
    assert wordings == {"signal", "steer", "move off"}
    assert np.mean(by_rules) > 0.75
