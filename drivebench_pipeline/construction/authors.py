"""Who writes a source's graphs and questions: the simulator, a model, or the release that they came in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, Literal

from drivebench_pipeline.config.models import AskedModel
from drivebench_pipeline.construction.questions.own_types import own_types_settings
from drivebench_pipeline.construction.records import UnreadSample, scene_hashes, unread_samples
from drivebench_pipeline.construction.selection.choice import chosen_in
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Problem, Table, by_sample
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_BLOCK, Deferral, P, Result, Stage, Unit, compute_each
from drivebench_pipeline.engine.staleness import input_hash
from drivebench_pipeline.project import Context
from drivebench_pipeline.sources.base import Part
from drivebench_pipeline.sources.catalog import catalog, is_imported


def model_author(project: Context, source: str) -> AskedModel | None:
    """The model that writes this source's graphs and questions; None for the simulator or a release."""
    author = project.config.author
    if isinstance(author, str) or is_imported(project, source):
        return None
    return author if catalog(project).is_among(source, author.sources) else None


class Author(ABC, Generic[P]):
    """Writes one table for sources that are built from logs. The methods are those of `Stage`."""

    name: ClassVar[str]
    """It is hashed into the lake with the version, so it must never change."""
    version: ClassVar[int]
    table: ClassVar[Table[Any]]
    reads: ClassVar[tuple[Table[Any], ...]]
    consults: ClassVar[tuple[Table[Any], ...]] = ()
    prompts: ClassVar[tuple[str, ...]] = ()
    unit_cost_s: ClassVar[float] = 0.0

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {}

    @abstractmethod
    def units(self, inputs: Inputs) -> Iterable[Unit[P]]: ...

    def compute(self, inputs: Inputs, units: Sequence[Unit[P]]) -> Iterable[Result | Deferral]:
        return compute_each(inputs, units, self.compute_one)

    def compute_one(self, inputs: Inputs, unit: Unit[P]) -> Result:
        raise NotImplementedError(f"{self.name} defines neither compute nor compute_one")


class AuthoredStage(Stage[Any]):
    """Fills one table from the simulator or the author model, or with a release's rows as published."""

    version = 1
    partitioning = PER_BLOCK
    reads_files = ("sources",)
    stamps = ("images",)
    unit_columns = SAMPLE_KEY
    sends_requests = True

    def __init__(
        self,
        simulator: Author[Any],
        model: Author[Any],
        released: Literal["graphs", "questions", "trajectories"],
        doubts: Callable[[Unit[Any]], list[Problem]] | None = None,
    ) -> None:
        """`released` names a released scene's rows for this table, and `doubts` gives warnings about them."""
        self._simulator, self._model, self._released, self._doubts = simulator, model, released, doubts
        self.name, self.writes, self.prompts = simulator.table.name, (simulator.table,), model.prompts
        self.reads = tuple(dict.fromkeys(simulator.reads + model.reads))
        self.consults = tuple(dict.fromkeys(simulator.consults + model.consults))

    def __reduce__(self) -> tuple[object, ...]:
        """A table is known by its identity, so a worker process makes the stage again."""
        return AuthoredStage, (self._simulator, self._model, self._released, self._doubts)

    @property
    def code_version(self) -> str:
        return f"{self.version}.{self._simulator.version}.{self._model.version}"

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        if is_imported(inputs, inputs.source):
            return {"release": scene_hashes(inputs)}
        author = self._author(inputs)
        return {"author": (author.name, author.version), **author.settings(inputs)}

    def units(self, inputs: Inputs) -> Iterable[Unit[Any]]:
        if is_imported(inputs, inputs.source):
            part: Part = "graphs" if self._released == "graphs" else "questions"
            scenes = catalog(inputs).source(inputs.source).read_part(list(scene_hashes(inputs)), part)
            samples = by_sample(row for scene in scenes for row in getattr(scene, self._released))
            return [Unit(key, {"release": rows}, rows) for key, rows in samples.items()]
        author = self._author(inputs)
        common = {"author": (author.name, author.version)}
        return [replace(unit, made_from={**common, **unit.made_from}) for unit in author.units(inputs)]

    def lists_by_sample(self, inputs: Inputs) -> bool:
        return not is_imported(inputs, inputs.source) and self._author(inputs) is self._simulator

    def compute(self, inputs: Inputs, units: Sequence[Unit[Any]]) -> Iterable[Result | Deferral]:
        if is_imported(inputs, inputs.source):
            return [
                Result(unit.key, {self.writes[0]: unit.payload}, self._doubts(unit) if self._doubts else [])
                for unit in units
            ]
        return self._author(inputs).compute(inputs, units)

    def may_send(self, inputs: Inputs) -> bool:
        return model_author(inputs, inputs.source) is not None

    def unit_cost_s(self, inputs: Inputs) -> float:
        return 0.0 if is_imported(inputs, inputs.source) else self._author(inputs).unit_cost_s

    def has_other_version(self, inputs: Inputs) -> bool:
        """The author's name and version are stored as one hash, and a change of author is no upgrade."""
        author, manifest = self._author(inputs), inputs.manifest()
        earlier = {input_hash((author.name, version)) for version in range(author.version)}
        return manifest is not None and manifest.inputs.get("author") in earlier

    def _author(self, inputs: Inputs) -> Author[Any]:
        return self._model if model_author(inputs, inputs.source) else self._simulator


def question_settings(inputs: Inputs) -> Mapping[str, object]:
    """What either author's questions depend on: the block's selected samples, the cameras and any plug-in."""
    chosen = chosen_in(inputs, inputs.partition)
    return {
        "selection": None if chosen is None else sorted(chosen),
        "cameras": inputs.config.questions.cameras,
        **own_types_settings(inputs),
    }


def samples_to_ask(inputs: Inputs) -> list[tuple[UnreadSample, Graph]]:
    """The samples that get questions: selected ones whose graph is in use."""
    graphs = {graph.sample_key: graph for graph in inputs.rows(VERIFIED_GRAPHS)}
    chosen = chosen_in(inputs, inputs.partition)
    return [
        (sample, graph)
        for key, sample in unread_samples(inputs, inputs.partition).items()
        if (graph := graphs.get(key)) and (chosen is None or key in chosen)
    ]
