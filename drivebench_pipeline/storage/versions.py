"""The format versions of the lake and the journal. What a later release wrote is refused."""

from dataclasses import dataclass

import orjson

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.storage.store import Store


@dataclass(frozen=True)
class StoredFormat:
    """A versioned format, and the key at which its version is stored."""

    what: str
    key: str
    version: int


LAKE_FORMAT = StoredFormat("the lake", "format.json", 1)
JOURNAL_FORMAT = StoredFormat("the journal", "_journal/format.json", 2)
"""Its own, since a journal may be restored into a new lake."""


class NewerFormatError(InputError):
    """A later release wrote this. It is not damage: nothing may heal, skip or overwrite it."""


def refuse_newer(where: object, what: str, found: object, known: int) -> None:
    """Raise `NewerFormatError` if the version found is above the one known."""
    if isinstance(found, int | float) and found > known:
        problem = (
            f"{what} has format {found}, but this version of drivebench reads only formats up to {known}"
        )
        raise NewerFormatError(where, problem, "Upgrade drivebench.")


def check_format(store: Store) -> None:
    """Refuse a lake or journal in a later format. One that names none is new, or its first run was killed."""
    for known in (LAKE_FORMAT, JOURNAL_FORMAT):
        where, data = store.where(known.key), store.get(known.key)
        try:
            found = known.version if data is None else int(orjson.loads(data)["format_version"])
        except (ValueError, KeyError, TypeError):
            raise InputError(where, "is damaged", "Delete it; the next run writes it again.") from None
        refuse_newer(where, known.what, found, known.version)


def write_format(store: Store, known: StoredFormat) -> None:
    """Store a format's version, unless it is there already."""
    if store.get(known.key) != (data := orjson.dumps({"format_version": known.version})):
        store.put(known.key, data)
