"""Each file that a project keeps is damaged in turn."""

import shutil

import pytest

from drivebench_pipeline.orchestration.instance import open_instance
from drivebench_pipeline.pipeline.stages import PHASES, STAGES
from drivebench_pipeline.storage.lake import BUILT_ON_REQUEST
from drivebench_pipeline_tests.recovery.study import flip_a_byte, journalled, largest, snapshot, truncate
from drivebench_pipeline_tests.support.commands import all_rows, drivebench, run_pipeline, sql

PREDICTIONS = "lake/predictions/model=m/*/*/*.parquet"
MANIFEST = "lake/_meta/manifests/predictions/*/*/model=m/manifest.json"
SEGMENT, SPARE = "lake/_journal/replies/*.log", "lake/_journal/spare/*.log"
SELECTIONS = ("lake/_meta/selection/toy.json", "lake/_journal/selection/toy.json")


def delete(path):
    path.unlink()


def append_half_a_line(path):
    path.write_bytes(path.read_bytes() + b'0a5a06c3 {"key":"k')


def findings(root):
    return drivebench(root, "doctor", "--json").json["findings"]


def contents(root):
    """The lake's files, which a run must bring back byte for byte."""
    of_this_place = (".lock", ".sql")
    files = (
        path for path in (root / "lake").rglob("*") if path.is_file() and path.suffix not in of_this_place
    )
    return {path.relative_to(root): path.read_bytes() for path in files}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        (PREDICTIONS, flip_a_byte),
        slow(PREDICTIONS, truncate),
        slow("lake/records/*/*/*.parquet", delete),
        slow("lake/spending/*.parquet", flip_a_byte),
        slow("lake/adapters/*/*.parquet", truncate),
        (MANIFEST, flip_a_byte),
        slow("lake/_meta/manifests/records/*/*/manifest.json", truncate),
        slow("lake/_meta/manifests/spending/manifest.json", truncate),
        slow("lake/_meta/ledgers/*", flip_a_byte),
        slow("lake/_meta/blocks/toy.json", flip_a_byte),
        slow(SELECTIONS[0], flip_a_byte),
        slow(SELECTIONS[1], delete),
        (SEGMENT, truncate),
        slow(SEGMENT, flip_a_byte),
        slow(SEGMENT, append_half_a_line),
        slow(SPARE, truncate),
    ],
)
def test_doctor_names_a_damaged_file_and_a_run_restores_it(undisturbed, study, pattern, damage):
    run_pipeline(study)  # So that the file is remembered as sound.
    damage(path := largest(study, pattern))
    before = snapshot(study)
    (finding,) = findings(study)
    assert finding["where"] == str(path) and "`drivebench run`" in finding["remedy"]
    assert snapshot(study) == before

    run_pipeline(study)
    undisturbed.check(study)
    assert contents(study) == contents(undisturbed.root)


@pytest.mark.parametrize("pattern", [PREDICTIONS, MANIFEST])
def test_a_reader_is_refused_rather_than_given_wrong_rows(study, pattern):
    flip_a_byte(path := largest(study, pattern))
    ran = drivebench(study, "sql", "SELECT count(*) FROM predictions")
    assert ran.status == 2 and str(path) in ran.err and "`drivebench run`" in ran.err


@pytest.mark.slow
def test_a_narrowed_run_does_not_hide_a_damaged_manifest_and_plan_sees_past_it(undisturbed, study):
    truncate(path := largest(study, MANIFEST))
    ran = drivebench(study, "run", "--until", "qa")
    assert ran.status == 2 and "with no options" in ran.err and path.exists()
    plan = drivebench(study, "plan", "--json").json
    assert (plan["up_to_date"], plan["requests"]) == (False, 0)
    assert drivebench(study, "run").status == 0
    undisturbed.check(study)


@pytest.mark.parametrize("damage", [truncate, slow(flip_a_byte), slow(delete)])
def test_a_journal_file_and_its_table_damaged_together_cost_nothing(undisturbed, study, damage):
    damage(largest(study, SEGMENT))
    truncate(largest(study, PREDICTIONS))
    run_pipeline(study)
    undisturbed.check(study)


@pytest.mark.slow
def test_a_reply_lost_from_both_copies_is_reported_and_only_that_is_asked_again(undisturbed, study):
    path = largest(study, SEGMENT)
    for copy in (path, study / "lake/_journal/spare" / path.name):
        truncate(copy)
    (finding,) = findings(study)
    assert finding["severity"] == "error" and "has lost 1 of" in finding["problem"]
    run_pipeline(study)
    assert all_rows(study)["predictions"] == undisturbed.rows["predictions"] and not undisturbed.server.calls

    truncate(largest(study, PREDICTIONS))
    run_pipeline(study)
    assert len(undisturbed.server.calls) == 1 and journalled(study) == journalled(undisturbed.root)
    assert sql(study, "SELECT item FROM problems WHERE stage = 'spending'")[0][0].endswith(path.name)


def test_a_deleted_journal_is_noticed_before_it_is_paid_for_again(undisturbed, study):
    shutil.rmtree(study / "lake/_journal")
    assert f"lacks {undisturbed.n_paid} of the" in drivebench(study, "plan").err


@pytest.mark.slow
def test_samples_are_never_chosen_afresh_unasked(undisturbed, study):
    for copy in SELECTIONS:
        truncate(study / copy)
    ran = drivebench(study, "run")
    assert ran.status == 2 and "--reselect" in ran.err and not undisturbed.server.calls
    assert "--reselect" in findings(study)[0]["remedy"]
    run_pipeline(study, reselect=True)
    undisturbed.check(study)


@pytest.mark.slow
def test_the_journal_alone_rebuilds_the_lake(undisturbed, unbuilt):
    root = unbuilt()
    shutil.copytree(undisturbed.root / "lake/_journal", root / "lake/_journal")
    run_pipeline(root)
    undisturbed.check(root)
    assert sql(root, "FROM runs") == sql(undisturbed.root, "FROM runs")


@pytest.mark.slow
def test_damaged_caches_cost_nothing(undisturbed, study):
    run_pipeline(study)
    for path in (study / ".drivebench").rglob("*"):
        if path.is_file() and path.stat().st_size:
            flip_a_byte(path)
    shutil.rmtree(study / "lake/records")
    run_pipeline(study)
    undisturbed.check(study)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["history/runs.db", "history/runs/index.db"])
def test_damaged_history_is_set_aside(undisturbed, study, name):
    with open_instance(study):
        shutil.rmtree(study / "lake/leaderboard")
    (study / ".dagster" / name).write_bytes(b"{[ not what it was" * 500)
    ran = drivebench(study, "run")
    assert ran.status == 0 and "starts afresh" in ran.err
    undisturbed.check(study)


@pytest.mark.slow
def test_dagsters_settings_say_what_to_do_when_damaged(study):
    shutil.rmtree(study / "lake/leaderboard")
    (study / ".dagster").mkdir()
    (study / ".dagster/dagster.yaml").write_text("{[ not what it was")
    ran = drivebench(study, "run")
    assert ran.status == 2 and "dagster.yaml: is not valid YAML" in ran.err


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["*.parquet", "manifest.json"])
def test_no_stage_needs_a_damaged_file_before_it_is_rebuilt(undisturbed, study, pattern):
    for path in (study / "lake").rglob(pattern):
        truncate(path)
    shutil.rmtree(study / ".drivebench")
    assert drivebench(study, "run").status == 0
    undisturbed.check(study)
    assert contents(study) == contents(undisturbed.root)


def test_the_remedy_knows_every_stage_that_a_run_leaves_alone():
    assert {s.name for phase in PHASES for s in phase.stages if s not in STAGES} == BUILT_ON_REQUEST.keys()
