"""Finds the files behind what a user typed, and opens each with the reader for its format."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from phasorwatch.producers.files.pmu_table import recording_of
from phasorwatch.producers.files.table import Table
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.recording import Notes, Part, Recording
from phasorwatch.stream.errors import InputError

MAX_FILES = 100_000
_TEXT, _WORKBOOKS = (".csv", ".tsv", ".gz"), (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET, _WORKBOOK_STARTS = (".parquet", ".pq"), (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CAPTURES = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x0a\x0d\x0d\x0a")
_IN_FOLDERS = (*_TEXT, *_WORKBOOKS, *_PARQUET, ".cfg", ".cff", ".pcap", ".pcapng", ".pdat", ".bin", ".c37118")
_SUPPORTED = "CSV, Parquet, Excel, COMTRADE and IEEE C37.118 (pcap, raw or .pdat)"


def expand(sources: Sequence[str | Path]) -> dict[Path, bool]:
    """Each file once, and whether the user named it (True) or it was found in a folder."""
    files: dict[Path, tuple[Path, bool]] = {}
    for source in sources:
        pattern = glob.escape(str(source)) if Path(source).exists() else str(source)
        matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207  (it may be absolute)
        if not matches:
            raise InputError(f"{source}: no such file or folder")
        for match in matches:
            found = _in_folder(match) if match.is_dir() else [match]
            for path in map(_comtrade_header, found):
                files.setdefault(path.resolve(), (path, not match.is_dir()))
            if len(files) > MAX_FILES:
                raise InputError(f"{source}: more than the limit of {MAX_FILES:,} files")
    return dict(files.values())


def is_workbook(path: Path) -> bool:
    return _start(path).startswith(_WORKBOOK_STARTS)


def open_table(path: Path, notes: Notes | None = None, row_groups: range | None = None) -> Table:
    """Any table, whatever it is about; of a workbook, its first sheet."""
    if _start(path).startswith(b"PAR1") or path.suffix.lower() in _PARQUET:
        from phasorwatch.producers.files.parquet import ParquetTable

        return ParquetTable(path, row_groups)
    if is_workbook(path):
        from phasorwatch.producers.files.excel import SheetTable, sheets

        return SheetTable(*sheets(path)[0])
    from phasorwatch.producers.files.delimited import DelimitedTable

    return DelimitedTable(path, notes or Notes())


def open_file(path: Path, stated: ChannelMap, notes: Notes, part: Part) -> list[Recording]:
    """Readers are imported as they are needed, to keep a small job's start short."""
    with naming(str(path)):
        start, suffix = _start(path), path.suffix.lower()
        if suffix in (".cfg", ".cff"):
            from phasorwatch.producers.files.comtrade import read_comtrade

            return [read_comtrade(path, stated, notes)]
        if start.startswith(_WORKBOOK_STARTS):
            return _workbook(path, stated, notes, part)
        is_table = start.startswith(b"PAR1") or suffix in (*_TEXT, *_PARQUET, ".txt")
        if start.startswith(_CAPTURES) or (not is_table and b"\0" in start):
            from phasorwatch.producers.c37118.recorded import read_recorded

            if recordings := read_recorded(path, start.startswith(_CAPTURES), stated, notes):
                return recordings
            raise InputError(
                "it holds no IEEE C37.118 frames. Other protocols, such as IEEE 1344, are not supported; "
                f"phasorwatch reads {_SUPPORTED}"
            )
        if re.match(rb"\W*?(<[\w?][^>]*>|\{\s*\")", start) and not is_table:
            raise InputError(f"it is XML or JSON; phasorwatch reads {_SUPPORTED}")
        return [recording_of(open_table(path, notes, part.row_groups), stated, notes, part)]


def open_frame(frame: Any, stated: ChannelMap, notes: Notes, part: Part) -> Recording:
    from phasorwatch.producers.files.frame_table import FrameTable

    with naming(FrameTable.name):
        return recording_of(FrameTable(frame, stem="PMU"), stated, notes, part)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Whatever goes wrong with a file is reported with its name."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(name):
            raise
        raise InputError(f"{name}: {error}") from error
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _workbook(path: Path, stated: ChannelMap, notes: Notes, part: Part) -> list[Recording]:
    from phasorwatch.producers.files.excel import SheetTable, sheets

    recordings, refusals = [], []
    for name, stem, cells in sheets(path):
        try:
            with naming(name):
                recordings.append(recording_of(SheetTable(name, stem, cells), stated, notes, part))
        except InputError as error:
            refusals.append((name, error))
    if not recordings:
        raise refusals[0][1]
    for name, refusal in refusals:
        notes.add(name, "skipped", f"skipped: {str(refusal).removeprefix(name + ': ')}")
    return recordings


def _in_folder(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith((".", "~$")))
    known = [path for path in files if path.suffix.lower() in _IN_FOLDERS]
    if not known and not files:
        raise InputError(f"{folder}: the folder is empty")
    # With no telling suffix anywhere, each file is tried, so that the refusal can name the cause.
    return known or [path for path in files if not re.match(r"licen[cs]e|readme", path.name, re.IGNORECASE)] or files


def _comtrade_header(path: Path) -> Path:
    """A COMTRADE record is named by its .cfg, whichever of its files was given."""
    headers = (
        [path.with_suffix(suffix) for suffix in (".cfg", ".CFG")]
        if path.suffix.lower() in (".dat", ".hdr", ".inf")
        else []
    )
    return next((header for header in headers if header.exists()), path)
