"""What orchestration costs for each asset-partition, beside Dagster assets that do nothing."""

import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.built_project import built_project, compile_package
from benchmarks.full_size import QUICK_SCENES
from benchmarks.large_release import USUAL_SCENES
from benchmarks.measuring import Bench, Ratio, cost_of, main


def orchestration(bench: Bench) -> Iterator[Ratio]:
    """Processor time of one range run of `evaluate` over partitions that are up to date, which leaves all but
    the stages' own work: staleness, previews, checks and events. The peer is a chain of as many assets.
    """
    compile_package()
    built = built_project(bench, (QUICK_SCENES if bench.quick else USUAL_SCENES) // 10)
    with bench.scratch() as scratch:
        project = shutil.copytree(built.folder, scratch / "project")
        ours_s, n_assets, n_partitions = _in_child(f"ours({str(project)!r})")
        (peer_s,) = _in_child(f"no_ops({str(scratch)!r}, {n_assets:.0f}, {n_partitions:.0f})")
    ours_ms, peer_ms = (1000 * time_s / n_assets / n_partitions for time_s in (ours_s, peer_s))
    what = f"Overhead for each of {n_assets:.0f} × {n_partitions:.0f} asset-partitions, beside no-op assets"
    yield Ratio(what, ours_ms / peer_ms, f"{ours_ms:.1f} ms; {peer_ms:.1f} ms", at_most=2)


def _in_child(call: str) -> list[float]:
    output = cost_of(
        [sys.executable, "-c", f"from benchmarks import overhead; print(*overhead.{call})"]
    ).output
    return [float(word) for word in output.splitlines()[-1].split()]


def ours(root: str) -> tuple[float, int, int]:
    from drivebench_pipeline.orchestration.assets import asset_keys, check_inputs_once
    from drivebench_pipeline.orchestration.instance import open_instance
    from drivebench_pipeline.orchestration.runner import Runner
    from drivebench_pipeline.pipeline.scope import Work, partitions_in_scope
    from drivebench_pipeline.pipeline.stages import EVALUATE
    from drivebench_pipeline.pipeline.writing import writing
    from drivebench_pipeline.project import Project

    with Project(Path(root)) as project, open_instance(project.root) as instance, writing(project):
        check_inputs_once(project)
        stages = tuple(stage for stage in EVALUATE.stages if partitions_in_scope(project, stage))
        partitions = frozenset(partitions_in_scope(project, stages[0]))
        started_s = time.process_time()
        outcomes = Runner(project, instance).run(Work(EVALUATE, stages, partitions))
        time_s = time.process_time() - started_s
    if any(outcome.computed for outcome in outcomes.values()):
        raise RuntimeError("the project was not up to date")
    return time_s, len(asset_keys(stages)), len(partitions)


def _nothing() -> None:
    """The annotation tells Dagster that there is no output to store."""


def no_ops(home: str, n_assets: int, n_partitions: int) -> tuple[float]:
    import dagster as dg

    keys, partitions = [f"p{n}" for n in range(n_partitions)], dg.DynamicPartitionsDefinition(name="keys")
    with dg.DagsterInstance.local_temp(home) as instance:
        instance.add_dynamic_partitions("keys", keys)
        started_s = time.process_time()
        assets = [
            dg.asset(
                name=f"a{n}",
                deps=[f"a{n - 1}"] if n else [],
                partitions_def=partitions,
                backfill_policy=dg.BackfillPolicy.single_run(),
            )(_nothing)
            for n in range(n_assets)
        ]
        span = {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
        quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
        dg.materialize(assets, instance=instance, tags=span, run_config=quiet)
        return (time.process_time() - started_s,)


if __name__ == "__main__":
    main(orchestration=orchestration)
