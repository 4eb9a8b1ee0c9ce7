"""Facts about each meter that do not change, such as floor area, as further inputs to the classifiers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from phasorwatch.producers.files.formats import naming, open_table
from phasorwatch.producers.files.numbers import as_numbers, decimal_mark
from phasorwatch.producers.files.table import is_nothing
from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing

# Beyond this a column of words is a name or an address, which says nothing of any other meter.
MOST_CATEGORIES = 20
MOST_ATTRIBUTES = 200
MOST_ROWS = 1_000_000
_JUDGED_ROWS = 1000


def read_attributes(path: Path, meters: Sequence[str]) -> Any:
    """A DataFrame indexed by the column that names the most meters."""
    with naming(str(path)):
        table = open_table(path)
        if len(table.header) > MOST_ATTRIBUTES or table.rows > MOST_ROWS:
            raise InputError(f"the limit is {MOST_ATTRIBUTES} columns and {MOST_ROWS:,} rows of attributes")
        names = [" ".join(filter(None, cells)) or f"column {at + 1}" for at, cells in enumerate(table.header)]
        stored = pa.concat_tables(table.chunks([], range(len(names))), promote_options="permissive").to_pandas()
        text = stored.astype("string").fillna("").astype(str).map(str.strip)
        key = _naming_column(text, meters)
        text = text.set_axis(text.iloc[:, key]).set_axis(names, axis=1)
        decimal = decimal_mark(text.head(_JUDGED_ROWS).to_numpy().ravel(), ",")
        for at in range(len(names)):
            text.isetitem(at, _numbers_or_words(text.iloc[:, at], decimal))
        return text.iloc[:, [at for at in range(len(names)) if at != key]]


def _numbers_or_words(cells: Any, decimal: str) -> Any:
    """Numbers where most of the cells are, even with one unit typed after them all."""
    cells = cells.str.normalize("NFKC")
    words = cells.mask(cells.map(is_nothing))
    units = words.dropna().astype(str).str.extract(r"^[-+−]?[\d.,' ]*\d\s*([^\d\s.,]\S*)$")[0].dropna().unique()
    bare = [cell.removesuffix(units[0]).strip() for cell in cells] if len(units) == 1 else list(cells)
    numbers = as_numbers(pa.array(bare, pa.string()), decimal).to_numpy(zero_copy_only=False)
    return numbers if 2 * np.isfinite(numbers).sum() >= words.count() else words.to_numpy()


def attributes_of(table: Any, meters: Sequence[str], chosen: Sequence[str]) -> tuple[Floats, list[str], list[str]]:
    """meters × attributes, their names, and notes. A column of a few words becomes a flag for each."""
    if isinstance(table.index, pd.RangeIndex):  # the meters are then in a column, or are the row numbers
        key = _naming_column(table.assign(row_number=table.index), meters)
        table = table.set_index(table.columns[key]) if key < table.shape[1] else table
    else:
        _naming_column(table.index.to_frame(), meters)
    table = table.rename(columns=str).set_axis(list(map(_key, table.index)))
    if absent := [name for name in chosen if name not in table.columns]:
        raise InputError(f"there is no attribute {listing(absent)}; there are {listing(list(table.columns))}")
    keys = list(map(_key, meters))
    table = table.loc[table.index.isin(keys), table.columns.isin(chosen) if chosen else slice(None)]
    table = table[~pd.concat([table.index.to_series(), table], axis=1, ignore_index=True).duplicated().to_numpy()]
    if table.index.has_duplicates:
        twice = set(table.index[table.index.duplicated()])
        raise InputError(f"the attributes have different rows for {listing([m for m in meters if _key(m) in twice])}")
    notes, unused, used = [], [], []
    if unknown := [meter for meter, key in zip(meters, keys, strict=True) if key not in table.index]:
        notes.append(f"no attributes, so the others' medians stand in: {listing(unknown)}")
    for name, column in table.items():
        if column.nunique() <= 1 < len(table):
            continue  # the same for all, such as a remark
        if pd.api.types.is_numeric_dtype(column) and column.count():
            used.append(column.astype(float).replace([np.inf, -np.inf], np.nan).to_frame())
        elif 0 < column.nunique() <= MOST_CATEGORIES:
            used.append(pd.get_dummies(column, prefix=name, prefix_sep="=", dtype=float).mask(column.isna(), axis=0))
        elif column.count():
            unused.append(name)
    if unused:
        notes.append(f"attributes left out for having more than {MOST_CATEGORIES} different words: {listing(unused)}")
    if not used:
        raise InputError("the attributes have no column of numbers or categories that tells the meters apart")
    values = pd.concat(used, axis=1).reindex(keys)
    if values.shape[1] > MOST_ATTRIBUTES:
        raise InputError(f"{values.shape[1]:,} attributes; the limit is {MOST_ATTRIBUTES}")
    if empty := int(values.loc[values.index.isin(table.index)].isna().to_numpy().sum()):
        notes.append(f"attribute cells that are empty or no number, for which medians stand in: {empty:,}")
    return values.to_numpy(dtype=float), list(values.columns), notes


def _naming_column(table: Any, meters: Sequence[str]) -> int:
    wanted = set(map(_key, meters))
    matches = [len(wanted.intersection(map(_key, cells))) for _, cells in table.items()]
    if not any(matches):
        raise InputError(f"no column of the attributes names any of the meters {listing(meters)}")
    return int(np.argmax(matches))


def _key(name: object) -> str:
    """A spreadsheet turns meter 007 into 7, or 7.0."""
    text = str(name).strip().casefold()
    return (text.removesuffix(".0").lstrip("0") or "0") if text.removesuffix(".0").isdecimal() else text
