from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.graphs.stages import prune
from drivebench_pipeline.construction.graphs.validity import violations
from drivebench_pipeline.domain.graphs import AFFECTS, CONFOUNDED_BY, EGO_ID, SIMULATOR_BASIS
from drivebench_pipeline_tests.support.recovery import cases
from drivebench_pipeline_tests.support.sources import open_sources, read_all


def active(graph):
    return {edge.source for edge in graph.ego_edges if edge.active}


def test_true_causes_are_recovered_on_held_out_seeds():
    """Too few to measure the target, which benchmarks/simulator.py does; enough to catch a fall."""
    true = {(n, track) for n, case in enumerate(cases()) for track in case.true_causes}
    claimed = {(n, case.track(label)) for n, case in enumerate(cases()) for label in active(case.graph)}
    assert len(true) >= 40
    assert len(claimed & true) >= 0.85 * len(true)
    assert len(claimed - true) <= 0.05 * len(claimed)


def test_every_graph_is_valid_needs_no_pruning_and_accounts_for_each_agent_once():
    for case in cases():
        graph = case.graph
        assert violations(graph) == []
        assert prune(graph) == graph
        assert graph.basis == SIMULATOR_BASIS
        listed = [thing.id for thing in (*graph.nodes, *graph.distractors)] + graph.uncertain
        assert sorted(listed) == sorted([EGO_ID, *(agent.label for agent in case.sample.agents)])


def test_nobody_is_blamed_where_nobody_is_a_cause():
    assert not any(active(case.graph) for case in cases("kerb_pedestrian", "parked_car", "unexplained_stop"))
    assert "unexplained" in {case.graph.explanation for case in cases("unexplained_stop")}
    dormant = {case.role(edge.source) for case in cases("kerb_pedestrian") for edge in case.graph.ego_edges}
    assert "on_kerb" in dormant


def test_links_join_the_road_users_that_were_scripted_to_interact():
    found = {
        (
            case.drive.scenario,
            case.role(e.source),
            e.relation,
            case.role(e.target),
            e.source in active(case.graph),
        )
        for case in cases()
        for e in case.graph.inter_node_edges
    }
    assert found == {
        ("yielding_lead", "crossing", AFFECTS, "lead", False),
        ("blocked_lane", "blocking", AFFECTS, "lead", True),
        ("walk_signal", "crossing", CONFOUNDED_BY, "crossing", True),
    }


def test_a_shielded_agent_is_dormant_and_names_its_shield():
    shielded = {
        (case.role(edge.source), *map(case.role, edge.redundant_with))
        for case in cases("shielded_car")
        for edge in case.graph.ego_edges
        if not edge.active and edge.redundant_with
    }
    assert shielded == {("standing", "crossing")}


def test_the_real_scenes_blame_the_lead_and_no_bystander(tmp_path, shared_data):
    [source] = open_sources(tmp_path, "nuscenes", shared_data / "raw/nuscenes").values()
    graphs = [author_graph(sample) for scene in read_all(source).values() for sample in scene.samples]
    assert not any(map(violations, graphs))
    blamed = {(g.scene_id, node.label) for g in graphs for node in g.nodes if node.id in active(g)}
    assert blamed == {("nuscenes-scene-0523", "The car directly ahead")}


def test_the_argoverse_logs_blame_what_is_ahead_and_put_a_late_wait_down_to_the_place(tmp_path, shared_data):
    [source] = open_sources(tmp_path, "argoverse2", shared_data / "raw/argoverse2", step=3).values()
    scenes = {scene_id[11:19]: scene.samples for scene_id, scene in read_all(source).items()}
    in_queue, beside_bus = (author_graph(scenes["adcf7d18"][n]) for n in (0, 4))
    assert [n.label for n in in_queue.nodes if n.id in active(in_queue)] == ["The car directly ahead"]
    assert (active(beside_bus), beside_bus.inter_node_edges) == ({"bus_1"}, [])
    # The ego waits to turn left, and goes on waiting after the last oncoming car has passed it.
    drawn_level, passed = (author_graph(scenes["7fab2350"][n]) for n in (5, 6))
    assert active(passed) == {"junction_ahead"}
    assert {e.source for e in drawn_level.ego_edges if e.causal_status == "active_sustaining"} <= active(
        passed
    )
    assert not any(map(violations, (in_queue, beside_bus, drawn_level, passed)))
