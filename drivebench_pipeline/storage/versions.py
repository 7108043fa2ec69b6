"""What a later release wrote is refused, never guessed at."""

import orjson

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.storage.store import Store

FORMAT_VERSION = 1
FORMAT_KEY = "format.json"


class NewerFormatError(InputError):
    """Not damage: nothing may heal, skip or overwrite it."""


def refuse_newer(where: object, what: str, found: object, known: int) -> None:
    if isinstance(found, int | float) and found > known:
        problem = f"{what} has format {found}, and this drivebench reads up to {known}"
        raise NewerFormatError(where, problem, "Upgrade drivebench.")


def check_format(store: Store) -> None:
    """A lake that does not say is new, or its first run was killed."""
    where, data = store.where(FORMAT_KEY), store.get(FORMAT_KEY)
    try:
        found = FORMAT_VERSION if data is None else int(orjson.loads(data)["format_version"])
    except (ValueError, KeyError, TypeError):
        raise InputError(where, "is damaged", "Delete it; the next run writes it again.") from None
    refuse_newer(where, "the lake", found, FORMAT_VERSION)
