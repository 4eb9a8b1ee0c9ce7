"""A table's time column, in any spelling, as nanoseconds."""

import re
from datetime import date, datetime
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as date_parser

from phasorwatch.producers.files.numbers import as_numbers, decimal_mark
from phasorwatch.stream.arrays import Ints
from phasorwatch.stream.block import NS_PER_S
from phasorwatch.stream.errors import InputError

NO_TIME = np.iinfo(np.int64).min
_DAY_NS = 86_400 * NS_PER_S
_CLOCK = (
    r"(?i)^\W*?(?P<date>.*?)[\sT_,]*(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d?))?(?:(?P<mark>[.,:])(?P<fraction>\d+))?"
    r"\s*(?P<half>[ap]\.?m\.?)?\s*(?P<utc>z|utc|gmt)?\s*(?P<zone>[-+]\d\d?(?::?\d\d)?)?\s*(?P<year>\d{4})?\W*$"
)
_DATE = re.compile(r"\d[-/. ]\w+[-/. ,]+\d|^\d{8}|[A-Za-z]{3}\W+\d+\W+\d")
_JUDGED_CELLS = 100
_STATED_UNITS = {
    r"ns|nano\w*": 1, r"[uµμ]s|micro\w*": 10**3, r"ms|msec|milli\w*": 10**6, r"min|minutes?": 60 * NS_PER_S,
    r"h|hours?": 3600 * NS_PER_S, r"s|secs?|seconds?": NS_PER_S,
}  # fmt: skip
_DOTNET_EPOCH_TICKS = 621_355_968_000_000_000


class Clock:
    """Made from a column's first cells; then parses chunk after chunk, in order."""

    def __init__(self, name: str, first: Any, date_order: str | None, time_zone: str | None, hint: str = "") -> None:
        self._date_order, self._time_zone, self._hint = date_order, time_zone, hint
        self._dates: dict[str, int] = {}
        self.dated = True
        self.restart()
        self._is_text = self._is_number = False
        if pa.types.is_temporal(first.type):
            self.dated = pa.types.is_timestamp(first.type) or pa.types.is_date(first.type)
            return
        text = pc.utf8_trim_whitespace(pc.cast(first.slice(0, 2000), pa.string()))
        text = text.filter(pc.not_equal(text, ""))
        cells = text.take(np.arange(0, len(text), len(text) // _JUDGED_CELLS + 1)).to_pylist()
        numbers = np.empty(0)
        if 2 * sum(":" in cell for cell in cells) <= len(cells):
            self._decimal = decimal_mark(text.to_pylist(), ";")
            numbers = as_numbers(first, self._decimal).drop_null().to_numpy()
        self._is_number = len(numbers) > 0 and 2 * min(len(numbers), 2000) >= len(text)
        if self._is_number:
            self._unit_ns, self._zero = self._number_unit(name, numbers)
        else:
            self._is_text, self.dated = True, 2 * sum(_DATE.search(cell) is not None for cell in cells) >= len(cells)

    def restart(self) -> None:
        self._latest_ns: int | None = None

    def parse(self, column: Any) -> Ints:
        """NO_TIME for a cell that holds none."""
        if self._is_number:
            return self._from_numbers(column)
        if self._is_text:
            column = pc.cast(column, pa.string())
            for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
                try:
                    pc.cast(column.slice(0, 1), kind)  # Arrow goes through every cell before it refuses
                    column = pc.cast(column, kind)
                    break
                except pa.ArrowInvalid:
                    continue
            else:
                return self._from_text(column)
        if not self.dated:
            kind = pa.duration("ns") if pa.types.is_duration(column.type) else pa.time64("ns")
            return _integers(pc.cast(column, kind))
        zone = getattr(column.type, "tz", None)
        times_ns = _integers(pc.cast(column, pa.timestamp("ns", zone)))
        return times_ns if zone else self.localised(times_ns)

    def localised(self, times_ns: Ints) -> Ints:
        """From the stated zone to UTC. In autumn's repeated hour, the second pass is the one that goes back."""
        if self._time_zone is None:
            return times_ns
        local = pa.array(times_ns, pa.timestamp("ns"), mask=times_ns == NO_TIME)
        early, late = (
            _integers(pc.assume_timezone(local, self._time_zone, ambiguous=which, nonexistent="latest"))
            for which in ("earliest", "latest")
        )
        times_ns = early
        for _ in range(2):  # the first round finds where the second pass begins, and the next where it ends
            reached = np.maximum.accumulate(np.maximum(times_ns, self._latest_ns or NO_TIME))
            times_ns = np.where((early != NO_TIME) & (early + 600 * NS_PER_S < reached), late, early)
        self._latest_ns = int(max(times_ns.max(), reached[-1]))
        return times_ns

    def _number_unit(self, name: str, numbers: Any) -> tuple[float, int]:
        """Nanoseconds for each unit, and the number that stands for 1970."""
        size, steps = float(np.median(np.abs(numbers))), np.abs(np.diff(numbers))
        step = float(np.median(steps[steps > 0])) if steps.any() else 1.0
        stated = next(
            (ns for words, ns in _STATED_UNITS.items() if re.search(rf"(?<![^\W_])({words})(?![^\W_])", name.lower())),
            None,
        )
        if 6.2e17 < size < 6.6e17:  # .NET ticks, as openPDC writes them; as nanoseconds they would be 1990
            return 100, _DOTNET_EPOCH_TICKS
        for unit_ns in (stated,) if stated else (NS_PER_S, 10**6, 10**3, 1):
            if 3e17 < size * unit_ns < 5e18:
                return unit_ns, 0
        if not stated and 30_000 < size < 70_000 and step < 2e-5:
            return _DAY_NS, 25_569  # a spreadsheet's days
        self.dated = False
        return stated or NS_PER_S, 0

    def _from_numbers(self, column: Any) -> Ints:
        try:
            numbers = pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            numbers = as_numbers(column, self._decimal).to_numpy(zero_copy_only=False)
        with np.errstate(over="ignore"):
            times_ns = (numbers - self._zero) * self._unit_ns
        valid = np.abs(times_ns) < 9e18
        result = np.where(valid, np.rint(np.where(valid, times_ns, 0)).astype(np.int64), NO_TIME)
        return self.localised(result) if self._unit_ns == _DAY_NS else result

    def _from_text(self, column: Any) -> Ints:
        text = pc.utf8_trim_whitespace(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
        # Spreadsheets leave the time off at midnight; archives write 20260101T120000.5.
        text = pc.replace_substring_regex(text, r"^(\d{8})[T_ ]?(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4")
        text = pc.replace_substring_regex(text, r"^([^:]*\d[-/. ]\w+[-/. ,]+\d+)$", r"\1 00:00:00")
        parts = pc.extract_regex(text, _CLOCK)
        valid = pc.is_valid(parts).to_numpy(zero_copy_only=False)

        def part(name: str) -> Any:
            return pc.fill_null(pc.struct_field(parts, name), "")

        def whole(cells: Any) -> Ints:
            return _integers(pc.cast(pc.utf8_lpad(cells, 1, "0"), pa.int64()))

        def by_value(cells: Any, convert: Any) -> Ints:
            coded = pc.dictionary_encode(cells)
            return np.asarray(np.array(convert(coded.dictionary.to_pylist()), np.int64)[coded.indices.to_numpy()])

        hour, minute, second = (whole(part(name)) for name in ("hour", "minute", "second"))
        half = by_value(part("half"), lambda halves: [" ap".index((half.lower() or " ")[0]) for half in halves])
        seconds = np.where(half > 0, hour % 12 + 12 * (half - 1), hour) * 3600 + minute * 60 + second
        # 25:53.1 has a fraction and no seconds: it is minutes and seconds.
        short = pc.and_(pc.equal(part("second"), ""), pc.not_equal(part("fraction"), "")).to_numpy(zero_copy_only=False)
        fraction_ns = whole(pc.utf8_slice_codeunits(pc.utf8_rpad(part("fraction"), 9, "0"), 0, 9))
        times_ns = np.where(short, hour * 60 + minute, seconds) * NS_PER_S + fraction_ns
        if not self.dated:
            times_ns[valid] = self._unwrapped(times_ns[valid], 3600 * NS_PER_S if short.any() else _DAY_NS)
            return np.where(valid, times_ns, NO_TIME)
        days_ns = by_value(pc.binary_join_element_wise(part("date"), part("year"), " "), self._days_ns)
        valid &= days_ns != NO_TIME
        times_ns = np.where(valid, times_ns + days_ns - by_value(part("zone"), _zones_ns), NO_TIME)
        zoned = pc.not_equal(pc.binary_join_element_wise(part("utc"), part("zone"), ""), "")
        return np.where(zoned.to_numpy(zero_copy_only=False), times_ns, self.localised(times_ns))

    def _unwrapped(self, times_ns: Ints, cycle_ns: int) -> Ints:
        """Times of day that run past midnight."""
        if not len(times_ns):
            return times_ns
        before = times_ns[0] if self._latest_ns is None else self._latest_ns
        times_ns = (
            times_ns - np.cumsum(np.rint(np.diff(times_ns, prepend=before) / cycle_ns).astype(np.int64)) * cycle_ns
        )
        self._latest_ns = int(times_ns[-1])
        return times_ns

    def _days_ns(self, texts: list[str]) -> list[int]:
        new = [text for text in texts if text not in self._dates]
        readings = {order: [_read_date(text, order) for text in new] for order in ("dmy", "mdy")}
        if self._date_order is None and readings["dmy"] != readings["mdy"]:
            self._date_order = self._choose_order(new, readings)
        for text, day in zip(new, readings[self._date_order or "dmy"], strict=True):
            self._dates[text] = NO_TIME if day is None else (day - date(1970, 1, 1)).days * _DAY_NS
        return [self._dates[text] for text in texts]

    def _choose_order(self, texts: list[str], readings: dict[str, list[date | None]]) -> str:
        """The one that reads every date; that the file's name confirms; or that runs from day to day."""
        digits = re.sub(r"\D", "", self._hint)

        def merits(order: str) -> tuple[int, bool, bool, bool]:
            days = [day for day in readings[order] if day]
            dotted = order == "dmy" and any(re.match(r"\d+\.\d+\.", text) for text in texts)
            daily = len(days) > 1 and all(abs((b - a).days) == 1 for a, b in pairwise(days))
            return len(days), any(f"{day:%Y%m%d}" in digits for day in days), daily, dotted

        if merits("dmy") == merits("mdy"):
            example = next(text for text, one, other in zip(texts, *readings.values(), strict=True) if one != other)
            raise InputError(
                f"the date {example.strip()} may be day first or month first; give --date-order dmy or mdy"
            )
        return max(readings, key=merits)


def _read_date(text: str, order: str) -> date | None:
    if len(re.findall(r"\d+|[^\W\d]+", text)) < 3 and not re.fullmatch(r"\d{8}\s*", text):
        return None
    numeric = re.match(r"\W*(\d{1,2})\W(\d{1,2})\W\d", text)
    try:
        day = date_parser.parse(text, default=datetime(1, 1, 1), dayfirst=bool(numeric) and order == "dmy").date()
    except (ValueError, OverflowError):
        return None
    # dateutil swaps day and month rather than fail.
    in_order = not numeric or day.day == int(numeric[1 if order == "dmy" else 2])
    return day if in_order and 1678 < day.year < 2262 else None


def _zones_ns(zones: list[str]) -> list[int]:
    found = [re.fullmatch(r"([-+])(\d\d?):?(\d\d)?", zone) for zone in zones]
    return [
        int(f"{zone[1]}1") * (int(zone[2]) * 60 + int(zone[3] or 0)) * 60 * NS_PER_S if zone else 0 for zone in found
    ]


def _integers(column: Any) -> Ints:
    return np.asarray(pc.fill_null(pc.cast(column, pa.int64()), NO_TIME).to_numpy(zero_copy_only=False))
