"""Refusals of a Python caller's settings. The command line has its own."""

from collections.abc import Collection
from numbers import Integral

from phasorwatch.stream.errors import InputError


def check_choice(what: str, given: str | None, allowed: Collection[str]) -> None:
    """None leaves the choice to the study."""
    if given is not None and given not in allowed:
        raise InputError(f"{what} must be one of {', '.join(allowed)}, not {given!r}")


def check_count(what: str, given: int | None, low: int, high: int) -> None:
    if given is not None and not (isinstance(given, Integral) and low <= int(given) <= high):
        raise InputError(f"{what} must be a whole number from {low:,} to {high:,}, not {given!r}")
