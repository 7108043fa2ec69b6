import pytest

from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA
from drivebench_pipeline.domain.records import AGENTS, RECORDS
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.domain.tasks import TaskOptions, benchmark_tasks
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline_tests.construction.release.releasing import benchmark, build, card_of, imported, load
from drivebench_pipeline_tests.support import openscene
from drivebench_pipeline_tests.support.author import ScriptedAuthor
from drivebench_pipeline_tests.support.commands import drivebench, synthetic_project
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import stored, write_project
from drivebench_pipeline_tests.support.reviews import cleaned_graphs, write_review

PARTS = ["release", "huggingface"]


def what_models_are_given(root):
    tasks = benchmark_tasks(*(stored(root, table) for table in (RECORDS, QA, CF_TRAJECTORIES)), TaskOptions())
    agents = {
        (*a.sample_key, a.label): (a.x_m, a.speed_mps, a.length_m, [(s.x_m, s.speed_mps) for s in a.history])
        for a in stored(root, AGENTS)
    }
    records = {r.sample_key: (r.synthetic, r.log_id, r.split, r.calibration) for r in stored(root, RECORDS)}
    return [task.benchmark_fingerprint for task in tasks], agents, records


@pytest.mark.parametrize("part", PARTS)
def test_synthetic_drives_come_back_the_same(synthetic, tmp_path, part):
    imported(tmp_path, synthetic / "exports" / part)
    assert all(benchmark(synthetic).values())
    assert benchmark(tmp_path) == benchmark(synthetic)
    assert what_models_are_given(tmp_path) == what_models_are_given(synthetic)
    assert [p for p in stored(tmp_path, PROBLEMS) if p.severity == "error" or "hold no" in p.message] == []


def test_a_split_without_questions_keeps_its_graphs(synthetic, tmp_path):
    drivebench(synthetic, "export", "--format=hf", "--splits=a=1,b=1,c=1", "--out", tmp_path)
    min(tmp_path.glob("huggingface/qa/*")).unlink()
    imported(tmp_path, "huggingface")
    assert benchmark(tmp_path)["verified_graphs"] == benchmark(synthetic)["verified_graphs"]
    assert any("no questions" in problem.message for problem in stored(tmp_path, PROBLEMS))


def test_a_models_reviewed_work_comes_back_with_who_wrote_and_verified_it(tmp_path):
    with OpenAIServer(ScriptedAuthor()) as server:
        author = server.entry(model="/home/ann/weights/my-vlm", limits={"images": 1})
        root = build(synthetic_project(tmp_path / "built", [0], images=True, author=author))
        waiting = drivebench(root, "export")
        write_review(root, *cleaned_graphs(root)[0])
        ran = drivebench(build(root), "export")
    assert (waiting.status, "drivebench review" in waiting.err) == (2, True)
    assert (ran.status, "1 sample is left out of the release: no graph in use" in ran.err) == (0, True)
    assert load(root / "exports/release/causal_nuscenes/manifest.json")["source_suffix_counts"] == {
        "_verified": 1
    }
    assert all(phrase in card_of(root) for phrase in ("| my-vlm | 1 | 1 |", "model-written"))
    assert "driver model" in card_of(root)  # The simulator drove its trajectories.
    expected = {
        name: [row | {"author": row["author"].split("/")[-1], "request_keys": []} for row in rows]
        for name, rows in benchmark(root).items()
    }
    for part in PARTS:
        assert benchmark(imported(tmp_path / part, root / "exports" / part)) == expected


def test_an_openscene_log_is_released_under_its_dotted_name(tmp_path):
    openscene.write_log(
        tmp_path / "data",
        openscene.frames(things=[("lead", "vehicle", 20, 0, 5), ("parked", "vehicle", 20, -5, 0)]),
    )
    sources = {"plan": {"kind": "openscene", "path": "data"}}
    root = build(write_project(tmp_path, sources=sources, questions={"balance": False}))
    assert drivebench(root, "export").status == 0
    [meta] = map(load, root.glob("exports/release/causal_openscene/openscene-*.*/*/meta.json"))
    assert meta["pkl_path"] == f"raw_data/openscene/navsim_logs/mini/{openscene.LOG}.pkl"
    assert benchmark(imported(tmp_path / "back", root / "exports/release")) == benchmark(root)


def test_causaldrivebenchs_layout_asks_in_words_and_carries_the_marks(tmp_path):
    root = build(synthetic_project(tmp_path / "built", seeds=[1]))
    assert drivebench(root, "export").status == 0
    entries = {
        e["id"]: e for file in root.glob("exports/release/*/*/*/qa/*.json") for e in load(file)["questions"]
    }
    questions = stored(root, QA)
    assert len(entries) == len(questions) > 0
    for question in questions:
        entry = entries[question.question_id]
        assert (entry["question"], entry["marked"]["question"]) == (
            question.question_in_words,
            question.question,
        )
        assert "marked" not in str(
            (entry["meta"]["counterfactual_intervention"] or {}).get("operation_detail")
        )
    back = stored(imported(tmp_path / "back", root / "exports/release"), QA)
    assert [(q.question, q.marks, q.pair_id) for q in back] == [
        (q.question, q.marks, q.pair_id) for q in questions
    ]


@pytest.fixture(scope="module")
def real(tmp_path_factory, shared_data):
    """The four real logs, extending the three released samples."""
    sources = {
        "cdb": {"kind": "causaldrivebench", "path": str(shared_data / "causaldrivebench/sample_data")},
        "nusc": {"kind": "nuscenes", "path": str(shared_data / "raw/nuscenes"), "extends": "cdb"},
        "av2": {"kind": "argoverse2", "path": str(shared_data / "raw/argoverse2")},
    }
    root = build(write_project(tmp_path_factory.mktemp("real"), sources=sources))
    assert drivebench(root, "export", *(f"--source={name}" for name in sources)).status == 0
    return root


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.slow
def test_real_logs_and_released_samples_come_back_the_same(real, shared_data, tmp_path, part):
    imported(tmp_path, real / "exports" / part, images={"nuscenes": str(shared_data / "raw/nuscenes")})
    assert len({record.scene_id for record in stored(tmp_path, RECORDS)}) == 4 + 3
    assert benchmark(tmp_path) == benchmark(real)
    assert what_models_are_given(tmp_path) == what_models_are_given(real)
    sources = catalog(Project(tmp_path))
    images = [image for record in stored(tmp_path, RECORDS) for image in record.images]
    assert any(sources.source(sources.names[-1]).image_path(image).is_file() for image in images)


def test_a_source_that_extends_a_release_exports_the_union(real, tmp_path):
    assert drivebench(real, "export", "--source", "nusc", "--out", tmp_path).status == 0
    [manifest] = map(load, tmp_path.glob("release/*/manifest.json"))
    scenes = {sample["scene"] for sample in manifest["samples"]}
    assert ("nuscenes-scene-0072" in scenes, len(scenes)) == (True, 3)


def test_the_card_passes_on_licence_and_credit_and_no_file_names_this_machine(real, shared_data):
    card = card_of(real)
    for phrase in ("license: cc-by-nc-sa-4.0", "Motional", "Argo AI", "OpenScene", "Chembu"):
        assert phrase in card
    assert "synthetic" not in card
    for path in (real / "exports" / "release").rglob("*.json"):
        assert not any(str(local) in path.read_text(encoding="utf-8") for local in (real, shared_data))


def test_our_files_have_the_fields_of_the_published_ones(real, shared_data):
    published = shared_data / "causaldrivebench/sample_data"
    for path in published.rglob("*.json"):
        theirs, ours = load(path), load(real / "exports/release" / path.relative_to(published))
        assert theirs.keys() - ours.keys() <= {"_usage", "pkl_path"}, path
        if path.name == "meta.json":
            assert all(ours.get(name, value) == value for name, value in theirs.items())
        elif path.name == "graph_structure.json":
            assert all(theirs["topology"][name] == value for name, value in ours["topology"].items())
            assert ours["subgraphs_active"]["counts"] == theirs["subgraphs_active"]["counts"]
        elif path.name == "calib.json":
            assert ours == theirs
        elif path.name == "frames.json":
            assert ours["frames"] == theirs["frames"]
