"""Which rows a page of a sorted table has. Missing values come last in both directions."""

import numbers
import sys
from typing import Any

_SAMPLE = 20_000
# How many values of the sample, on each side of the page, allow for its error.
_MARGIN = 200


def of_array(values: Any, is_missing: Any, ranks: range, descends: bool) -> list[int]:
    """The positions of these ranks. Only the values near them are sorted."""
    numpy = sys.modules["numpy"]
    missing = numpy.flatnonzero(is_missing)
    present = numpy.flatnonzero(~is_missing) if len(missing) else None
    known = values if present is None else values[present]
    count = len(known)
    start, stop = min(ranks.start, count), min(ranks.stop, count)
    if descends:
        start, stop = count - stop, count - start
    try:
        found = _ascending(known, start, stop) if start < stop else []
    except (TypeError, ValueError):
        return of_list(list(values), ranks, descends)
    if present is not None:
        found = present[found].tolist()
    last = missing[max(ranks.start - count, 0) : max(ranks.stop - count, 0)].tolist()
    return [*(reversed(found) if descends else found), *last]


def of_list(values: list[Any], ranks: range, descends: bool) -> list[int]:
    """The same for values of any types. Numbers come first, and the rest go by their text."""

    def key(position: int) -> tuple[bool, Any]:
        value = values[position]
        return (False, value) if isinstance(value, numbers.Real) else (True, str(value))

    present: list[int] = []
    missing: list[int] = []
    for position, value in enumerate(values):
        is_nan = isinstance(value, float) and value != value  # noqa: PLR0124
        (missing if value is None or is_nan else present).append(position)
    return (sorted(present, key=key, reverse=descends) + missing)[ranks.start : ranks.stop]


def _ascending(values: Any, start: int, stop: int) -> list[int]:
    """A sample gives two values that most likely enclose the page. If not, this is only slower."""
    numpy, count = sys.modules["numpy"], len(values)

    def mask(comparison: Any) -> Any:
        return numpy.asarray(comparison, dtype=bool)

    sample = values[numpy.random.default_rng(0).integers(count, size=min(count, _SAMPLE))]
    sample = sample[sample.argsort()]
    low = sample[max(start * len(sample) // count - _MARGIN, 0)]
    high = sample[min(stop * len(sample) // count + _MARGIN, len(sample) - 1)]
    below, above = mask(values < low), mask(values > high)
    middle = numpy.flatnonzero(~(below | above))
    near = values[middle]
    is_low = mask(near == low)
    is_high = mask(near == high) & ~is_low
    # Each with whether its values differ.
    groups = [
        (numpy.flatnonzero(below), True),
        (middle[is_low], False),
        (middle[~(is_low | is_high)], True),
        (middle[is_high], False),
        (numpy.flatnonzero(above), True),
    ]
    found: list[int] = []
    for group, is_mixed in groups:
        if start < len(group) and stop > 0:
            ordered = group[values[group].argsort(kind="stable")] if is_mixed else group
            found += ordered[max(start, 0) : stop].tolist()
        start, stop = start - len(group), stop - len(group)
    return found
