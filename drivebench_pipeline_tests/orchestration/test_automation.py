"""The sensor and the schedule, ticked by hand against a real instance."""

import importlib

import dagster as dg
import pytest

from drivebench_pipeline import definitions
from drivebench_pipeline.orchestration.instance import open_instance
from drivebench_pipeline.orchestration.partitions import DEFINITIONS, key_of, run_tags
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables import ALL_TABLES
from drivebench_pipeline_tests.support.commands import model_or_judge, run_pipeline, sql, synthetic_project
from drivebench_pipeline_tests.support.openai_server import OpenAIServer

pytestmark = pytest.mark.slow


class Daemon:
    def __init__(self, root, instance, server):
        self.root, self.instance, self.server, self.cursor = root, instance, server, None
        self.defs = importlib.reload(definitions).defs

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
        return result

    def settle(self):
        """Tick until nothing is launched, and return the assets that were materialised."""
        materialised = []
        while requests := self.tick().run_requests:
            for request in requests:
                result = self.defs.resolve_job_def(request.job_name).execute_in_process(
                    instance=self.instance, asset_selection=request.asset_selection, tags=request.tags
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

    daemon.configure(automation={"spend": True}, budget_usd=0.0001)
    daemon.settle()
    assert daemon.server.requests == []

    daemon.configure(automation={"spend": True}, budget_usd=1000)
    daemon.settle()
    assert sql(daemon.root, "SELECT n_missing, partial FROM leaderboard WHERE model = 'm'") == [(0, False)]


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
    assert specs.keys() == {table.name for table in ALL_TABLES}
    assert all(spec.description and spec.metadata["dagster/column_schema"].columns for spec in specs.values())

    daemon.configure(models={})
    daemon.settle()
    metadata = daemon.instance.get_latest_materialization_event(
        dg.AssetKey("qa")
    ).asset_materialization.metadata
    assert [(metadata["dagster/row_count"].value,)] == sql(daemon.root, "SELECT count(*) FROM qa")
    assert "SAMPLED_0" in metadata["preview"].value
    check = daemon.instance.get_latest_asset_check_evaluation_record(
        dg.AssetCheckKey(dg.AssetKey("qa"), "answerable")
    )
    assert check.status.value == "SUCCEEDED"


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
