"""Days that are kept as they were, each with a weight of one."""

from collections.abc import Callable, Sequence
from typing import SupportsInt

from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing, printable

# From one series, days × per_day, to the extreme day.
_KINDS: dict[str, Callable[[Floats], SupportsInt]] = {
    "max": lambda days: days.max(axis=1).argmax(),
    "min": lambda days: days.min(axis=1).argmin(),
    "max-total": lambda days: days.sum(axis=1).argmax(),
    "min-total": lambda days: days.sum(axis=1).argmin(),
}


def extreme_days(values: Floats, names: Sequence[str], wanted: Sequence[str]) -> dict[int, list[str]]:
    """Each wanted day and what it is extreme in. values is days × series × per_day. A wish is KIND:SERIES, or KIND
    for every series that varies."""
    found: dict[int, list[str]] = {}
    for wish in dict.fromkeys(wanted):
        kind, named, name = (part.strip() for part in wish.partition(":"))
        if kind not in _KINDS:
            raise InputError(f"extreme {printable(wish)!r} must be KIND or KIND:SERIES, with {', '.join(_KINDS)}")
        if named and name not in names:
            raise InputError(f"extreme {printable(wish)!r} names no series in use; these are {listing(names)}")
        for series, each in enumerate(names):
            days = values[:, series]
            if each == name or (not named and days.max() > days.min()):
                found.setdefault(int(_KINDS[kind](days)), []).append(f"{kind}:{each}")
    return found
