import pytest

from drivebench_pipeline.domain.tasks import TaskOptions, benchmark_tasks
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.tables.benchmark import CF_TRAJECTORIES, QA
from drivebench_pipeline.storage.tables.bookkeeping import PROBLEMS
from drivebench_pipeline.storage.tables.logs import AGENTS, RECORDS
from drivebench_pipeline_tests.construction.release.releasing import benchmark, build, card_of, imported, load
from drivebench_pipeline_tests.support.commands import drivebench
from drivebench_pipeline_tests.support.projects import stored, write_project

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
