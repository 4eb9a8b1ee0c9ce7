"""Reads smart-meter files, in any of their layouts, as regular series."""

from collections.abc import Callable, Sequence
from pathlib import Path

from phasorwatch.producers.files.formats import expand, naming, open_table
from phasorwatch.producers.recording import Notes
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.layout import NoSeriesError
from phasorwatch.studies.meters.readings import Readings, regularise
from phasorwatch.studies.meters.sheets import read_sheet
from phasorwatch.studies.meters.stamps import check_zone


def read_meters(
    paths: Sequence[str | Path],
    *,
    columns: Sequence[str] = (),
    time_zone: str | None = None,
    date_order: str | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Readings:
    """paths are files, folders or patterns. columns chooses series, columns or meters, in any letter case.

    Stamps keep the clock time that they show. With time_zone, those in UTC or with an offset are moved to it.
    """
    check_zone(time_zone)
    files = expand([paths] if isinstance(paths, str | Path) else paths)
    if not files:
        raise InputError("name at least one meter file")
    sizes = [path.stat().st_size + 1 for path in files]
    notes, sheets, skipped, held, done, total = Notes(), [], [], 0, 0, sum(sizes)
    for (path, is_named), size in zip(files.items(), sizes, strict=True):

        def advance(share: float, done: int = done, size: int = size) -> None:
            if on_progress:
                on_progress((done + share * size) / total)

        try:
            with naming(str(path)):
                sheets.append(read_sheet(open_table(path, notes), columns, held, advance))
            held += sum(batch.values.size for batch in sheets[-1].batches)
        except InputError as error:
            # A folder of readings often holds a table of the meters' attributes too.
            if is_named or not isinstance(error.__cause__, NoSeriesError):
                raise
            skipped.append(error)
        done += size
    if not sheets:
        raise skipped[0]
    return regularise(
        sheets, columns, time_zone, date_order, [*notes.lines.values(), *(f"skipped {error}" for error in skipped)]
    )
