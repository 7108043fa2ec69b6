"""The fewest cases that keep every caught fault: an exact set cover."""

from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from operator import or_


def minimal_suite(catches: Mapping[str, Collection[str]]) -> list[str]:
    """Ties go to the case that catches more, then to the first name: the order of the input never matters."""
    bits = {
        fault: 1 << n for n, fault in enumerate(sorted({f for faults in catches.values() for f in faults}))
    }
    names: dict[int, str] = {}
    for case in sorted(catches):
        names.setdefault(sum(bits[fault] for fault in set(catches[case])), case)
    masks = sorted(names, key=lambda mask: (-mask.bit_count(), names[mask]))
    useful: list[int] = []
    for mask in masks:
        if not any(mask | kept == kept for kept in useful):
            useful.append(mask)
    search, size = _Search(useful, list(bits.values())), 0
    while (cover := search.cover(sum(bits.values()), size)) is None:
        size += 1
    return sorted(names[mask] for mask in cover)


class _Search:
    """Branches on the fault that the fewest cases catch. Sets of faults are bit masks."""

    def __init__(self, masks: list[int], bits: list[int]) -> None:
        self._masks = masks
        self._catchers = {bit: [mask for mask in masks if mask & bit] for bit in bits}
        self._rarest_first = sorted(bits, key=lambda bit: len(self._catchers[bit]))
        self._reach = {bit: reduce(or_, catchers) for bit, catchers in self._catchers.items()}
        self._too_few: dict[int, int] = {}

    def cover(self, faults: int, size: int) -> list[int] | None:
        if not faults:
            return []
        if self._too_few.get(faults, 0) >= size:
            return None
        apart = list(self._apart(faults))
        widest = max((mask & faults).bit_count() for mask in self._masks)
        if len(apart) <= size and widest * size >= faults.bit_count():
            for mask in self._catchers[apart[0]]:
                if (rest := self.cover(faults & ~mask, size - 1)) is not None:
                    return [mask, *rest]
        self._too_few[faults] = size
        return None

    def _apart(self, faults: int) -> Iterator[int]:
        """Faults of which no case catches two, so that each needs a case of its own."""
        for bit in self._rarest_first:
            if faults & bit:
                faults &= ~self._reach[bit]
                yield bit
