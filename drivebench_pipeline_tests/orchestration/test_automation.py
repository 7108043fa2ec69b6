"""The sensor and the schedule, ticked by hand against a real instance."""

import importlib

import dagster as dg
import pytest

from drivebench_pipeline import definitions
from drivebench_pipeline.construction.questions.stages import SimulatedQuestions
from drivebench_pipeline.orchestration.instance import open_instance
from drivebench_pipeline.orchestration.partitions import DEFINITIONS, key_of, run_tags
from drivebench_pipeline.orchestration.resources import AUTOMATED_TAG
from drivebench_pipeline.pipeline.tables import ALL_TABLES
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline_tests.support.commands import (
    SOURCES,
    drive,
    model_or_judge,
    run_pipeline,
    sql,
    synthetic_project,
)
from drivebench_pipeline_tests.support.loopback import Fault
from drivebench_pipeline_tests.support.openai_server import OpenAIServer

pytestmark = pytest.mark.slow


class Daemon:
    def __init__(self, root, instance, server):
        self.root, self.instance, self.server, self.cursor = root, instance, server, None
        self.defs, self.reported = importlib.reload(definitions).defs, {}

    def configure(self, **config):
        entry = self.server.entry(preset="text_only", tasks=["qa"], price={"input": 100, "output": 100})
        synthetic_project(self.root, [0], **{"models": {"m": entry}, "judge": entry} | config)

    def write_rubric(self, text):
        (self.root / "prompts").mkdir(exist_ok=True)
        (self.root / "prompts" / "judge.md").write_text(text)

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
        result = self.defs.resolve_sensor_def("refresh_stale").evaluate_tick(context)
        self.cursor = result.cursor
        self.reported |= {event.asset_key.path[0]: event.metadata for event in result.asset_events}
        return result

    def check(self, table, name):
        key = dg.AssetCheckKey(dg.AssetKey(table), name)
        return self.instance.get_latest_asset_check_evaluation_record(key).status.value

    def failed_jobs(self):
        return [run.job_name for run in self.instance.get_runs() if not run.is_success]

    def settle(self):
        """Tick until nothing is launched, and return the assets that were materialised."""
        materialised = []
        while requests := self.tick().run_requests:
            for request in requests:
                result = self.defs.resolve_job_def(request.job_name).execute_in_process(
                    instance=self.instance,
                    asset_selection=request.asset_selection,
                    tags=request.tags,
                    raise_on_error=False,
                )
                materialised += [
                    e.asset_key.to_user_string() for e in result.get_asset_materialization_events()
                ]
        return materialised


@pytest.fixture
def daemon(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIVEBENCH_PROJECT", str(tmp_path))
    with OpenAIServer(reply=model_or_judge) as server, open_instance(tmp_path) as instance:
        yield Daemon(tmp_path, instance, server)


def test_editing_the_rubric_only_rejudges_and_reverting_it_is_free(daemon):
    daemon.configure(automation={"spend": True})
    daemon.write_rubric("Be kind.")
    run_pipeline(daemon.root)
    assert daemon.settle() == []
    n_calls = len(daemon.server.calls)

    daemon.write_rubric("Be harsh.")
    assert daemon.settle() == ["judged_scores"]
    assert sql(daemon.root, "SELECT DISTINCT score FROM judged_scores") == [(0,)]
    assert all(call.schema for call in daemon.server.calls[n_calls:])
    n_calls = len(daemon.server.calls)

    daemon.write_rubric("Be kind.")
    assert daemon.settle() == ["judged_scores"]
    assert sql(daemon.root, "SELECT DISTINCT score FROM judged_scores") == [(2,)]
    assert len(daemon.server.calls) == n_calls
    assert sql(daemon.root, "SELECT count(*) FROM spending") == [(n_calls,)]


def test_automation_spends_only_when_allowed_and_within_the_budget(daemon):
    daemon.configure()
    assert {"records", "scores", "leaderboard"} <= set(daemon.settle())
    assert daemon.server.requests == []
    assert sql(
        daemon.root, "SELECT DISTINCT severity, message LIKE '%spend: true%' FROM problems WHERE model = 'm'"
    ) == [("warning", True)]
    assert (daemon.check("predictions", "nothing_left_undone"), daemon.failed_jobs()) == ("FAILED", [])
    assert "spend: true" in daemon.reported["problems"]["preview"].value

    daemon.configure(automation={"spend": True}, budget_usd=0.0001)
    daemon.settle()
    assert daemon.server.requests == []

    daemon.configure(automation={"spend": True}, budget_usd=1000)
    daemon.settle()
    assert sql(daemon.root, "SELECT n_missing, partial FROM leaderboard WHERE model = 'm'") == [(0, False)]
    assert daemon.check("predictions", "nothing_left_undone") == "SUCCEEDED"
    [(cost_usd,)] = sql(daemon.root, "SELECT sum(cost_usd) FROM spending")
    assert daemon.reported["spending"]["cost_usd"].value == pytest.approx(cost_usd) != 0


def test_failed_items_fail_their_run_and_a_revert_turns_a_red_asset_green(daemon):
    def judged():
        keys = [key_of(Partition("toy", "b0000", "m"))]
        found = daemon.instance.get_status_by_partition(
            dg.AssetKey("judged_scores"), keys, DEFINITIONS["model_block"]
        )
        return found[keys[0]].name

    daemon.configure(automation={"spend": True})
    daemon.write_rubric("Be kind.")
    run_pipeline(daemon.root)
    daemon.write_rubric("Be harsh.")
    [request] = daemon.tick().run_requests
    daemon.configure(automation={"spend": True}, budget=1)
    job = daemon.defs.resolve_job_def("judge")
    job.execute_in_process(instance=daemon.instance, tags=request.tags, raise_on_error=False)
    assert judged() == "FAILED"
    daemon.configure(automation={"spend": True})
    daemon.write_rubric("Be kind.")
    assert (daemon.settle(), judged()) == (["judged_scores"], "MATERIALIZED")

    daemon.server.reply = lambda call: Fault(400, "No such model.")
    daemon.write_rubric("Be fair.")
    daemon.settle()
    assert (daemon.failed_jobs(), daemon.check("judged_scores", "no_failed_items")) == (
        ["judge"] * 2,
        "FAILED",
    )
    assert "No such model." in daemon.reported["problems"]["preview"].value


def test_a_launched_run_stops_where_a_terminal_would_ask(daemon, monkeypatch):
    dear = {"m": daemon.server.entry(preset="text_only", tasks=["qa"], price={"input": 1e4, "output": 1e4})}
    daemon.configure(models=dear, judge=None, automation={"spend": True})
    run_pipeline(daemon.root, may_request=False)
    (request,) = daemon.tick().run_requests
    for tags in (request.tags, {k: v for k, v in request.tags.items() if k != AUTOMATED_TAG}):
        with pytest.raises(dg.Failure, match=r"more than \$5"):
            daemon.defs.resolve_job_def("evaluate").execute_in_process(instance=daemon.instance, tags=tags)
    assert daemon.server.requests == []

    run_pipeline(daemon.root, yes=True)
    monkeypatch.setattr(SimulatedQuestions, "version", SimulatedQuestions.version + 1)
    assert "asks before replacing them" in daemon.tick().skip_message
    with pytest.raises(dg.Failure, match="asks before replacing them"):
        job = daemon.defs.resolve_job_def("write_questions")
        job.execute_in_process(instance=daemon.instance, partition_key="toy/b0000")


def test_the_sensor_reports_a_broken_configuration_and_can_be_switched_off(daemon):
    daemon.configure(budget=1)
    assert "Did you mean 'budget_usd'?" in daemon.tick().skip_message
    daemon.configure(automation={"enabled": False})
    assert daemon.settle() == []
    assert daemon.instance.get_dynamic_partitions("blocks") == ["toy/b0000"]


def test_the_schedule_does_what_the_sensor_missed_without_spending(daemon):
    daemon.configure()
    schedule = daemon.defs.resolve_schedule_def("daily_refresh")
    with Project(daemon.root).store.writers.alone():
        skipped = schedule.evaluate_tick(dg.build_schedule_context(daemon.instance))
    assert skipped.skip_message == "A run is in progress."
    (request,) = schedule.evaluate_tick(dg.build_schedule_context(daemon.instance)).run_requests
    daemon.defs.resolve_job_def("refresh_all").execute_in_process(instance=daemon.instance, tags=request.tags)
    assert sql(daemon.root, "SELECT count(*) > 0 FROM leaderboard") == [(True,)]
    assert daemon.server.requests == []

    run_pipeline(daemon.root)
    assert schedule.evaluate_tick(dg.build_schedule_context(daemon.instance)).skip_message == "Up to date."


def test_every_table_is_a_described_asset_with_schema_preview_and_checks(daemon):
    dg.Definitions.validate_loadable(daemon.defs)
    specs = {spec.key.to_user_string(): spec for spec in daemon.defs.resolve_all_asset_specs()}
    assert all(spec.description for spec in specs.values())
    assert all(specs[table.name].metadata["dagster/column_schema"].columns for table in ALL_TABLES)

    daemon.configure(models={})
    daemon.settle()
    metadata = daemon.instance.get_latest_materialization_event(
        dg.AssetKey("qa")
    ).asset_materialization.metadata
    assert [(metadata["dagster/row_count"].value,)] == sql(daemon.root, "SELECT count(*) FROM qa")
    assert "SAMPLED_0" in metadata["preview"].value
    assert daemon.check("qa", "answerable") == "SUCCEEDED"
    recorded = "SELECT model, n_correct FROM leaderboard_history WHERE run = (SELECT max(run) FROM runs)"
    assert sql(daemon.root, recorded) == sql(daemon.root, "SELECT model, n_correct FROM leaderboard") != []
    assert "| `accuracy` |" in daemon.reported["leaderboard_history"]["preview"].value
    for table, column in [("scores", "correct"), ("leaderboard", "accuracy")]:
        records = daemon.instance.fetch_materializations(dg.AssetKey(table), limit=10).records
        shown = [record.asset_materialization.metadata for record in records]
        previews = [metadata["preview"].value for metadata in shown if "preview" in metadata]
        assert previews and all(f"| `{column}` |" in preview for preview in previews)


def test_a_partition_keeps_its_data_version_until_its_own_rows_change(daemon):
    def version_after_a_run(partition):
        result = daemon.defs.resolve_job_def("build").execute_in_process(
            instance=daemon.instance, asset_selection=[dg.AssetKey("records")], partition_key=partition
        )
        [event] = result.get_asset_materialization_events()
        return event.materialization.tags["dagster/data_version"]

    daemon.configure(models={}, sources=SOURCES | {"other": {"kind": "nuscenes", "path": "other"}})
    write_nuscenes([drive(0)], daemon.root / "other", images=False)
    daemon.instance.add_dynamic_partitions("blocks", ["toy/b0000", "other/b0000"])
    toy, other = map(version_after_a_run, ["toy/b0000", "other/b0000"])
    write_nuscenes([drive(1)], daemon.root / "other", images=False)
    assert version_after_a_run("other/b0000") != other
    assert version_after_a_run("toy/b0000") == toy


def test_range_runs_cover_exactly_the_stale_partitions(daemon):
    daemon.instance.add_dynamic_partitions("blocks", [f"s/b{n}" for n in range(5)])
    daemon.instance.add_dynamic_partitions("models", ["a", "b", "c"])
    stale = {Partition("s", f"b{n}", model) for n in (0, 1, 2, 4) for model in "ab"} | {
        Partition("s", "b3", "c")
    }
    covered, runs = [], run_tags(daemon.instance, "model_block", stale)
    for tags in runs:
        ends = [
            tags.get("dagster/partition") or tags[f"dagster/asset_partition_range_{end}"]
            for end in ("start", "end")
        ]
        covered += DEFINITIONS["model_block"].get_partition_keys_in_range(
            dg.PartitionKeyRange(*ends), daemon.instance
        )
    assert (sorted(covered), len(runs)) == (sorted(map(key_of, stale)), 3)
