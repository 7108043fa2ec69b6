import json

from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.domain.graphs import EgoEdge, EgoState, Graph, NodeEdge, SceneContext, subgraphs_of
from drivebench_pipeline_tests.support.sources import open_sources, read_all


def graph(active="", dormant="", affects=(), confounded=()):
    edges = [
        EgoEdge(source=name, effect_type="INHIBITS_PROCEED", active=status != "dormant", causal_status=status)
        for names, status in ((active, "active_sustaining"), (dormant, "dormant"))
        for name in names
    ]
    links = [NodeEdge(source=a, target=b, relation="AFFECTS") for a, b in affects]
    links += [
        NodeEdge(source=a, target=b, relation="CONFOUNDED_BY", inferred_cause="cue") for a, b in confounded
    ]
    return Graph(
        **dict.fromkeys(["scene_id", "sample_id", "author", "basis"], "it"),
        scene_context=SceneContext(),
        ego_state=EgoState(),
        nodes=[],
        ego_edges=edges,
        inter_node_edges=links,
        distractors=[],
    )


def shapes(*arguments, **options):
    return {s.subgraph_id: ("".join(s.members), s.role) for s in subgraphs_of(*arguments, **options)}


def test_every_kind_is_found_with_its_roles():
    found = shapes(graph("abcdef", "g", affects=["ba", "xc", "yx"], confounded=["fe"]))
    assert found == {
        "CO0": ("ba", None),
        "CU0": ("ef", None),
        "CH0": ("xc", None),
        "CL0": ("cd", None),
        "D0": ("a", "mediator"),
        "D1": ("b", "confounder"),
        **{f"D{n}": (name, "independent") for n, name in enumerate("cdef", start=2)},
    }


def test_dormant_edges_count_only_when_asked_for():
    both = graph("a", "b", affects=["ab"])
    assert shapes(both) == {"D0": ("a", "independent")}
    assert shapes(both, with_dormant=True)["CO0"] == ("ab", None)


NAMES = st.sampled_from(["a", "b", "c", "d", "ego"])
LINKS = st.lists(st.tuples(NAMES, NAMES), max_size=5)


@given(st.lists(NAMES, max_size=5), LINKS, LINKS)
def test_order_repeats_and_invalid_edges_change_nothing(active, affects, confounded):
    found = subgraphs_of(graph(active, "", affects, confounded))
    assert found == subgraphs_of(
        graph(active[::-1] * 2, "", affects[::-1], [pair[::-1] for pair in confounded])
    )
    assert all(len(set(s.members) - {"ego"}) == (1 if s.kind == "direct" else 2) for s in found)


def test_the_counts_are_those_of_the_published_sample(tmp_path, shared_data):
    release = shared_data / "causaldrivebench/sample_data/causal_nuscenes"
    [source] = open_sources(tmp_path, "causaldrivebench", release).values()
    [released] = (graph for scene in read_all(source).values() for graph in scene.graphs)
    published = json.loads(next(release.rglob("graph_structure.json")).read_text())
    counts, kinds = published["subgraphs_active"]["counts"], [s.kind for s in subgraphs_of(released)]
    assert counts == {kind: kinds.count(kind) for kind in counts}
