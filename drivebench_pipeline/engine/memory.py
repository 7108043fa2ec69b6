"""Python's cycle collector and the allocators, set for a process that holds a block's rows."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_ALLOCATIONS_BETWEEN_COLLECTIONS = 2_000_000
_WHILE_ASKING = 10_000


def collect_rarely() -> None:
    """Rows are millions of small objects without cycles, and by default they are searched over and over."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, 20, 20)


def give_memory_back() -> None:
    """It takes some tenths of a second. Each allocator would else keep its own peak, and those add up."""
    import ctypes

    import pyarrow as pa

    gc.collect()
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def collect_no_more() -> None:
    """For a process about to exit, which would else spend seconds on freeing its rows one by one."""
    gc.freeze()


@contextmanager
def collecting_often() -> Iterator[None]:
    """While models are asked, since clients leave cycles that hold images and tensors."""
    usual = gc.get_threshold()
    gc.set_threshold(min(usual[0], _WHILE_ASKING), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
