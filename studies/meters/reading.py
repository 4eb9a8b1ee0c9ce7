"""Reads smart-meter files, in any of their layouts, as regular series."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from phasorwatch.producers.files import excel
from phasorwatch.producers.files.formats import expand, is_workbook, naming, open_table
from phasorwatch.producers.files.table import Table
from phasorwatch.producers.recording import Notes
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.checks import check_choice
from phasorwatch.studies.meters.readings import Readings, regularise, skipping
from phasorwatch.studies.meters.sheets import read_sheet
from phasorwatch.studies.meters.stamps import check_zone


def read_meters(
    paths: Sequence[str | Path],
    *,
    columns: Sequence[str] = (),
    time_zone: str | None = None,
    date_order: str | None = None,
    readings_are: str | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Readings:
    """paths are files, folders or patterns. columns chooses series, columns or meters, in any letter case.

    Stamps keep the clock time that they show. With time_zone, those in UTC or with an offset are moved to it.
    Where intervals are mixed, readings_are says whether series without a unit in their names are energy or power.
    "totals" says that all series but those named as levels are running totals.
    """
    check_zone(time_zone)
    check_choice("date_order", date_order, ("dmy", "mdy"))
    check_choice("readings_are", readings_are, ("energy", "power", "totals"))
    files = expand([paths] if isinstance(paths, str | Path) else paths)
    if not files:
        raise InputError("name at least one meter file")
    sizes = [path.stat().st_size + 1 for path in files]
    notes, sheets, skipped, held, done, total = Notes(), [], list[InputError](), 0, 0, sum(sizes)

    def advance(done: int, size: int, share: float) -> None:
        if on_progress:
            on_progress((done + share * size) / total)

    for (path, is_named), size in zip(files.items(), sizes, strict=True):
        for table in _tables(path, notes, skipped):
            tab = table.name.removeprefix(str(path)).removeprefix(":")
            is_optional = bool(tab) or not is_named
            with skipping(table.name, is_optional, skipped):
                sheet = read_sheet(table, columns, held, partial(advance, done, size))
                sheets.append(replace(sheet, stem=path.stem if tab else sheet.stem, tab=tab, is_optional=is_optional))
                held += sum(batch.values.size for batch in sheet.batches)
        done += size
    if not sheets:
        raise skipped[0]
    remarks = [*notes.lines.values(), *(f"skipped {error}" for error in skipped)]
    return regularise(sheets, remarks, columns, time_zone, date_order, readings_are)


def _tables(path: Path, notes: Notes, skipped: list[InputError]) -> Iterator[Table]:
    """Of a workbook, each sheet that has a header and numbers."""
    with naming(str(path)):
        if not is_workbook(path):
            yield open_table(path, notes)
            return
        for sheet in (sheets := excel.sheets(path)):
            try:
                yield excel.SheetTable(*sheet)
            except InputError as error:
                if len(sheets) == 1:
                    raise
                skipped.append(error)
