"""Which models answer which source, and the stages partitioned by model."""

from drivebench_pipeline.config.local import BaselineEntry
from drivebench_pipeline.domain.rows import Task
from drivebench_pipeline.domain.tasks import BenchmarkTask, benchmark_tasks
from drivebench_pipeline.engine.stage import P, Stage
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.benchmark import CF_TRAJECTORIES, QA
from drivebench_pipeline.storage.tables.logs import RECORDS

TASK_TABLES = (RECORDS, QA, CF_TRAJECTORIES)


def models_for(project: Project, source: str) -> list[str]:
    sources = catalog(project)
    return [
        name for name, entry in project.config.all_models.items() if sources.is_among(source, entry.sources)
    ]


def tasks_for(project: Project, model: str, source: str) -> list[Task]:
    """The kinds of task that a model takes on in a source."""
    entry = project.config.all_models[model]
    return entry.supported_tasks if isinstance(entry, BaselineEntry) else entry.tasks


def task_settings(project: Project, partition: Partition) -> dict[str, object]:
    """What `tasks_of` depends on besides `TASK_TABLES`."""
    return {
        "tasks": [tasks_for(project, partition.model, partition.source), project.config.scoring.task_options]
    }


def tasks_of(project: Project, partition: Partition) -> list[BenchmarkTask]:
    """What a model is asked in a block, and scored on."""
    lake, wanted = project.lake, tasks_for(project, partition.model, partition.source)
    tasks = benchmark_tasks(
        lake.read(RECORDS, partition),
        lake.read(QA, partition),
        lake.read(CF_TRAJECTORIES, partition),
        project.config.scoring.task_options,
    )
    return [task for task in tasks if task.task in wanted]


class ModelStage(Stage[P]):
    grain = "model_block"

    def partitions(self, project: Project, source: str) -> list[Partition]:
        models = models_for(project, source)
        return [
            Partition(source, block, model) for block in catalog(project).blocks(source) for model in models
        ]
