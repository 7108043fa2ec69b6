import json
import shutil

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from drivebench_pipeline.benchmarks.causal.layout import SAMPLE_FILES, ImageFolders
from drivebench_pipeline.benchmarks.causal.source import ReleaseSource
from drivebench_pipeline.construction.graphs.tables import GRAPHS
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA
from drivebench_pipeline.domain.records import AGENTS, RECORDS
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.storage.parquet import encode
from drivebench_pipeline_tests.support.releases import (
    SCENE,
    choice,
    open_release,
    question,
    read_sample,
    write_sample,
)
from drivebench_pipeline_tests.support.sources import messages, open_sources, read_all

POINT = {"t": 0.5, "x": 1, "y": 0, "speed": 2}
IDENTITY = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
WHOLE = {
    "meta": {"dataset": "nuscenes", "timestamp": 5, "t0_frame_idx": 3},
    "state": {
        "ego": {"speed": 2, "history": [POINT | {"t": -0.5}], "future": [POINT, POINT | {"t": 1}]},
        "agents": {"van_1": {"category": "BOX_TRUCK", "position": {"x": 9, "y": 0, "yaw": 0}, "speed": 0}},
    },
    "calib": {
        "cam_front": {
            "intrinsic": IDENTITY,
            "R_ego2cam": IDENTITY,
            "t_ego2cam": [0, 0, 1],
            "image_size": [16, 9],
        }
    },
    "frames": {"Tp0p0": {"cam_back": "raw_data\\nuscenes\\b.jpg", "cam_front": "raw_data/nuscenes/f.jpg"}},
    "graph": {
        "ego_state": {"speed": 2.5},
        "nodes": [
            {
                "id": "van_1",
                "type": "OTHER_AGENT",
                "visible_in": ["CAM_FRONT", "BEV"],
                "motion": {"is_static": "True"},
            }
        ],
        "ego_edges": [{"source": "van_1", "causal_status": "dormant", "affected_state": "speed, heading"}],
        "inter_node_edges": [{"source": "ego", "target": "ego", "relation": "CONFOUNDED_BY", "layer": "N/A"}],
    },
    "qa/active_qa": {
        "questions": [
            question(
                rung=3,
                meta={"counterfactual_intervention": {"operation": "remove"}},
                alternate_trajectory={"frame": "T=0", "rung": 2, "waypoints": [POINT]},
            ),
            choice({"A": "Rain", "B": "The van"}),
        ]
    },
}


@pytest.fixture(scope="module")
def released(shared_data, tmp_path_factory):
    parent = shared_data / "causaldrivebench" / "sample_data"
    sources = open_sources(tmp_path_factory.mktemp("released"), "causaldrivebench", parent)
    return {name: next(iter(read_all(source).values())) for name, source in sources.items()}


def test_the_three_dialects(released):
    def counts(scene):
        types = [q.qa_type for q in scene.questions]
        return [*map(types.count, ("ladder", "dormant", "distractor")), len(scene.samples[0].agents)]

    assert {name: counts(scene) for name, scene in released.items()} == {
        "it_argoverse2": [3, 8, 8, 5],
        "it_nuscenes": [3, 3, 2, 5],
        "it_openscene": [0, 3, 6, 12],
    }
    argoverse, openscene = released["it_argoverse2"], released["it_openscene"]
    assert [(q.question_id, q.category) for q in argoverse.questions[:3]] == [
        ("Q1", "CaI"),
        ("Q2", "CR"),
        ("Q3", "SC"),
    ]
    assert all(q.preamble for q in argoverse.questions)
    record = argoverse.samples[0].record
    assert (record.timestamp_ns, len(record.images), record.calibration[0].height_px) == (
        315975780360040000,
        20,
        2048,
    )
    state = openscene.graphs[0].ego_state
    assert (state.speed_mps, state.behavior_matches_nav) == (10.824, True)
    assert argoverse.problems == openscene.problems == []


def test_the_released_nuscenes_sample_and_its_noise(released):
    scene = released["it_nuscenes"]
    (graph,), (path,) = scene.graphs, scene.trajectories
    assert (graph.author, graph.verified_by) == ("release", None)
    assert "`_verified`" in graph.basis
    assert (path.question_id, path.frame, path.waypoints[-1].x_m, path.checks_passed) == (
        "CR1",
        "T=-1.5",
        3.582,
        None,
    )
    warned = {p.item.rpartition("/")[2]: p.message for p in scene.problems if p.severity == "warning"}
    assert warned.keys() == {"CR1", "AB1", "NI1"}
    assert "either/or" in warned["NI1"]


def test_loose_values(tmp_path):
    scene = read_sample(tmp_path, WHOLE)
    (sample,), (graph,) = scene.samples, scene.graphs
    assert not scene.problems
    assert (sample.record.timestamp_ns, sample.agents[0].agent_class) == (5000, "truck")
    assert [image.path for image in sample.record.images] == [
        "raw_data/nuscenes/f.jpg",
        "raw_data/nuscenes/b.jpg",
    ]
    assert (graph.ego_state.speed, graph.ego_state.speed_mps) == (None, 2.5)
    assert (graph.nodes[0].visible_in, graph.nodes[0].motion.is_static) == ("CAM_FRONT, BEV", True)
    assert (graph.ego_edges[0].active, graph.ego_edges[0].affected_state) == (False, ["speed", "heading"])
    assert graph.inter_node_edges[0].layer is None


def test_encodings_and_clutter_change_nothing(tmp_path):
    saved = write_sample(tmp_path / "é copy", WHOLE, encoding="utf-16")
    write_sample(saved, {"meta": "\0"}, scene="__MACOSX")
    write_sample(saved, {"qa/._active_qa": "\0"})
    assert read_all(open_release(tmp_path, saved)) == {SCENE: read_sample(tmp_path, WHOLE)}


@pytest.mark.parametrize("name", WHOLE)
def test_any_file_may_be_absent_and_a_broken_one_costs_only_itself(tmp_path, name):
    without = read_sample(tmp_path / "absent", {n: content for n, content in WHOLE.items() if n != name})
    broken = read_sample(tmp_path / "broken", WHOLE | {name: json.dumps(WHOLE[name])[:20]})
    assert not without.problems
    (message,) = messages(broken, "error")
    assert message.startswith(f"{name}.json, line 1, column")
    assert len(without.questions) == (0 if name == "qa/active_qa" else 2)
    assert (broken.questions, broken.graphs) == (without.questions, without.graphs)
    assert broken.samples[0].record.dataset == "nuscenes"


def test_a_future_with_a_bad_point_is_no_truth(tmp_path):
    scene = read_sample(
        tmp_path, {"state": {"ego": {"future": [POINT, POINT | {"t": 1, "x": float("nan")}]}}}
    )
    assert scene.samples[0].record.future == []
    assert "x_m: input should be a finite number" in messages(scene, "error")[0]


def places(value, trail=()):
    yield trail
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*trail, key))


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=3)
    | st.sampled_from(["\ud800", "²", 10**400]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["t", "A", "", "id"]), inner),
    max_leaves=3,
)


@settings(max_examples=25)
@example(("graph", "inter_node_edges", 0, "layer"), 2**70)
@given(st.sampled_from(list(places(WHOLE))[1:]), JSON)
def test_any_value_anywhere_gives_storable_rows(tmp_path, trail, value):
    files = holder = json.loads(json.dumps(WHOLE))
    for key in trail[:-1]:
        holder = holder[key]
    holder[trail[-1]] = value
    write_sample(tmp_path, {name: json.dumps(content) for name, content in files.items()})
    (scene,) = ReleaseSource(tmp_path, ImageFolders(None, tmp_path, tmp_path)).read([SCENE])
    (sample,) = scene.samples
    tables = {RECORDS: [sample.record], AGENTS: sample.agents, GRAPHS: scene.graphs, QA: scene.questions}
    for table, rows in (tables | {CF_TRAJECTORIES: scene.trajectories}).items():
        encode(table, rows)
    assert not QA.violations(scene.questions)
    assert len(scene.questions) == 2 or messages(scene, "error") or len(trail) <= 2


@pytest.mark.parametrize("manifest_at", ["causal_nuscenes", "."])
def test_what_the_manifest_promises_in_vain_is_reported(tmp_path, manifest_at):
    listed = [
        {"scene": SCENE, "sample": "SAMPLED_0", "files": {"graph": False, "qa": {"dormant_qa.json": True}}},
        {"scene": "nuscenes-scene-0009", "sample": "SAMPLED_2"},
    ]
    if manifest_at == ".":
        listed.append({"scene": "openscene-other", "sample": "SAMPLED_0"})
    (tmp_path / manifest_at).mkdir(exist_ok=True)
    (tmp_path / manifest_at / "manifest.json").write_text(json.dumps({"samples": listed}))
    samples, files = messages(read_sample(tmp_path, {"qa/active_qa": [question()]}), "warning")
    assert samples.startswith("1 of the samples")
    assert "nuscenes-scene-0009/SAMPLED_2" in samples
    assert files.endswith("absent: qa/dormant_qa.json.")


def test_a_part_read_alone_is_that_of_the_whole_scene(tmp_path):
    folder = write_sample(tmp_path / "causal_nuscenes", WHOLE | {"graph_structure": {"source_suffix": "_v2"}})
    (folder / SCENE / "SAMPLED_0" / "qa").rename(folder / SCENE / "SAMPLED_0" / "QA")
    source = open_release(tmp_path, folder)
    (whole,) = source.read([SCENE])
    (graphs,), (questions,) = source.read_part([SCENE], "graphs"), source.read_part([SCENE], "questions")
    assert whole.graphs and whole.questions and whole.trajectories
    assert graphs.graphs == whole.graphs
    assert (questions.questions, questions.trajectories) == (whole.questions, whole.trajectories)


def test_every_file_counts_in_the_signature_and_its_own_scenes_hash(tmp_path):
    folder = write_sample(tmp_path / "causal_nuscenes", WHOLE, scene="nuscenes-other")
    seen = []
    for name in SAMPLE_FILES:
        source = open_release(tmp_path, write_sample(folder, {name.removesuffix(".json"): {}}))
        seen.append((str(source.signature()), source.scan()[SCENE], source.scan()["nuscenes-other"]))
    assert [len(set(values)) for values in zip(*seen, strict=True)] == [len(seen), len(seen), 1]
    assert open_release(tmp_path, shutil.copytree(folder, tmp_path / "moved")).scan() == source.scan()


def test_an_emptied_dataset_is_an_error_rather_than_no_source(tmp_path):
    write_sample(tmp_path / "bench" / "causal_nuscenes", WHOLE)
    (tmp_path / "bench" / "causal_openscene").mkdir()
    (tmp_path / "bench" / "causal_openscene" / "manifest.json").write_text("{}")
    sources = open_sources(tmp_path, "causaldrivebench", "bench")
    with pytest.raises(InputError, match="causal_openscene: holds no sample"):
        sources["it_openscene"].signature()


def test_an_edge_to_no_node_is_a_warning(tmp_path):
    edge = {
        "source": "car_1",
        "target": "EGO",
        "effect_type": "INHIBITS_PROCEED",
        "causal_status": "dormant",
        "active": False,
    }
    scene = read_sample(
        tmp_path, {"graph": {"nodes": [{"id": "car_1", "type": "OTHER_AGENT"}], "ego_edges": [edge]}}
    )
    assert messages(scene, "warning") == ["graph.json: edges name 'EGO', but no node has such an id."]
