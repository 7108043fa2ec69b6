"""The fewest cases that keep every caught fault: an exact set cover. Sets of faults are bit masks."""

from collections.abc import Collection, Iterable, Mapping

_ROUNDING = 1e-9


def minimal_suite(catches: Mapping[str, Collection[str]]) -> list[str]:
    """Ties go to cases that catch more, then to the first name: the order of the input never matters."""
    caught = sorted({fault for faults in catches.values() for fault in faults})
    bits = {fault: 1 << number for number, fault in enumerate(caught)}
    names: dict[int, str] = {}
    for case in sorted(catches):
        names.setdefault(sum(bits[fault] for fault in set(catches[case])), case)
    everything, size = sum(bits.values()), 0
    masks = _undominated(names, everything)
    while (cover := _cover(everything, masks, size)) is None:
        size += 1
    return sorted(names[mask] for mask in cover)


def _undominated(masks: Iterable[int], faults: int) -> list[int]:
    """Widest first, and without those whose part of these faults another has too."""
    kept: list[int] = []
    for mask in sorted(masks, key=lambda mask: -(mask & faults).bit_count()):
        part = mask & faults
        if part and all(part & other != part for other in kept):
            kept.append(mask)
    return kept


def _cover(faults: int, masks: list[int], size: int) -> list[int] | None:
    """At most `size` of these masks. It branches on the fault that the fewest of them hold."""
    if not faults:
        return []
    if not _may_suffice(faults, masks, size):
        return None
    masks = _undominated(masks, faults)
    bits = (1 << number for number in range(faults.bit_length()) if faults >> number & 1)
    for chosen in min(([mask for mask in masks if mask & bit] for bit in bits), key=len):
        masks.remove(chosen)  # Later branches need not try it again.
        if (rest := _cover(faults & ~chosen, masks, size - 1)) is not None:
            return [chosen, *rest]
    return None


def _may_suffice(faults: int, masks: list[int], size: int) -> bool:
    """A fault costs at least its share of the widest mask that holds it."""
    least, left = 0.0, faults
    for part in sorted((mask & faults for mask in masks), key=int.bit_count, reverse=True):
        if part & left:
            least += (part & left).bit_count() / part.bit_count()
            left &= ~part
    return not left and least <= size + _ROUNDING
