"""A table as rows of numbers with a time each, whether it is stored wide or long."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phasorwatch.producers.files.table import MAX_COLUMNS, TIME_WORDS, Table, is_nothing, is_value
from phasorwatch.producers.files.times import NO_TIME, Clock
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.recording import Notes
from phasorwatch.stream.alignment.feed import Samples
from phasorwatch.stream.alignment.timing import strays
from phasorwatch.stream.arrays import Ints
from phasorwatch.stream.block import NS_PER_S
from phasorwatch.stream.errors import InputError

MAX_UNSORTED_BYTES = 2 << 30  # a table that is not in order of time is held in memory whole
_KEY_WORDS = re.compile(
    r"((channel|signal|tag|point|measurement|quantity|variable|bus|pmu|station|device|term|terminal|site|node|"
    r"phase|sensor|meter|unit)[\W_]*(name|id|tag|type|no|number)?|name|id|idcode|key|type)", re.IGNORECASE
)  # fmt: skip
_VALUE_WORDS = re.compile(r"(value|val|reading|measurement|measured|data)\b.*", re.IGNORECASE)
_CLOCK_TEXT, _DATE_TEXT = re.compile(r"\d:\d\d"), re.compile(r"\d[-/.]\w+[-/.]\d")
_PIVOT_CELLS = 4_000_000
_MOST_UNTIMED = 0.05  # of the rows with numbers; a footer of totals is fewer


class TimedTable:
    """names are those of the value columns; read() takes positions among them."""

    def __init__(self, table: Table, stated: ChannelMap, notes: Notes, date_order: str | None = None) -> None:
        self._table, self._stated, self._notes = table, stated, notes
        titles = [" ".join(cell for cell in cells if cell) for cells in table.header]
        self._time = self._time_columns(titles)
        rest = [column for column in range(len(titles)) if column not in self._time]
        self._keys = [column for column in rest if _KEY_WORDS.fullmatch(titles[column])]
        if (
            any(_VALUE_WORDS.fullmatch(titles[column]) for column in rest if column not in self._keys)
            and not self._keys
        ):
            self._keys = [column for column in rest if not all(map(is_value, table.examples(column)))][:1]
        self.columns = [column for column in rest if column not in self._keys]
        self.names = [titles[column] for column in self.columns]
        self.dated, self._clock = False, None
        head = next(table.chunks([], self._time + self._keys, head=True), None) if self._time else None
        if head is not None:
            order = stated.date_order or date_order
            self._clock = Clock(titles[self._time[0]], self._stamps(head, 0), order, stated.time_zone, table.name)
            self.dated = self._clock.dated
        self._series: dict[str, int] = {}
        self._in_order = head is None or self._starts_in_order(head)
        if self._keys and head is not None:
            self._find_series(head)

    def read(self, positions: Sequence[int], head: bool = False) -> Iterator[Samples]:
        if not self._series:
            chunks = (
                samples for samples, _ in self._rows([self.columns[at] for at in positions], head and self._in_order)
            )
            yield from chunks if self._in_order else [self._sorted(chunks)]
            return
        place = np.full((len(self._series), len(self.columns)), -1)
        place.flat[list(positions)] = np.arange(len(positions))
        # The series' number rides along as a last column.
        chunks = (
            Samples(rows.times_ns, np.column_stack([rows.values, series]))
            for rows, series in self._rows(self.columns, False)
        )
        for rows in chunks if self._in_order else [self._sorted(chunks)]:
            for wide in _pivot(rows, place, len(positions)):
                yield wide
                if head:
                    return

    def _time_columns(self, titles: list[str]) -> list[int]:
        """One, or a date and a time of day; none if the stated rate stands in."""
        table, stated = self._table, self._stated.time_column
        if stated:
            found = [
                column
                for column, title in enumerate(titles)
                if stated.lower() in (title.lower(), table.header[column][0].lower())
            ]
            if not found:
                raise InputError(f"no column is named {stated!r}")
            return found[:1]
        named = [
            column
            for column, title in enumerate(titles)
            if TIME_WORDS.search(title) and not re.search(r"\.(v\w+|freq|p_mw|q_mvar)$", title)
        ]
        examples = {
            column: table.examples(column)
            for column in dict.fromkeys([*named[:8], *range(min(3, len(titles))), len(titles) - 1])
        }
        clocks = [column for column, cells in examples.items() if cells and _CLOCK_TEXT.search(cells[len(cells) // 2])]
        dates = [column for column, cells in examples.items() if cells and _DATE_TEXT.search(cells[len(cells) // 2])]
        if clocks:
            return [column for column in dates if clocks[0] not in dates][:1] + clocks[:1]
        for column, cells in examples.items():
            counts_rows = all(cell.isdigit() and int(cell) < 1e8 for cell in cells)
            unnamed = is_nothing(titles[column]) or titles[column].startswith("Unnamed")
            placed = column == 0 or all(cell.isdigit() for cell in cells)
            if any(map(is_value, cells)) and (column in named or (unnamed and placed and not counts_rows)):
                return [column]
        if self._stated.rate_fps is None:
            raise InputError("it has no time column; name one time, or give --rate if its rows are evenly spaced")
        return []

    def _stamps(self, chunk: Any, first: int) -> Any:
        columns = [chunk.column(first + offset) for offset in range(len(self._time))]
        if len(columns) == 1:
            return columns[0]
        return pc.binary_join_element_wise(*(pc.cast(column, pa.string()) for column in columns), " ")

    def _key_text(self, chunk: Any) -> Any:
        cells = [pc.cast(column, pa.string()) for column in chunk.columns[chunk.num_columns - len(self._keys) :]]
        return pc.binary_join_element_wise(*(pc.utf8_trim_whitespace(pc.fill_null(each, "")) for each in cells), ".")

    def _starts_in_order(self, head: Any) -> bool:
        assert self._clock is not None
        times_ns = self._clock.parse(self._stamps(head, 0))
        times_ns = times_ns[times_ns != NO_TIME]
        times_ns = times_ns[~strays(times_ns)]
        return bool(
            len(times_ns) < 2 or ((np.diff(times_ns) < 0).mean() < 0.1 and times_ns[0] <= times_ns.min() + NS_PER_S)
        )

    def _find_series(self, head: Any) -> None:
        """Reads the keys through. A table whose key never changes, or numbers its rows, is wide after all."""
        assert self._clock is not None
        if head.num_rows > 2 and all(
            len(pc.unique(each)) == head.num_rows for each in (self._key_text(head), self._stamps(head, 0))
        ):
            self._keys = []
            return
        self._clock.restart()
        latest_ns = NO_TIME
        for chunk in self._table.chunks([], self._time + self._keys):
            times_ns = self._clock.parse(self._stamps(chunk, 0))
            timed = times_ns != NO_TIME
            for key in pc.unique(self._key_text(chunk).filter(pa.array(timed))).to_pylist():
                self._series.setdefault(key, len(self._series))
            if timed.any():
                self._in_order &= bool(times_ns[timed][0] >= latest_ns and (np.diff(times_ns[timed]) >= 0).all())
                latest_ns = times_ns[timed][-1]
            if len(self._series) * len(self.columns) > MAX_COLUMNS:
                raise InputError(f"it has more than the limit of {MAX_COLUMNS:,} channels")
        generic = [_VALUE_WORDS.fullmatch(name) is not None for name in self.names]
        if len(self._series) == 1 and not any(generic):
            self._series, self._keys = {}, []
            return
        self.names = [
            key if is_generic else "" if any(generic) else f"{key}.{name}"
            for key in self._series
            for name, is_generic in zip(self.names, generic, strict=True)
        ]

    def _rows(self, columns: list[int], head: bool) -> Iterator[tuple[Samples, Any]]:
        """The rows that have a time, and for a long table each one's series."""
        if self._clock:
            self._clock.restart()
        done = 0
        for chunk in self._table.chunks(columns, self._time + self._keys, head):
            values = as_matrix(chunk.select(range(len(columns))))
            if self._clock is None:
                values = values[~np.isnan(values).all(axis=1)]
                elapsed_s = (done + np.arange(len(values))) / (self._stated.rate_fps or 1)
                done += len(values)
                yield Samples(np.rint(elapsed_s * NS_PER_S).astype(np.int64), values), None
                continue
            stamps = self._stamps(chunk, len(columns))
            samples = Samples(self._clock.parse(stamps), values)
            kept = self._with_good_times(samples, stamps)
            if len(kept):
                series = None
                if self._series:
                    series = pc.index_in(self._key_text(chunk).take(kept), pa.array(list(self._series))).to_numpy()
                yield samples if len(kept) == len(samples) else samples[kept], series

    def _with_good_times(self, samples: Samples, stamps: Any) -> Ints:
        timed, name = samples.times_ns != NO_TIME, self._table.name
        untimed = np.flatnonzero(~timed)
        if len(lost := untimed[~np.isnan(samples.values[untimed]).all(axis=1)]):
            example = stamps[int(lost[0])].as_py()
            if len(lost) > max(5, _MOST_UNTIMED * len(samples)) or not timed.any():
                raise InputError(
                    f"cannot read the time {example!r}; write it like 2026-01-31 12:00:00.033, or as seconds"
                )
            self._notes.add(name, "untimed", f"rows without a readable time were left out, such as {example!r}")
        kept = np.flatnonzero(timed)
        if (stray := strays(samples.times_ns[kept])).any():
            example = stamps[int(kept[stray][0])].as_py()
            self._notes.add(name, "stray", f"rows far in time from their neighbours were left out, such as {example}")
        return kept[~stray]

    def _sorted(self, chunks: Iterator[Samples]) -> Samples:
        held, size = [], 0
        for samples in chunks:
            held.append(samples)
            if (size := size + samples.values.nbytes + samples.times_ns.nbytes) > MAX_UNSORTED_BYTES:
                raise InputError(
                    f"its rows are not in order of time, and over {MAX_UNSORTED_BYTES >> 30} GB; sort it by time"
                )
        whole = Samples(
            np.concatenate([each.times_ns for each in held]), np.concatenate([each.values for each in held])
        )
        return whole[np.argsort(whole.times_ns, kind="stable")]


def as_matrix(numbers: Any, kind: Any = None) -> Any:
    """rows × columns, writable."""
    if not numbers.num_columns or not numbers.num_rows:
        return np.empty((numbers.num_rows, numbers.num_columns))
    parts = [batch.to_tensor(null_to_nan=True, row_major=False).to_numpy() for batch in numbers.to_batches()]
    return (
        parts[0]
        if len(parts) == 1 and parts[0].flags.writeable and kind in (None, parts[0].dtype)
        else np.concatenate([part.T for part in parts], axis=1, dtype=kind).T
    )


def _pivot(rows: Samples, place: Ints, width: int) -> Iterator[Samples]:
    """place is series × value columns: where each goes in a wide row, or -1."""
    times_ns, starts, row_of = np.unique(rows.times_ns, return_index=True, return_inverse=True)
    step, ends = max(1, _PIVOT_CELLS // max(width, 1)), np.append(starts, len(rows))
    for first in range(0, len(times_ns), step):
        part = slice(ends[first], ends[min(first + step, len(times_ns))])
        wide = np.full((len(times_ns[first : first + step]), width + 1), np.nan)
        wide[row_of[part, None] - first, place[rows.values[part, -1].astype(np.int64)]] = rows.values[part, :-1]
        yield Samples(times_ns[first : first + step], np.ascontiguousarray(wide[:, :-1]))
