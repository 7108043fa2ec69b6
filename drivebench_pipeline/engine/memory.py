"""Python's cycle collector and the allocators, set for a process that holds a block's rows."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

_ALLOCATIONS_BETWEEN_COLLECTIONS = 2_000_000
_WHILE_ASKING = 10_000
_set_imports_aside = cache(gc.freeze)
"""Spares the collector a slow walk over all that was imported. Only once, as it keeps garbage too."""


def collect_rarely() -> None:
    """Make the cycle collector run seldom. Rows are millions of small objects without cycles."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, 20, 20)


def give_memory_back() -> None:
    """Return freed memory to the system. Call it only between steps: it takes some tenths of a second."""
    import ctypes

    import pyarrow as pa

    gc.collect()
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def collect_no_more() -> None:
    """Stop collecting in a process about to exit, which would else spend seconds on freeing its rows."""
    gc.freeze()


@contextmanager
def collecting_often() -> Iterator[None]:
    """Collect often while models are asked, since clients leave cycles that hold images and tensors."""
    usual = gc.get_threshold()
    if usual[0] == _ALLOCATIONS_BETWEEN_COLLECTIONS:  # The process is our own.
        _set_imports_aside()
    gc.set_threshold(min(usual[0], _WHILE_ASKING), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
