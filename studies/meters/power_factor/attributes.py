"""Facts about each meter that do not change, such as floor area, as further inputs to the classifiers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from phasorwatch.producers.files.formats import naming, open_table
from phasorwatch.producers.files.table import is_nothing
from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing

# Beyond this a column of words is a name or an address, which says nothing of any other meter.
MOST_CATEGORIES = 20
MOST_ATTRIBUTES = 200
MOST_ROWS = 1_000_000


def read_attributes(path: Path, meters: Sequence[str]) -> Any:
    """A DataFrame indexed by the column that names the most meters."""
    with naming(str(path)):
        table = open_table(path)
        if len(table.header) > MOST_ATTRIBUTES or table.rows > MOST_ROWS:
            raise InputError(f"the limit is {MOST_ATTRIBUTES} columns and {MOST_ROWS:,} rows of attributes")
        names = [" ".join(filter(None, cells)) or f"column {at + 1}" for at, cells in enumerate(table.header)]
        every = range(len(names))
        text = pa.concat_tables(table.chunks([], every), promote_options="permissive").to_pandas()
        numbers = pa.concat_tables(table.chunks(every, []), promote_options="permissive").to_pandas()
        columns = []
        for at in every:
            cells, values = text.iloc[:, at].fillna("").astype(str).str.strip(), numbers.iloc[:, at]
            words = cells.mask(cells.map(is_nothing))
            columns.append(values if 2 * values.count() >= words.count() else words)
        key = _naming_column(text.fillna(""), meters)
        frame = pd.concat(columns, axis=1, keys=names).set_axis(text.iloc[:, key].fillna("").astype(str))
        return frame.iloc[:, [at for at in every if at != key]]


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
        if pd.api.types.is_numeric_dtype(column) and column.count():
            used.append(column.astype(float).replace([np.inf, -np.inf], np.nan).to_frame())
        elif 0 < column.nunique() <= MOST_CATEGORIES:
            used.append(pd.get_dummies(column, prefix=name, prefix_sep="=", dtype=float).mask(column.isna(), axis=0))
        elif column.count():
            unused.append(name)
    if unused:
        notes.append(f"attributes left out for having more than {MOST_CATEGORIES} different words: {listing(unused)}")
    if not used:
        raise InputError("the attributes have no column of numbers or categories beside the meters' names")
    values = pd.concat(used, axis=1).reindex(keys)
    if values.shape[1] > MOST_ATTRIBUTES:
        raise InputError(f"{values.shape[1]:,} attributes; the limit is {MOST_ATTRIBUTES}")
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
