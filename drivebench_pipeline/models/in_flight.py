"""The paid requests that are on their way, written down before they go, so that a kill cannot hide them."""

import contextlib
import uuid
from dataclasses import replace

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.journal import KILLED, Receipt, open_journal
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records, parse_records
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.store import Store

IN_FLIGHT = f"{JOURNAL}/in-flight"
_MOMENT_S = 0.001


class InFlight:
    """One sender's file: for each request a receipt in doubt, with the bill that its reply will have."""

    def __init__(self, store: Store) -> None:
        self._store, self._key = store, f"{IN_FLIGHT}/{uuid.uuid4().hex}.log"
        self.receipts: dict[str, Receipt] = {}
        """By request key."""

    def save(self) -> None:
        self._store.put(self._key, dump_records(list(self.receipts.values())))

    def discard(self) -> None:
        with contextlib.suppress(InputError):  # What the journal has answered does no harm there.
            self._store.delete(self._key)


def unsettled(project: Project) -> list[Receipt]:
    """What went out and has no receipt in the journal: from a run that was killed, or that is still going."""
    store = project.lake.store
    files, journal = store.get_listed(store.list(IN_FLIGHT)), open_journal(project)
    records = (parse_records(data, store.where(key)).records for key, data in files.items())
    sent = (Receipt(**record) for found in records for record in found)
    return [_killed(r) for r in sent if not (journal.has(r) or journal.has(_killed(r)))]


def settle_kills(project: Project) -> None:
    """Journal what killed runs had in flight. The caller writes alone, so no run has any now."""
    store = project.lake.store
    if keys := store.list(IN_FLIGHT):
        open_journal(project).append(unsettled(project))
        for key in keys:
            store.delete(key)


def _killed(receipt: Receipt) -> Receipt:
    """With a bill of its own, as a run that was only stalled may yet journal the reply."""
    return replace(receipt, text=KILLED, sent_at=receipt.sent_at - _MOMENT_S)
