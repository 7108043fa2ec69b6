"""What the model author's three stages share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from drivebench_pipeline.config.models import AskedModel
from drivebench_pipeline.construction.authors import Author, model_author
from drivebench_pipeline.construction.model_author.context import context_settings, with_room
from drivebench_pipeline.construction.model_author.structured import (
    StructuredRequest,
    StructuredResult,
    ask_structured,
    still_waiting,
)
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, Result, Unit, guarded
from drivebench_pipeline.project import Context
from drivebench_pipeline.rules.book import rule_texts
from drivebench_pipeline.storage.manifests import Partition

P = TypeVar("P")
T = TypeVar("T")
AUTHOR = "author"
"""The entry's name in `spending`, `plan` and messages."""


@dataclass(frozen=True)
class UnitRequests(Generic[T]):
    errands: Mapping[str, StructuredRequest[T]]
    """Named as messages call them: "the graph"."""
    finish: Callable[[Mapping[str, StructuredResult[T]]], Result | Deferral]
    """Called once no reply is outstanding."""


class ModelAuthor(Author[P]):
    """An author that shows each sample to a model, and checks its replies."""

    own_prompts: ClassVar[tuple[str, ...]]
    """Its `prompts` without those that show a sample."""

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        shown = context_settings(inputs, author_entry(inputs, inputs.partition))
        return {
            **shown,
            **self.made_from(inputs),
            "driving rules": [*rule_texts(inputs).values()],
        }

    def made_from(self, inputs: Inputs) -> dict[str, object]:
        """What all the units depend on."""
        prompts = [inputs.prompt(name) for name in self.own_prompts]
        return {"author's name": author_name(inputs), "prompt": prompts}

    @abstractmethod
    def work(self, inputs: Inputs, unit: Unit[P]) -> UnitRequests[Any] | Result:
        """What to ask for a unit; or its result, if nothing can be asked."""

    def compute(self, inputs: Inputs, units: Sequence[Unit[P]]) -> Iterator[Result | Deferral]:
        works = [(unit, guarded(unit, partial(self.work, inputs, unit))) for unit in units]
        errands = [
            errand for _, work in works if isinstance(work, UnitRequests) for errand in work.errands.values()
        ]
        entry, source = author_entry(inputs, inputs.partition), inputs.source
        outcomes = iter(
            ask_structured(inputs, entry, errands, name=AUTHOR, stage=inputs.stage_name, source=source)
        )
        for unit, work in inputs.with_progress(works):
            if isinstance(work, UnitRequests):
                named = {what: next(outcomes) for what in work.errands}
                yield still_waiting(unit, named) or guarded(unit, partial(work.finish, named))
            else:
                yield work


def author_entry(project: Context, partition: Partition) -> AskedModel:
    entry = model_author(project, partition.source)
    assert entry is not None, "only a model's partitions are handed to these stages"
    return with_room(entry)


def author_name(inputs: Inputs) -> str:
    """For the `author` column. It is released, so a local model's path is cut to its last part."""
    entry = author_entry(inputs, inputs.partition)
    name = str(getattr(entry, "model", None) or f"{entry.kind} plug-in")
    return inputs.path(name).name if inputs.path(name).exists() or name.startswith("/") else name
