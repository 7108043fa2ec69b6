"""The report's folder."""

import shutil
from unittest import mock

import numpy as np
import orjson
import pytest

from drivebench_pipeline.config.schema import load_config
from drivebench_pipeline.construction.records import read_samples
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.engine import parallel
from drivebench_pipeline.engine.pool import pool
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.privacy import Scrubber
from drivebench_pipeline.pictures.canvas import Canvas
from drivebench_pipeline.pictures.scene import (
    NOW_SLOT,
    box_edges,
    in_view,
    on_ground,
    rect_around,
    solids_at,
    steps_of,
)
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.web.assets import viewer_script
from drivebench_pipeline.web.report import writing
from drivebench_pipeline.web.report.data import script, script_name
from drivebench_pipeline.web.report.folder import ReportFolder
from drivebench_pipeline.web.report.writing import write_report
from drivebench_pipeline.web.scenes import scene_data
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline
from drivebench_pipeline_tests.support.projects import stored, write_project


@pytest.fixture
def root(reported, tmp_path):
    return shutil.copytree(reported, tmp_path / "copy")


def files(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def leaderboard(root, source):
    [file] = (root / "report").glob(script_name(source, "summary.*"))
    text = file.read_text(encoding="utf-8")
    table = orjson.loads(text.removeprefix("drivebench.arrived(").removesuffix(");\n"))["leaderboard"]
    return [dict(zip(table["$columns"], row, strict=True)) for row in table["$rows"]]


def test_a_second_report_makes_nothing(reported, monkeypatch):
    monkeypatch.setattr(
        writing, "script", lambda data: b"made again" if "sources" not in data else script(data)
    )
    assert write_report(Project(reported)).n_written == 0


def test_no_file_names_a_path_of_this_machine(reported):
    everything = b"".join(files(reported / "report").values())
    assert "…/weights.bin".encode() in everything
    for private in (reported.parent.name, "my project", "/home/someone", "127.0.0.1"):
        assert private.encode() not in everything


def test_leaving_images_out_removes_the_reports_own_files_and_no_others(root):
    report = root / "report"
    edited = next(report.glob("images/*/*.jpg"))
    edited.write_bytes(b"recompressed")
    edited.with_suffix(".webp").write_bytes(b"converted")
    (report / "images" / "mine.jpg").write_bytes(b"mine")
    ran = drivebench(root, "report", "--no-images")
    assert (ran.status, ran.out) == (0, f"Report: {report / 'index.html'}\n")
    assert set(report.glob("images/**/*")) == {report / "images" / "mine.jpg"}
    assert "still holds files that drivebench did not write" in ran.err
    assert not any(b"images/" in data for name, data in files(report).items() if name.startswith("data/"))


def test_changed_inputs_unrank_results_and_an_updated_report_equals_a_fresh_one(root):
    assert [row["model"] for row in leaderboard(root, "cdb") if not row["rank"]] == ["failing"]
    shutil.rmtree(root / "causal_nuscenes" / "nuscenes-scene-0000")
    assert "Some results on cdb are partial" in write_report(Project(root), images=False).warnings[0]
    assert {(row["partial"], row["rank"]) for row in leaderboard(root, "cdb")} == {(True, None)}
    run_pipeline(root, may_request=False)
    write_report(Project(root), images=False)
    write_report(Project(root), root / "fresh", images=False)
    assert files(root / "report") == files(root / "fresh")


def test_the_lake_alone_is_enough(root):
    shutil.rmtree(root / "drives")
    report = write_report(Project(root))
    assert any("inputs of toy cannot be read" in warning for warning in report.warnings)
    assert leaderboard(root, "toy") and not (root / "report" / "images").exists()


def test_a_file_of_someone_elses_is_in_the_way(tmp_path):
    root = write_project(tmp_path, sources={})
    (root / "site").mkdir()
    (root / "site" / "index.html").write_text("mine")
    for out, complaint in [
        ("site", "is in the way"),
        ("site/index.html", "not a folder"),
        ("lake/x", "the lake"),
    ]:
        ran = drivebench(root, "report", "--out", root / out)
        assert ran.status == 2 and complaint in ran.err
    assert files(root / "site") == {"index.html": b"mine"}


def test_a_report_that_was_killed_can_be_written_again(tmp_path):
    folder = ReportFolder(tmp_path)
    folder.add("data/a.js", b"one", "first")
    folder.finish(b"index")
    killed = ReportFolder(tmp_path)
    killed.add("data/b.js", b"two", "second")
    (tmp_path / killed.add("data/a.js", b"two", "second")).unlink()  # As if logged, and not yet written.
    again = ReportFolder(tmp_path)
    assert again.kept("data/a.js", "second") is None
    again.add("data/a.js", b"three")
    again.finish(b"index")
    assert list(files(tmp_path / "data").values()) == [b"three"]


def test_the_ledger_of_an_earlier_release_is_read(tmp_path):
    for name in ("a.7692c3ad3540.js", "b.7692c3ad3540.js", "index.html"):
        (tmp_path / name).write_bytes(b"one")
        with (tmp_path / ".drivebench-report").open("a") as ledger:
            ledger.write(f'\n["{name}","7692c3ad3540bb803c020b3a",3,"first"]')
    folder = ReportFolder(tmp_path)
    assert folder.kept("a.js", "first") == "a.7692c3ad3540.js"
    folder.finish(b"index")
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["a.7692c3ad3540.js", "index.html"]


def test_nothing_is_written_through_a_link(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "report").mkdir()
    (tmp_path / "report" / "data").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="in the way"):
        ReportFolder(tmp_path / "report").add("data/a.js", b"one")
    assert files(tmp_path / "elsewhere") == {}


@pytest.mark.parametrize(
    ("message", "published"),
    [
        ("/srv/big data/nuscenes/samples/a.jpg is missing", "…/a.jpg is missing"),
        ("cannot open '/opt/models/vlm/config.json'", "cannot open '…/config.json'"),
        (r"see C:\Users\ann\log.txt and ~/runs/x.log", "see …/log.txt and …/x.log"),
        ("http://gpu-7.internal:8000/v1 refused", "(address) refused"),
        ("no answer from gpu-node-3:8000 or 10.0.0.7:80.", "no answer from (address) or (address)."),
        ("connect to host llm.lab.example:8443 ssl:default", "connect to host (address) ssl:default"),
        (
            "Pool(host='bigbox', port=81): ('::1', 81, 0, 0)",
            "Pool(host='(address)', port=81): ('(address)', 81, 0, 0)",
        ),
        ("[fe80::1]:8000, vllm.corp.internal, redis://a:b@c", "(address), (address), (address)"),
        ("/mnt/Ann Smith/runs/best.pt and /data/secret/ are gone", "…/best.pt and …/ are gone"),
        (r"open '\\nas\team\a.pt' or 'D:\\ann\\b.pt'", "open '…/a.pt' or '…/b.pt'"),
        (
            "qwen2.5vl:7b, a.py:120, 12:30:05, std::vector, v1.0.2",
            "qwen2.5vl:7b, a.py:120, 12:30:05, std::vector, v1.0.2",
        ),
        ("<b>judge</b> of </opt/judge>", "<b>judge</b> of <…/judge>"),
        ("Yes/No at 3 m/s in scene/SAMPLED_1, 1 / 2", "Yes/No at 3 m/s in scene/SAMPLED_1, 1 / 2"),
    ],
)
def test_messages_lose_their_folders_and_addresses(tmp_path, message, published):
    root = write_project(tmp_path, sources={"a": {"kind": "nuscenes", "path": "/srv/big data/nuscenes"}})
    assert Scrubber(Project(root))(message) == published


def test_the_first_source_is_the_one_with_most_models_and_then_the_first_configured(root):
    def first():
        [index] = (write_report(Project(root), images=False).index.parent / "data").glob("index.*.js")
        return index.read_text().split('"name":"')[1].partition('"')[0]

    assert first() == "cdb"
    for order in (["toy", "cdb"], ["cdb", "toy"]):
        paths = {"toy": ("nuscenes", "drives"), "cdb": ("causaldrivebench", "causal_nuscenes")}
        entries = [f"  {name}: {{kind: {paths[name][0]}, path: {paths[name][1]}}}" for name in order]
        (root / "drivebench.yaml").write_text("\n".join(["sources:", *entries]))
        run_pipeline(root)
        assert first() == order[0]


def test_a_report_before_any_run_says_that_it_is_empty(tmp_path):
    (warning,) = write_report(Project(write_project(tmp_path, sources={}))).warnings
    assert "the report is empty" in warning


@pytest.mark.slow
def test_workers_write_the_same_report(root, monkeypatch):
    write_report(Project(root), root / "alone")
    monkeypatch.setattr(parallel, "LEAST_WORK_S", 0)
    config = load_config(root).model_copy(update={"workers": 2})
    with Project(root, config=config) as project:
        write_report(project, root / "shared")
        assert pool(project).is_started
    assert files(root / "shared") == files(root / "alone")


def test_a_frame_is_decoded_once_for_its_copy_and_once_for_all_its_marks(root):
    with mock.patch.object(Canvas, "of_photo", wraps=Canvas.of_photo) as decode:
        write_report(Project(root), root / "fresh")
    marked = {(q.sample_key, q.marks[0].camera) for q in stored(root, QA) if q.marks}
    assert len(list(root.glob("fresh/images/marked/*"))) > len(marked) > 0
    assert decode.call_count == len(list(root.glob("fresh/images/??/*"))) + len(marked)


@pytest.mark.browser
def test_the_viewer_projects_boxes_and_paths_as_the_drawn_pictures_do(reported):
    sample = max(read_samples(Project(reported), Partition("toy")), key=lambda sample: len(sample.agents))
    path = [(0.0, -3.0, 0.0), (1.0, 9.0, 1.0), (2.0, 12.0, 30.0), (3.0, -20.0, 5.0)]
    with browser_page() as page:
        page.add_script_tag(content=viewer_script())
        shots = page.evaluate(
            """([scene, path]) => scene.cameras.filter((shot) => shot.t === 0).map((shot) =>
                [shot.camera, drivebench.boxesIn(scene, shot), drivebench.pathIn(scene, shot, path)])""",
            [scene_data(sample, lambda image: None), [*map(list, path)]],
        )
    assert any(boxes for _, boxes, _ in shots) and sum(bool(steps) for *_, steps in shots) > 2
    solids, cameras = solids_at(sample, NOW_SLOT), {c.camera: c for c in sample.record.calibration}
    segments = steps_of(on_ground([point[1:] for point in path], sample.record.ground_z_m))
    for name, boxes, steps in shots:
        seen = in_view(box_edges([solid.box for solid in solids]), cameras[name])
        rects = {solids[index].label: rect for index, edges in seen.items() if (rect := rect_around(edges))}
        assert {box["id"]: pytest.approx(box["rect"], abs=1.5) for box in boxes} == rects
        assert steps == pytest.approx(np.ravel(in_view([segments], cameras[name]).get(0, [])), abs=0.6)
