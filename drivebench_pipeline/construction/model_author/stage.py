"""What the model author's three stages share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from drivebench_pipeline.config.models import AskedModel
from drivebench_pipeline.construction.authors import Author, model_author
from drivebench_pipeline.construction.model_author.context import (
    SampleContext,
    context_settings,
    sample_contexts,
    with_room,
)
from drivebench_pipeline.construction.model_author.structured import (
    StructuredRequest,
    StructuredResult,
    ask_structured,
    still_waiting,
)
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.tables import SampleKey
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, Result, Unit, guarded
from drivebench_pipeline.project import Context
from drivebench_pipeline.rules.book import rule_texts

P = TypeVar("P")
T = TypeVar("T")
AUTHOR = "author"
"""The entry's name in `spending`, `plan` and messages."""


@dataclass(frozen=True)
class UnitRequests(Generic[T]):
    """What to ask for one unit, and how to make its result of the replies."""

    requests: Mapping[str, StructuredRequest[T]]
    """Named as messages call them: "the graph"."""
    finish: Callable[[Mapping[str, StructuredResult[T]]], Result | Deferral]
    """Called once no reply is outstanding."""


class ModelAuthor(Author[P]):
    """An author that shows each sample to a model, and checks its replies."""

    own_prompts: ClassVar[tuple[str, ...]]
    """Its `prompts` without those that show a sample."""

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        rules = {"driving rules": [*rule_texts(inputs).values()]}
        return context_settings(inputs, author_entry(inputs, inputs.source)) | self._made_from(inputs) | rules

    def contexts(self, inputs: Inputs, samples: Sequence[Sample]) -> dict[SampleKey, SampleContext]:
        """What the model is shown of each sample. Each `made_from` also has the author's name and prompts."""
        found = sample_contexts(inputs, inputs.partition, author_entry(inputs, inputs.source), samples)
        common = self._made_from(inputs)
        return {key: replace(one, made_from={**one.made_from, **common}) for key, one in found.items()}

    @abstractmethod
    def requests_for(self, inputs: Inputs, unit: Unit[P]) -> UnitRequests[Any] | Result:
        """What to ask for a unit; or its result, if nothing can be asked."""

    def compute(self, inputs: Inputs, units: Sequence[Unit[P]]) -> Iterator[Result | Deferral]:
        plans = [(unit, guarded(unit, partial(self.requests_for, inputs, unit))) for unit in units]
        asks = [one for _, plan in plans if isinstance(plan, UnitRequests) for one in plan.requests.values()]
        outcomes = iter(ask_structured(inputs, author_entry(inputs, inputs.source), asks, AUTHOR))
        for unit, plan in inputs.with_progress(plans):
            if isinstance(plan, UnitRequests):
                named = {what: next(outcomes) for what in plan.requests}
                yield still_waiting(unit, named) or guarded(unit, partial(plan.finish, named))
            else:
                yield plan

    def _made_from(self, inputs: Inputs) -> dict[str, object]:
        return {"author's name": author_name(inputs), "prompt": [inputs.prompt(p) for p in self.own_prompts]}


def author_entry(project: Context, source: str) -> AskedModel:
    """The entry of the model that writes this source."""
    entry = model_author(project, source)
    assert entry is not None, "only a model's partitions are handed to these stages"
    return with_room(entry)


def author_name(inputs: Inputs) -> str:
    """The model's name for the `author` column. That is released, so a path is cut to its last part."""
    entry = author_entry(inputs, inputs.source)
    name = str(getattr(entry, "model", None) or f"{entry.kind} plug-in")
    return inputs.path(name).name if inputs.path(name).exists() or name.startswith("/") else name
