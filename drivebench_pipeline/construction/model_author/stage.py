"""What the model author's three stages share."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeVar

from drivebench_pipeline.config.kinds import AskedModel
from drivebench_pipeline.construction.authors import model_author
from drivebench_pipeline.construction.model_author.shown import shown_settings, with_room
from drivebench_pipeline.construction.model_author.structured import Errand, Outcome, ask_structured
from drivebench_pipeline.engine.stage import BlockStage
from drivebench_pipeline.project import Project
from drivebench_pipeline.rules.files import rule_texts
from drivebench_pipeline.storage.manifests import Partition

P = TypeVar("P")
T = TypeVar("T")
AUTHOR = "author"
"""The entry's name in `spending`, `plan` and messages."""


class ModelAuthorStage(BlockStage[P]):
    prompts: ClassVar[tuple[str, ...]]

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        return shown_settings(project, partition, author_entry(project, partition)) | {
            "author's name": author_name(project, partition),
            "prompt": [project.prompt(name) for name in self.prompts],
            "driving rules": list(rule_texts(project).values()),
        }

    def ask(self, project: Project, partition: Partition, errands: Sequence[Errand[T]]) -> list[Outcome[T]]:
        entry = author_entry(project, partition)
        return ask_structured(project, entry, errands, name=AUTHOR, stage=self.name, source=partition.source)


def author_entry(project: Project, partition: Partition) -> AskedModel:
    entry = model_author(project, partition.source)
    assert entry is not None, "only a model's partitions are handed to these stages"
    return with_room(entry)


def author_name(project: Project, partition: Partition) -> str:
    """For the `author` column. It is released, so a local model's path is cut to its last part."""
    entry = author_entry(project, partition)
    name = str(getattr(entry, "model", None) or f"{entry.kind} plug-in")
    return project.path(name).name if entry.kind == "transformers" and project.path(name).exists() else name
