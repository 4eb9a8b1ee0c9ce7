"""What the meter commands share: the options that read their files, and the form of their summaries."""

import json
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from phasorwatch.cli.options import TIMES, Option, choice, names
from phasorwatch.cli.progress import progress_bar
from phasorwatch.stream.text import listing, printable

if TYPE_CHECKING:
    from phasorwatch.studies.meters.readings import Readings

FILES = {"dest": "files", "metavar": "FILE", "nargs": "+", "help": "files, folders or globs of readings"}
READING = (
    Option("columns", "only these series, columns or meters", names, (), "A,B"),
    Option(
        "readings_are",
        "where names do not tell: energy is added up, power averaged, and running totals differenced",
        choice("energy", "power", "totals"),
        metavar="KIND",
    ),
    *TIMES,
)
_MOST_ROWS = 30


def read(arguments: Namespace) -> "Readings":
    from phasorwatch.studies.meters.reading import read_meters

    with progress_bar("Reading") as advance:
        chosen = {option.name: getattr(arguments, option.name) for option in READING}
        return read_meters(arguments.files, **chosen, on_progress=advance)


def check_outputs(arguments: Namespace, tables: tuple[str, ...], pictures: tuple[str, ...] = ("plot",)) -> None:
    from phasorwatch.studies import plots

    for name in tables:
        plots.check_output(getattr(arguments, name), ".csv")
    for name in pictures:
        plots.check_plot(getattr(arguments, name))


def finish(
    arguments: Namespace, result: Any, summary: Callable[[dict[str, Any]], list[str]], **writers: Callable[..., None]
) -> None:
    """Writes the files that the options of the writers' names ask for, and prints the result."""
    for name, write in writers.items():
        if path := getattr(arguments, name):
            write(result, path)
    found = result.to_dict()
    if arguments.json:
        print(json.dumps(found))
        return
    counts = [f"{name.replace('_', ' ')} {count:,}" for name, count in found["counts"].items() if count]
    notes = [f"Note: {printable(note)}" for note in found["notes"]]
    print(*summary(found), f"Counts: {', '.join(counts) or 'nothing missing or repeated'}", *notes, sep="\n")


def reasons(title: str, why: dict[str, str]) -> list[str]:
    """A line, if there are any meters to name."""
    return [f"{title}: {listing([f'{name} ({reason})' for name, reason in why.items()])}"] if why else []


def first_rows(lines: list[str]) -> list[str]:
    """Of a table that may be too long for a terminal."""
    more = len(lines) - _MOST_ROWS
    return lines[:_MOST_ROWS] + [f"  and {more:,} more; --json lists all"] * (more > 0)
