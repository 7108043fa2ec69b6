"""Which models answer which source, and the stages partitioned by model."""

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


def task_settings(project: Project, partition: Partition) -> dict[str, object]:
    """What `tasks_of` depends on besides `TASK_TABLES`."""
    return {"tasks": [project.config.all_models[partition.model].tasks, project.config.scoring.task_options]}


def tasks_of(project: Project, partition: Partition) -> list[BenchmarkTask]:
    """What a model is asked in a block, and scored on."""
    lake, wanted = project.lake, project.config.all_models[partition.model].tasks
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
