"""What a user's own server says of its weights, kept so that other weights under the same name are noticed.

None of it enters a request's key, so stored replies can be used while the server is down.
"""

from drivebench_pipeline.config.hosted import HostedModel
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.hosted.base import at
from drivebench_pipeline.models.hosted.entries import place_of_entry
from drivebench_pipeline.models.hosted.failures import brief
from drivebench_pipeline.models.hosted.servers import server_label
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records, parse_records
from drivebench_pipeline.project import Project

WEIGHTS = f"{JOURNAL}/weights"
_LISTED = ("id", "root", "parent", "digest", "created", "meta.n_params", "meta.size")


def listed_weights(listing: object, model: str) -> Json:
    """What a model list says of this model. A server of one model answers to any name."""
    rows = rows if isinstance(rows := at(listing, "data"), list) else []
    named = [row for row in rows if at(row, "id") in (model, f"{model}:latest")]
    if len(found := named or rows) != 1:
        return {}
    facts = {name: at(found[0], *name.split(".")) for name in _LISTED}
    return {name: brief(str(value)) for name, value in facts.items() if value is not None}


class WeightsRecord:
    """What the server said when it first answered as this model and `revision`. None is a fact to ignore."""

    def __init__(self, project: Project, entry: HostedModel) -> None:
        self._project, self._entry, self._store = project, entry, project.lake.store
        self.served = entry.kind, entry.model, server_label(project, entry)
        self._key = f"{WEIGHTS}/{fingerprint(self.served, entry.revision)}.log"
        records = parse_records(self._store.get(self._key) or b"", self._store.where(self._key)).records
        self.facts: Json | None = records[0] if records else None

    def changes(self, said: Json) -> list[str]:
        """The names of the facts that were different."""
        return [name for name, value in said.items() if (self.facts or {}).get(name) not in (None, value)]

    def check(self, said: Json) -> None:
        """Raise `InputError` if the server now has other weights."""
        if self._entry.check_weights and self.facts and (names := self.changes(said)):
            changes = "; ".join(f"`{name}` was {self.facts[name]!r}, and is {said[name]!r}" for name in names)
            raise InputError(
                place_of_entry(self._project, self._entry),
                f"the server no longer reports the weights that gave this model's answers ({changes})",
                "To ask the new weights, give the entry a new `revision`; the earlier replies stay in the "
                "journal. If the weights are the same, set `check_weights: false` for one run.",
            )

    def keep(self, said: Json) -> None:
        """Record what is news. The caller holds the lake's writer lock, and has checked it."""
        ignored = {name: None for name, value in (self.facts or {}).items() if value is None}
        if (facts := (self.facts or {}) | said | ignored) != self.facts:
            self._store.put(self._key, dump_records([facts]))
            self.facts = facts
