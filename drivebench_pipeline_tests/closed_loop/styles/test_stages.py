"""Logs and rollouts through the pipeline."""

import shutil

import pytest

from drivebench_pipeline.cli.output import print_results
from drivebench_pipeline.closed_loop.styles.display import printed_results
from drivebench_pipeline.closed_loop.styles.tables import (
    ALIGNED_RUNS,
    ALIGNMENT_SCORES,
    DRIVERS,
    DRIVING_STYLES,
    RATINGS,
    STYLE_SUMMARIES,
)
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.commands import all_rows, drivebench, run_pipeline
from drivebench_pipeline_tests.support.drivers import drive, drivers_project, imitations, log_path
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.routes import problems, rows, write_json, write_shard

INSTRUCTED = [({"style": "Aggressive"}, 1.4), ({"style": "conservative"}, 0.6)]
BOTH = [({"style": "aggressive", "target_driver": "Driver 1"}, 1.4)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("drivers")
    records = drivers_project(root, imitations() + INSTRUCTED + BOTH)
    run_pipeline(root)
    return root, records


@pytest.fixture
def root(built, tmp_path):
    return shutil.copytree(built[0], tmp_path / "copy")


def overall(root):
    return {row.style: row for row in rows(root, ALIGNMENT_SCORES) if row.target_driver is None}


def stages_run(root):
    return {stage: count for (stage, _), count in run_pipeline(root).items()}


def test_imitations_at_20_hz_align_with_logs_at_4_hz_and_instructions_stay_apart(built):
    root, _ = built
    assert [driver.cluster for driver in rows(root, DRIVERS, "people")] == [1, 1, 2, 2, 3, 3]
    plain, instructed = overall(root)[None], overall(root)["aggressive"]
    assert (plain.n_runs, plain.alignment, plain.chance, plain.shuffled) == pytest.approx(
        (18, 1, 1 / 3, 1 / 3)
    )
    assert (instructed.n_runs, instructed.alignment) == (3, 0)
    means = {(row.dimension, row.value): row for row in rows(root, STYLE_SUMMARIES)}
    careful = means["style", "conservative"]
    assert (careful.speed_mps, careful.headway_m, careful.travel_time_s) == pytest.approx((7.6, 20 / 0.6, 50))
    assert (means["style", "aggressive"].n_runs, means["target_driver", "driver_02"].n_runs) == (6, 3)
    assert problems(root) == []


def test_no_rating_is_invented_and_no_profile_is_stored(built):
    assert rows(built[0], RATINGS, "people") == []
    assert "asthma" not in str(all_rows(built[0]))


@pytest.mark.slow
def test_only_what_an_edit_touches_is_redone_and_ends_as_a_clean_run(root):
    assert stages_run(root) == {}
    (root / "pdd" / "ratings.csv").write_text("driver,rating\n1,8\n")
    assert stages_run(root) == {"ratings": 1}
    write_json(root / "pdd" / "user_profiles" / "driver_01.json", {"driving_style": "Aggressive"})
    assert stages_run(root) == {"drivers": 1, "alignment_scores": 1}
    assert rows(root, DRIVERS, "people")[0].cluster == 1
    controls = [{"control": {"step": s, "steer": 0, "throttle": s % 5 == 0, "brake": 0}} for s in range(61)]
    write_json(log_path(root, "driver_01", "Accident", "metrics.json"), {"records": controls})
    assert stages_run(root)["driving_styles"] == 1
    assert rows(root, DRIVING_STYLES, "people")[0].throttle == 1
    shutil.rmtree(root / "pdd" / "driver_06")
    run_pipeline(root)
    assert (overall(root)[None].n_runs, overall(root)[None].n_classified) == (18, 15)
    incremental = all_rows(root)
    shutil.rmtree(root / "lake")
    run_pipeline(root)
    assert all_rows(root) == incremental


def test_a_broken_log_or_profile_is_a_problem_and_the_rest_goes_on(root):
    log_path(root, "driver_01", "Accident").write_text('{"0": {')
    log_path(root, "driver_02", "Accident").unlink()
    write_json(log_path(root, "driver_03", "Accident"), drive(1, seconds=0.5))
    (root / "pdd" / "user_profiles" / "driver_04.json").write_text("[]")
    run_pipeline(root)
    assert sorted((item, severity) for severity, item, _ in problems(root)) == [
        ("driver_01/Accident", "error"),
        ("driver_02/Accident", "error"),
        ("driver_03/Accident", "warning"),
        ("driver_04", "error"),
    ]
    assert str(root) not in str(problems(root))
    assert len(rows(root, DRIVING_STYLES, "people")) == 18
    assert [driver.n_logs for driver in rows(root, DRIVERS, "people")] == [2, 2, 2, 3, 3, 3]


def test_runs_that_are_missing_or_broken_are_counted_listed_and_printed(built, root, capsys):
    write_shard(root / "rollouts" / "eval.json", built[1][1:])
    (root / "rollouts" / "run1_2" / "metric" / "metric_info.json").write_text("[")
    print_results(printed_results(Project(root)))
    assert "Partial: mine" in capsys.readouterr().out
    run_pipeline(root)
    listed = {(r.target_driver, r.route_id): r.outcome for r in rows(root, ALIGNED_RUNS) if not r.cluster}
    assert listed == {("driver_01", "1"): "missing", ("driver_02", "2"): "no_telemetry"}
    assert overall(root)[None].alignment == pytest.approx(16 / 18)
    print_results(printed_results(Project(root)))
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("0.89", "Synthetic drivers"))
    assert [words in str(problems(root)) for words in ("no record", "no usable telemetry")] == [True, True]
    assert printed.count("\n─") == 2
    assert "Partial" not in printed


def test_runs_without_any_logs_get_no_score(root, capsys):
    write_project(root, sources={"mine": {"kind": "bench2drive", "path": "rollouts"}})
    run_pipeline(root)
    assert (overall(root)[None].n_runs, overall(root)[None].alignment) == (18, None)
    print_results(printed_results(Project(root)))
    assert "Add their logs" in capsys.readouterr().out


def empty_every_log(root):
    for path in (root / "pdd").rglob("metric_info.json"):
        path.write_text("")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda root: (root / "pdd").rename(root / "gone"), "does not exist"),
        (lambda root: [shutil.rmtree(d) for d in root.glob("pdd/driver_*")], "holds no driver logs"),
        (empty_every_log, "holds no readable log"),
        (lambda root: (root / "pdd" / "ratings.csv").write_text("a,b\n1,2\n"), "has no column for"),
    ],
)
def test_an_unusable_source_exits_2_and_drops_no_row(root, spoil, words):
    before = all_rows(root)
    spoil(root)
    ran = drivebench(root, "run")
    assert (ran.status, words in " ".join(ran.err.split()), all_rows(root) == before) == (2, True, True)


def test_the_number_of_clusters_can_be_set(root):
    def run(clusters):
        write_project(root, sources={"people": {"kind": "driver_logs", "path": "pdd", "clusters": clusters}})
        run_pipeline(root)

    run(2)
    assert {driver.cluster for driver in rows(root, DRIVERS, "people")} == {1, 2}
    with pytest.raises(InputError, match="7 clusters of 6 drivers"):
        run(7)


def test_exports_hold_the_scores_with_their_caveats(root):
    assert drivebench(root, "export", "--out", root / "out").status == 0
    files = {path.name: path.read_text() for path in (root / "out").rglob("driving_styles/*")}
    assert "mine,people,mine,,,18,18,18," in files["alignment_scores.csv"]
    assert "Driving Score" in files["style_by_instruction.md"]
    assert "Synthetic drivers" in files["alignment.tex"]


def test_add_recognises_the_layout(root):
    write_project(root, sources={})
    assert drivebench(root, "add", root / "pdd").status == 0
    assert [entry.kind for entry in Project(root).config.result_sets.values()] == ["driver_logs"]
