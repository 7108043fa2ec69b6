"""Python's cycle collector, set for a process that holds a block's rows."""

import gc

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000


def collect_rarely() -> None:
    """Rows are millions of small objects without cycles, and by default they are searched over and over."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, 20, 20)
