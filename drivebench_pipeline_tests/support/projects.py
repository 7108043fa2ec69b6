"""Projects for tests, run through the engine alone, without Dagster."""

import yaml

from drivebench_pipeline.engine.refresh import RefreshCounts, refresh
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.sources.catalog import catalog


def write_project(root, **config):
    root.mkdir(parents=True, exist_ok=True)
    (root / "drivebench.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return root


def run_stages(root, stages, **options):
    """Refresh every partition of these stages, and return each stage's outcome by name."""
    outcomes = {stage.name: RefreshCounts() for stage in stages}
    with Project(root, RunOptions(**options)) as project, project.lake.store.writers.alone():
        for source in catalog(project).names:
            catalog(project).save_blocks(source)
            for stage in stages:
                for partition in stage.partitions(project, source):
                    outcomes[stage.name].add(refresh(project, stage, partition))
    return outcomes


def stored(root, table):
    return Project(root).lake.read(table)
