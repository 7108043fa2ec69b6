"""The fewest cases that keep every caught fault: an exact set cover. Sets of faults are bit masks."""

from collections.abc import Collection, Iterable, Mapping

_ROUNDING = 1e-9
_FEW_FAULTS, _FEW_CASES = 20, 5
"""With no more of either the search is quick. Past both, an integer programme is quicker."""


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
        if size > _FEW_CASES and len(caught) > _FEW_FAULTS:
            cover = _solved(list(bits.values()), masks, size)
            break
    return sorted(names[mask] for mask in cover)


def _solved(bits: list[int], masks: list[int], fewest: int) -> list[int]:
    """The solver settles ties, the same way each time: it has no time limit, and the masks are in order."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    ones = [1] * len(masks)
    holders = [[int(bool(mask & bit)) for mask in masks] for bit in bits]
    needs = LinearConstraint([*holders, ones], lb=[*[1] * len(bits), fewest])
    found = milp(ones, constraints=needs, integrality=ones, bounds=Bounds(0, 1), options={"mip_rel_gap": 0})
    if not found.success:
        raise RuntimeError(f"No minimal suite was found: {found.message}")
    return [mask for mask, share in zip(masks, found.x, strict=True) if round(share)]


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
