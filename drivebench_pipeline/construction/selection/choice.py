"""A source's budget and its pinned choice of samples, which outlasts a sample's absence."""

from dataclasses import dataclass, field
from functools import lru_cache

from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.construction.selection.tables import Reason
from drivebench_pipeline.domain.tables import SampleKey
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files.names import escape_partition_value
from drivebench_pipeline.models.journal_files import JOURNAL
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.storage.durable import seal, unseal
from drivebench_pipeline.storage.manifests import Partition

FOLDERS = ("_meta/selection", f"{JOURNAL}/selection")
"""The second copy lies with the replies that were paid for on its strength."""


def budget_of(project: Context, source: str) -> int | None:
    """How many of a source's samples get questions. None for all, as always in an imported release."""
    budget, sources = project.config.selection.budget, catalog(project)
    if is_imported(project, source):
        return None
    if not isinstance(budget, dict):
        return budget
    by_entry = (count for name, count in budget.items() if sources.is_among(source, [name]))
    return budget.get(source) or next(by_entry, None)


def check_budgets(project: Project) -> None:
    """Refuse a budget for an unknown or imported source: after a typo, every sample would be paid for."""
    budget, sources = project.config.selection.budget, catalog(project)
    for name in budget if isinstance(budget, dict) else ():
        named = [source for source in sources.names if sources.is_among(source, [name])]
        # Under `--source` the other entries are not opened, so what they would expand to is unknown.
        unopened = project.options.sources and any(name.startswith(f"{s}_") for s in project.config.sources)
        if name not in sources.known_names and not unopened:
            problem, remedy = f"unknown source {name!r}", suggest(name, sources.known_names)
        elif any(is_imported(project, source) for source in named):
            problem, remedy = (
                "is an imported release, and `selection` applies only to driving logs",
                "Try `run --limit` instead.",
            )
        else:
            continue
        where = parse_document(project.config_path).place(["selection", "budget", name])
        raise InputError(where, problem, remedy)


@dataclass(frozen=True)
class SampleChoice:
    """The samples that were chosen of a source, and why."""

    draw: str
    """Changes only when the samples are chosen afresh."""
    fresh_for: str | None = None
    """The hash of the inputs that a fresh draw was made from, until the choice is adapted to others."""
    picks: dict[SampleKey, Reason] = field(default_factory=dict)
    """In the order chosen."""
    n_pinned: int = 0
    """The picks after these were made from a part of the source, and last until it is whole."""


def chosen_in(project: Context, partition: Partition) -> set[SampleKey] | None:
    """The selected samples of a block; None where all are kept. Taken on every command: keep it cheap."""
    if budget_of(project, partition.source) is None:
        return None
    choice = pinned_choice(project, partition.source).load()
    scenes = set(catalog(project).blocks(partition.source)[partition.block])
    return {key for key in choice.picks if key[0] in scenes} if choice else set()


class PinnedChoice:
    """The two stored copies of a source's choice."""

    def __init__(self, project: Project, source: str) -> None:
        self._project = project
        self._keys = [f"{folder}/{escape_partition_value(source)}.json" for folder in FOLDERS]

    def load(self) -> SampleChoice | None:
        """Load either copy. If both are damaged it takes `--reselect`, as a new draw is paid for anew."""
        store, damaged = self._project.lake.store, []
        for key in self._keys:
            if (data := store.get(key)) is not None:
                if choice := parse_choice(data):
                    return choice
                damaged.append(key)
        if damaged and not self._project.options.reselect:
            remedy = (
                "Restore it from a backup, or choose the samples afresh with `drivebench run --reselect`."
            )
            raise InputError(store.where(damaged[0]), "is damaged, and has no intact copy", remedy)
        return None

    def has_both_copies(self) -> bool:
        """Whether both copies are there, and the same."""
        first, second = map(self._project.lake.store.get, self._keys)
        return first is not None and first == second

    def save(self, choice: SampleChoice) -> None:
        """Store both copies."""
        picks = [[*key, reason] for key, reason in choice.picks.items()]
        for key in self._keys:
            self._project.lake.put(key, seal(vars(choice) | {"picks": picks}))


@service
def pinned_choice(project: Project, source: str) -> PinnedChoice:
    """Where a source's choice of samples is kept."""
    return PinnedChoice(project, source)


@lru_cache(maxsize=4)
def parse_choice(data: bytes) -> SampleChoice | None:
    """Parse a stored choice; None if it is damaged."""
    try:
        fields = unseal(data)
        fields["picks"] = {(scene_id, sample_id): reason for scene_id, sample_id, reason in fields["picks"]}
        return SampleChoice(**fields)
    except (ValueError, KeyError, TypeError):
        return None
