"""The half of a `Benchmark` that getting responses needs: prompts, baselines and stored outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from drivebench_pipeline.config.sources import benchmark_class
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.files.tables import PlacedRow
from drivebench_pipeline.models.prompting import Prompter
from drivebench_pipeline.project import Project, ProjectReader, service
from drivebench_pipeline.sources.base import Source
from drivebench_pipeline.sources.catalog import catalog

if TYPE_CHECKING:
    from drivebench_pipeline.models.presets import Preset

BLIND_BASELINES = ("random", "most_frequent")


@dataclass(frozen=True)
class ResultsFile:
    """A file of stored outputs in a benchmark's own layout."""

    rows: Sequence[PlacedRow]
    common: Json
    """Values that hold for every row."""
    run: Mapping[str, str]
    """The settings that the model ran with, on which all of an entry's files must agree."""


class Asking:
    """How one source's questions reach a model, or are found in its stored outputs. Subclass `Benchmark`."""

    prompts: ClassVar[tuple[str, ...]] = ()
    """The names of its own prompts, each a `prompts/<name>.md`. Editing one makes its answers stale."""
    has_tracks: ClassVar[bool] = True
    """Whether its samples have a state to forecast from. If not, only the blind baselines answer."""
    compares_wording: ClassVar[bool] = True
    """Whether an answer is refused if the question that is stored with it is not today's."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @property
    def stored_split(self) -> str | None:
        """Its name among sources that ask other things under the same ids. An answer may suit only one."""
        return None

    def prompter(self, project: ProjectReader, preset: "Preset") -> Prompter:
        """What words the requests of a model with this preset."""
        return Prompter(project, preset)

    def check(self, project: ProjectReader, source: str) -> None:
        """Raise `InputError` before a run starts, if the source could not be asked or scored."""

    def stored_scenes(self, scene_ids: Iterable[str]) -> Iterable[str]:
        """Every `scene_id` under which stored outputs may answer these scenes. Letter case does not count."""
        return (name for scene_id in scene_ids for name in _spellings(scene_id))

    def stored_ids(self, task: BenchmarkTask) -> Iterable[tuple[str, str, str]]:
        """Every scene, sample and question id under which stored outputs may answer a task."""
        ids = {task.question_id, (task.question and task.question.original_id) or task.question_id}
        return ((scene, task.sample_id, name) for scene in _spellings(task.scene_id) for name in ids)

    # Stored outputs are read before it is known which source they answer, so every benchmark is asked.

    @classmethod
    def identify(cls, values: Json, file: Path) -> Json | None:
        """A stored row's three ids, and any other value to put right, if it is in this benchmark's own form.

        `values` has the columns that were recognised under our names, and the others under their own.
        """
        return None

    @classmethod
    def read_results(cls, file: Path) -> ResultsFile | None:
        """A file of stored outputs, if it is in this benchmark's own layout and no plain table."""
        return None

    @classmethod
    def results_files(cls, folder: Path) -> list[Path]:
        """The files in that layout which lie directly in a folder."""
        return []


@service
def asking_for(project: Project, source: str) -> Asking:
    """A source's `Benchmark`, as far as this layer knows it."""
    sources = catalog(project)
    benchmark: Asking = benchmark_class(type(sources.entry(source)))(sources.source(source))
    return benchmark


def _spellings(scene_id: str) -> set[str]:
    """A scene's id, with and without its dataset."""
    return {scene_id, scene_id.partition("-")[2]}
