import shutil

import pytest
from PIL import Image, ImageChops

from drivebench_pipeline.benchmarks.colt.synthetic import write_colt
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pipeline.add import add_paths
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline_tests.support.colt import CONTEXT, TARGETS, write_json, write_results, write_split
from drivebench_pipeline_tests.support.projects import write_project

FIRST = "NP01_O1_center_v_full"


def sources(root, path="vfull"):
    return catalog(Project(write_project(root, sources={"colt": {"kind": "colt", "path": path}})))


def read(root, path="vfull", name="colt"):
    source = sources(root, path).source(name)
    scenes = list(source.read(sorted(source.scan())))
    return [
        [row for s in scenes for row in getattr(s, part)] for part in ("samples", "questions", "problems")
    ]


def test_a_sample_keeps_its_id_and_every_accepted_pair(tmp_path):
    write_split(tmp_path / "vfull")
    samples, questions, problems = read(tmp_path)
    record, question = samples[0].record, questions[0]
    assert (len(samples), problems) == (6, [])
    assert (record.scene_id, record.sample_id, record.split) == ("NP01", FIRST, "vfull")
    assert (record.nav_command, record.ego_speed_mps) == ("GO STRAIGHT", 8)
    assert question.accepted_answers == ["keep_speed+keep_lane", "slow_down+keep_lane"]
    assert (question.category, question.position, question.obstacle_type) == (
        "false_positive",
        "center",
        "bag",
    )
    assert (question.spatial_context, question.pair_id) == (CONTEXT, "NP01_O1_center")


def test_add_recognises_a_split_its_parent_and_results(tmp_path):
    write_split(tmp_path / "data/vfull")
    write_split(tmp_path / "data/vclean", "_v_clean")
    write_results(tmp_path / "run/vfull.json")
    paths = ("data", "data/vfull", "run", "run/vfull.json")
    kinds = [add_paths(tmp_path, str(tmp_path / path))[0].kind for path in paths]
    assert kinds == ["colt", "colt", "outputs", "outputs"]
    assert catalog(Project(tmp_path)).names == ["data_vclean", "data_vfull", "vfull"]


def test_files_as_people_save_them_read_like_clean_ones(tmp_path):
    split = write_split(tmp_path / "vfull")
    clean = read(tmp_path)
    write_json(split / "manifest.json", [{"sample_id": f"{target}_v_full"} for target in TARGETS])
    for name, encoding in (("gt.json", "utf-16"), ("meta.json", "utf-8-sig"), ("prompt.txt", "utf-16")):
        path = split / FIRST / name
        path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    (split / ".DS_Store").write_bytes(b"\0")
    assert read(tmp_path) == clean


@pytest.mark.parametrize(
    "truth",
    [
        {},
        {"acceptable_pairs": []},
        {"acceptable_pairs": [{"lon_action": "fly", "lat_action": "keep_lane"}]},
        7,
    ],
)
def test_a_sample_without_usable_truth_is_an_error_of_its_own(tmp_path, truth):
    write_json(write_split(tmp_path / "vfull") / FIRST / "gt.json", truth)
    _, questions, [problem] = read(tmp_path)
    assert (len(questions), problem.item, problem.severity) == (5, FIRST, "error")
    assert problem.message.startswith(f"{FIRST}/gt.json")


def test_a_sample_stays_in_the_benchmark_with_its_truth_alone(tmp_path):
    split = write_split(tmp_path / "vfull")
    for name in ("meta.json", "prompt.txt", "front_camera.jpg"):
        (split / FIRST / name).unlink()
    _, questions, problems = read(tmp_path)
    assert (len(questions), questions[0].scene_id, questions[0].category) == (6, "NP01", None)
    assert [problem.severity for problem in problems] == ["warning", "warning"]


def test_the_manifest_decides_what_counts(tmp_path):
    write_json(write_split(tmp_path / "vfull") / "manifest.json", [FIRST, FIRST])
    _, questions, problems = read(tmp_path)
    assert len(questions) == 1
    assert ["more than once" in problems[0].message, "5 " in problems[1].message] == [True, True]


@pytest.mark.parametrize("manifest", [[], {}, ["../elsewhere"], [None], [{"id": FIRST}]])
def test_an_unusable_manifest_stops_the_run(tmp_path, manifest):
    write_json(write_split(tmp_path / "vfull") / "manifest.json", manifest)
    with pytest.raises(InputError, match=r"manifest\.json"):
        read(tmp_path)


def test_a_split_that_lost_its_manifest_does_not_vanish(tmp_path):
    write_split(tmp_path / "data/vfull")
    (write_split(tmp_path / "data/vclean", "_v_clean") / "manifest.json").unlink()
    with pytest.raises(InputError, match=r"manifest\.json"):
        read(tmp_path, "data", "colt_vclean")


def test_links_may_lead_to_the_hub_caches_blobs_and_nowhere_else(tmp_path):
    split = write_split(tmp_path / "snapshot/vfull")
    (tmp_path / "blobs").mkdir()
    for number, path in enumerate([p for p in split.rglob("*") if p.is_file()]):
        path.symlink_to(shutil.move(path, tmp_path / "blobs" / str(number)))
    (tmp_path / "notes.txt").write_text("private")
    (split / FIRST / "prompt.txt").unlink()
    (split / FIRST / "prompt.txt").symlink_to(tmp_path / "notes.txt")
    _, questions, [problem] = read(tmp_path, "snapshot/vfull")
    assert [question.spatial_context for question in questions] == [None, *[CONTEXT] * 5]
    assert "leads out" in problem.message


def test_an_edit_changes_only_its_scene(tmp_path):
    split = write_split(tmp_path / "vfull")
    before = sources(tmp_path).scenes("colt")
    (split / FIRST / "prompt.txt").write_text("Other words")
    after = sources(tmp_path).scenes("colt")
    assert [scene for scene in before if before[scene] != after[scene]] == ["NP01"]


def test_in_the_synthetic_splits_only_the_object_or_only_the_traffic_changes(tmp_path):
    write_colt(tmp_path / "data", n_scenes=1)
    (samples, full, problems), (_, clean, _) = (
        read(tmp_path, "data", f"colt_{s}") for s in ("vfull", "vclean")
    )
    assert problems == []
    assert all(sample.record.synthetic for sample in samples)
    assert [(q.pair_id, q.accepted_answers) for q in full] == [(q.pair_id, q.accepted_answers) for q in clean]
    assert (len({q.spatial_context for q in full + clean}), len({q.category for q in full})) == (1, 5)
    child, pothole = (
        Image.open(tmp_path / "data/vfull" / q.sample_id / "front_camera.jpg") for q in full[2:4]
    )
    left, _, right, _ = ImageChops.difference(child, pothole).getbbox()
    assert child.width / 3 < left < right < 2 * child.width / 3


def test_a_folder_in_another_letter_case_keeps_its_image_and_counts_as_listed(tmp_path):
    split = write_split(tmp_path / "vfull")
    picture = (split / FIRST / "front_camera.jpg").read_bytes()
    (split / FIRST).rename(split / FIRST.lower())
    samples, _, problems = read(tmp_path)
    [image] = samples[0].record.images
    assert sources(tmp_path).source("colt").image_path(image).read_bytes() == picture
    assert (samples[0].record.sample_id, problems) == (FIRST, [])
