"""A second copy of the journal's segments, so that one damaged or deleted file loses no reply."""

from drivebench_pipeline.models.journal import SEGMENTS, SPARES, segment_names
from drivebench_pipeline.models.journal_files import parse_records
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.soundness import matches
from drivebench_pipeline.storage.versions import JOURNAL_FORMAT, write_format


def keep_spares(lake: Lake) -> list[str]:
    """Make each copy that is missing or damaged from the other. Returns the keys of all. The caller writes
    alone, so this waits for the end of a run and costs the requests nothing.
    """
    store = lake.store
    pairs = [(f"{SEGMENTS}/{name}", f"{SPARES}/{name}") for name in segment_names(store)]
    for pair in pairs:
        if len(unsound := [key for key in pair if not lake.is_sound(key)]) == 1:
            parse_records(store.get(unsound[0]) or b"", store.where(unsound[0]))  # It may just be newer.
            if (data := store.get(pair[unsound[0] == pair[0]])) and matches(unsound[0], data):
                store.put(unsound[0], data)
    if pairs:
        write_format(store, JOURNAL_FORMAT)
    return [key for pair in pairs for key in pair]
