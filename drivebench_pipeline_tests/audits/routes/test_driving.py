import shutil

import pytest

from drivebench_pipeline.project import Project
from drivebench_pipeline.web.report.sections import audit_section
from drivebench_pipeline.web.report.writing import write_report
from drivebench_pipeline_tests.support.audits import run_audits
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.commands import drivebench, sql
from drivebench_pipeline_tests.support.projects import write_project

QUICK = {
    "scenarios": ["crossing_pedestrian"],
    "baselines": 1,
    "trials": 1,
    "policy_hz": 5,
    "faults": "f.yaml",
}
CATALOGUE = """\
defaults: false
kinds:
  sight: {unit: m, search: {mildest: 40, harshest: 0, step: 5}}
  broken: {code: 'mine.py:Broken'}
faults:
  <b>blind: {kind: sight, strength: 0}
  mild: {kind: sight, strength: 40}
  idle: {kind: blackout, options: {start_s: 999}}
  buggy: {kind: broken}
"""
BROKEN = "class Broken:\n    def __init__(self, strength, rng): ...\n    def see(self, *_): return 1 / 0\n"


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    root = write_project(tmp_path_factory.mktemp("a"), sources={}, audits={"toy": QUICK | {"search": True}})
    (root / "f.yaml").write_text(CATALOGUE.replace("broken: {", "blackout: {}\n  broken: {"))
    (root / "mine.py").write_text(BROKEN)
    return run_audits(root)


def test_a_blind_driver_hits_the_pedestrian_and_the_threshold_lies_between(audited):
    rows = sql(audited, "select fault, verdict, checks, split_part(actor, ' ', 1) from audit_verdicts")
    assert sorted(rows) == [
        ("<b>blind", "caught", ["collision_pedestrian"], "pedestrian"),
        ("buggy", "undecided", [], None),
        ("idle", "not_delivered", [], None),
        ("mild", "missed", [], None),
    ]
    ((noticed, unnoticed),) = sql(audited, "select noticed_at, unnoticed_at from audit_thresholds")
    outcomes = dict(sql(audited, "select strength, outcome from audit_runs where fault_kind = 'sight'"))
    assert (unnoticed - noticed, outcomes[noticed], outcomes[unnoticed]) == (5, "failed", "passed")


def test_runs_are_in_route_runs_and_in_no_leaderboard(audited):
    both = "source, route_id, fault, strength, trial"
    assert sql(audited, f"select {both}, success from route_runs order by all") == sql(
        audited, f"select {both}, outcome = 'passed' from audit_runs order by all"
    )
    columns = "outcome, driving_score, completion_percent, n_collisions, weight"
    rows = {row[0]: row[1:] for row in sql(audited, f"select fault, {columns} from route_runs")}
    assert rows[None] == ("success", 100, 100, 0, 0)
    assert rows["<b>blind"] == ("completed", 50, 100, 1, 0)
    assert rows["buggy"] == ("crashed", 0, 0, 0, 0)
    assert sql(audited, "select * from route_leaderboard") == []


@pytest.mark.slow
def test_a_fault_that_hangs_or_exits_is_unscored_and_blamed(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import contextlib, sys, time\n"
        "class Bad:\n"
        "    def __init__(self, strength, rng): self.hangs = strength\n"
        "    def act(self, t_s, control):\n"
        "        while self.hangs:\n"
        "            with contextlib.suppress(Exception): time.sleep(1)\n"
        "        sys.exit(0)\n"
    )
    (tmp_path / "f.yaml").write_text(
        "defaults: false\nkinds: {bad: {code: 'mine.py:Bad'}}\n"
        "faults: {hangs: {kind: bad}, exits: {kind: bad, strength: 0}}"
    )
    write_project(tmp_path, sources={}, audits={"a": QUICK | {"timeout_s": 4}})
    assert drivebench(tmp_path, "audit").status == 1
    assert sql(tmp_path, "select fault, error from audit_runs where outcome = 'unscored' order by all") == [
        ("exits", "The fault raised SystemExit(0)."),
        ("hangs", "The fault was stopped after 4 s."),
    ]


def test_the_recording_alone_gives_the_same_report(audited, tmp_path):
    shutil.copytree(audited / "audits" / "toy", tmp_path / "kept")
    run_audits(write_project(tmp_path, sources={}, audits={"toy": {"recording": "kept"}}), replay=True)
    section = audit_section(Project(audited))
    assert audit_section(Project(tmp_path)) == section
    assert len(section["audits"][0]["playbacks"]) == 2
    for path in (tmp_path / "kept" / "playback").iterdir():
        path.write_text("{}")
    assert audit_section(Project(tmp_path))["audits"][0]["playbacks"] == []


def test_a_plug_in_that_dies_under_a_fault_is_unscored(tmp_path):
    (tmp_path / "f.yaml").write_text("defaults: false\nfaults: {blind: {kind: sight, strength: 0}}")
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "from drivebench_pipeline.closed_loop.rollouts.driver import BuiltInDriver\n"
        "driver = BuiltInDriver()\n"
        "def drive(seen):\n"
        "    return driver(seen) if seen['actors'] or seen['step'] else os._exit(9)\n"
    )
    run_audits(
        write_project(tmp_path, sources={}, audits={"a": QUICK | {"policy": "mine.py:drive", "camera_hz": 0}})
    )
    assert sql(tmp_path, "select outcome from audit_runs order by all") == [("passed",), ("unscored",)]


@pytest.mark.slow
def test_flags_add_an_audit_and_then_change_it(tmp_path):
    (faults := tmp_path / "f.yaml").write_text("defaults: false\nfaults: {blind: {kind: sight, strength: 0}}")
    flags = ("--routes", 1, "--baselines", 1, "--trials", 1, "--policy-hz", 5, "--faults", faults)
    assert "Faults caught: blind" in drivebench(tmp_path, "audit", *flags).out
    assert "3 runs" in drivebench(tmp_path, "audit", "--trials", 2).out
    assert drivebench(tmp_path, "audit").out.startswith("Everything is up to date.")
    (name,) = Project(tmp_path).config.audits
    assert len((tmp_path / "audits" / name / "runs.jsonl").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("catalogue", "flags", "message"),
    [
        ("faults: {a: {kind: sigth}}", [], "line 1 (faults.a): unknown kind 'sigth'. Did you mean 'sight'?"),
        ("faults: {a: {kind: sight, strength: -1}}", [], "(faults.a.strength)"),
        ("faults: {a: {kind: noise, options: {x: 1}}}", [], "cannot be set up"),
        ("kinds: {k: {code: 'no.py:K'}}\nfaults: {a: {kind: k}}", [], "(kinds.k): names no file"),
        ("defaults: false", [], "gives 0 faults"),
        ("", ["--scenario", "cutin"], "Did you mean 'cut_in'?"),
        ("", ["--trials", 0], "--trials: "),
        ("", ["--policy-hz", 3], "--policy-hz: should divide"),
        ("", ["--policy", "no.py:drive"], "does not exist"),
        ("", ["--replay"], "cannot be used with other options"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_entry(tmp_path, catalogue, flags, message):
    (write_project(tmp_path, sources={}) / "f.yaml").write_text(catalogue)
    ran = drivebench(tmp_path, "audit", "--faults", tmp_path / "f.yaml", *flags)
    assert (ran.status, Project(tmp_path).config.audits) == (2, {})
    assert message in ran.err


@pytest.mark.browser
def test_the_report_plays_a_catch_clean_beside_faulty(audited):
    with browser_page(width=390) as page:
        page.goto(write_report(Project(audited)).index.as_uri())
        page.get_by_role("img", name="With <b>blind, from above").wait_for()
        assert page.locator(".playback .hit.unseen").count() == 1
        assert page.locator(".playback .hit:not(.unseen)").count() == 1
        opened_at = page.locator("output").inner_text()
        page.get_by_role("button", name="Play").click()
        page.locator("output", has_not_text=opened_at).wait_for()
        page.locator("button.verdict.undecided").click()
        assert "ZeroDivisionError" in page.locator(".audit-detail").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
