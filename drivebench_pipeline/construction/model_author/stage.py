"""What the model author's three stages share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from drivebench_pipeline.config.models import AskedModel
from drivebench_pipeline.construction.authors import model_author
from drivebench_pipeline.construction.model_author.context import shown_settings, with_room
from drivebench_pipeline.construction.model_author.structured import (
    Errand,
    Outcome,
    ask_structured,
    still_waiting,
)
from drivebench_pipeline.engine.stage import BlockStage, Deferral, Result, Unit
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.rules.book import rule_texts
from drivebench_pipeline.storage.durable import lack_of_room
from drivebench_pipeline.storage.manifests import Partition

P = TypeVar("P")
T = TypeVar("T")
AUTHOR = "author"
"""The entry's name in `spending`, `plan` and messages."""


@dataclass(frozen=True)
class Work(Generic[T]):
    errands: Mapping[str, Errand[T]]
    """Named as messages call them: "the graph"."""
    finish: Callable[[Mapping[str, Outcome[T]]], Result | Deferral]
    """Called once no reply is outstanding."""


class ModelAuthorStage(BlockStage[P]):
    prompts: ClassVar[tuple[str, ...]]

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        shown = shown_settings(project, partition, author_entry(project, partition))
        return {
            **shown,
            **self.made_from(project, partition),
            "driving rules": [*rule_texts(project).values()],
        }

    def made_from(self, project: Project, partition: Partition) -> dict[str, object]:
        """What all the units depend on."""
        prompts = [project.prompt(name) for name in self.prompts]
        return {"author's name": author_name(project, partition), "prompt": prompts}

    @abstractmethod
    def work(self, project: Project, partition: Partition, unit: Unit[P]) -> Work[Any] | Result:
        """What to ask for a unit; or its result, if nothing can be asked."""

    def compute(
        self, project: Project, partition: Partition, units: Sequence[Unit[P]]
    ) -> Iterator[Result | Deferral]:
        works = [(unit, _guarded(unit, self.work, project, partition, unit)) for unit in units]
        errands = [errand for _, work in works if isinstance(work, Work) for errand in work.errands.values()]
        entry, source = author_entry(project, partition), partition.source
        outcomes = iter(ask_structured(project, entry, errands, name=AUTHOR, stage=self.name, source=source))
        for done, (unit, work) in enumerate(works, start=1):
            if isinstance(work, Work):
                named = {what: next(outcomes) for what in work.errands}
                yield still_waiting(unit, named) or _guarded(unit, work.finish, named)
            else:
                yield work
            project.on_progress(f"{self.name} {partition}", done, len(units))


def failed(unit: Unit[Any], message: str) -> Result:
    return Result(unit.key, problems=[unit.problem("error", message)])


def _guarded(unit: Unit[Any], step: Callable[..., T], *arguments: object) -> T | Result:
    try:
        return step(*arguments)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # One bad sample must not sink the run.
        if lack_of_room(error):
            raise
        return failed(unit, f"{type(error).__name__}: {error}")


def author_entry(project: Project, partition: Partition) -> AskedModel:
    entry = model_author(project, partition.source)
    assert entry is not None, "only a model's partitions are handed to these stages"
    return with_room(entry)


def author_name(project: Project, partition: Partition) -> str:
    """For the `author` column. It is released, so a local model's path is cut to its last part."""
    entry = author_entry(project, partition)
    name = str(getattr(entry, "model", None) or f"{entry.kind} plug-in")
    return project.path(name).name if project.path(name).exists() or name.startswith("/") else name
