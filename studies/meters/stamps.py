"""A meter table's distinct time stamps, as the local clock showed them."""

import re
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phasorwatch.producers.files.times import NO_TIME, Clock
from phasorwatch.stream.arrays import Ints
from phasorwatch.stream.block import NS_PER_S
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.layout import ENDS, PERIODS_A_DAY

HOUR_NS = 3600 * NS_PER_S
DAY_NS = 24 * HOUR_NS
JOINT = "\x1f"  # between the cells of a stamp or a name that takes several columns
UNDATED = "2001-01-01"  # a Monday, for a table of profiles that names no day
_OFFSET = r"(?i)(:\d\d(?:[.,]\d+)?(?:\s*[ap]m)?)\s*(?:z|(?:utc|gmt)?\s*[-+]\d\d?(?::?\d\d)?|utc|gmt)$"
_ZONE_NAME = r"(:\d\d)\s+[A-Z]{1,3}[SDE]?T$"  # CEST or PST says no more than the clock does
_SAMPLE_CELLS = 40
_SPREADSHEET_ZERO_DAYS = 25_569


@dataclass(frozen=True)
class Stamps:
    clock_ns: Ints
    """NO_TIME where there is none."""
    mark_ends: bool | None
    """Whether they stand at the ends of their intervals, if the table shows it."""
    changed_days: frozenset[int] = frozenset()
    """Days since 1970 on which their offset from UTC changes."""


def check_zone(time_zone: str | None) -> None:
    try:
        ZoneInfo(time_zone or "UTC")
    except (KeyError, ValueError, OSError):
        raise InputError(f"unknown time zone {time_zone!r}; name one such as Europe/Berlin") from None


def read_stamps(cells: Any, title: str, time_zone: str | None, date_order: str | None, hint: str) -> Stamps:
    """cells are distinct, and in the order in which the table first shows them."""
    text = pc.utf8_trim_whitespace(pc.fill_null(pc.cast(cells, pa.string()), ""))
    text, within_day_ns = _joined(text)
    local = _respelled(_respelled(text, _ZONE_NAME, r"\1"), _OFFSET, r"\1")
    clock_ns, is_epoch = _parsed(local, title, date_order, hint)
    timed = clock_ns != NO_TIME
    if within_day_ns is not None:
        timed &= within_day_ns != NO_TIME
        return Stamps(np.where(timed, clock_ns + within_day_ns, NO_TIME), False)
    utc_ns = clock_ns
    has_offsets = _share(text, _OFFSET) > 0
    if has_offsets:
        utc_ns, _ = _parsed(text, title, date_order, hint)
    if time_zone and (has_offsets or is_epoch or re.search("utc|gmt", title, re.IGNORECASE)):
        clock_ns = pd.DatetimeIndex(utc_ns.view("M8[ns]"), tz="UTC").tz_convert(time_zone).tz_localize(None).asi8
    changed = _changed_days(clock_ns[timed], utc_ns[timed])
    clock_ns, closes_day = with_closing_midnights(clock_ns)
    says_end = (
        closes_day or ENDS.search(title) or _share(text.filter(pc.match_substring(text, "24:00")), "[ T]24:00") > 0
    )
    says_start = re.search("start|begin|from", title, re.IGNORECASE)
    return Stamps(clock_ns, True if says_end else False if says_start else None, changed)


def read_times_of_day(titles: list[str]) -> Stamps | None:
    """Of a header such as 00:30 … 24:00, 00:00-00:30 … or 1 … 48. None if it has dates."""
    if all(title.isdecimal() for title in titles):
        return Stamps(np.arange(len(titles)) * (DAY_NS // len(titles)), False)
    found = [re.fullmatch(r"(\d\d?:\d\d(?::\d\d)?(?:\s*[APap][Mm])?)(\s*[-–].*)?", title) for title in titles]
    if not all(found):
        return None
    clock_ns, _ = _parsed(pa.array([f"1970-01-01 {each[1]}" for each in found if each]), "", None, "")
    clock_ns, _ = with_closing_midnights(clock_ns)
    return Stamps(clock_ns, bool(clock_ns[-1] == DAY_NS))


def with_closing_midnights(clock_ns: Ints) -> tuple[Ints, bool]:
    """Some exports stamp a day's last interval 00:00 of the same date, after its 23:45."""
    midnights = np.flatnonzero(clock_ns[2:] % DAY_NS == 0) + 2
    late_ns = clock_ns[midnights - 1] - clock_ns[midnights]
    closing = (late_ns >= DAY_NS * 3 // 4) & (late_ns < DAY_NS) & (clock_ns[midnights - 2] < clock_ns[midnights - 1])
    if 2 * closing.sum() <= len(midnights):
        return clock_ns, False
    return np.where(clock_ns % DAY_NS == 0, clock_ns + DAY_NS, clock_ns), True


def _parsed(text: Any, title: str, date_order: str | None, hint: str) -> tuple[Ints, bool]:
    """And whether they count from 1970 in UTC."""
    text = _respelled(text, r"^((?:19|20)\d\d)([01]\d)([0-3]\d)$", r"\1-\2-\3")
    text = _respelled(text, r"^((?:19|20)\d\d)([01]\d)([0-3]\d)T?(\d\d)(\d\d)(\d\d)?$", r"\1-\2-\3 \4:\5")
    if _share(text, r"^\d{5}([.,]\d*)?$") > 0.5:
        days = pd.to_numeric(pc.replace_substring(text, ",", ".").to_pandas(), errors="coerce")
        return pd.DatetimeIndex(pd.to_datetime(days - _SPREADSHEET_ZERO_DAYS, unit="D", errors="coerce")).round(
            "s"
        ).as_unit("ns").asi8, False
    clock = Clock(title, _sample(text), date_order, None, hint)
    if not clock.dated:
        raise InputError(f"cannot read the time {text[0].as_py()!r}; write it like 2026-01-31 12:30")
    return clock.parse(text), _share(text, r"^[\d.,eE+]{9,}$") > 0.5 and _share(text, r"\..*\.") < 0.5


def _sample(text: Any) -> Any:
    """A file keeps to its spelling, so a few cells from all along it show which it is."""
    return text.take(np.arange(0, len(text), len(text) // _SAMPLE_CELLS + 1))


def _share(text: Any, pattern: str) -> float:
    cells = _sample(text).to_pylist()
    return sum(map(bool, map(re.compile(pattern).search, cells))) / max(len(cells), 1)


def _respelled(text: Any, pattern: str, replacement: str) -> Any:
    return pc.replace_substring_regex(text, pattern, replacement) if _share(text, pattern) else text


def _joined(text: Any) -> tuple[Any, Ints | None]:
    """Stamps of several cells as one text; or as dates, and the starts of their numbered periods."""
    if not len(text) or JOINT not in text[0].as_py():
        return text, None
    parts = pc.split_pattern(text, JOINT)
    cells = [pc.utf8_trim_whitespace(pc.list_element(parts, at)) for at in range(len(parts[0]))]
    if len(cells) > 2:
        cells = [pc.binary_join_element_wise(*cells[:3], "-"), *cells[3:]]
    dates = pc.replace_substring_regex(cells[0], r"[ T]00:00:00(\.0*)?$", "")
    if len(cells) == 1:
        return dates, None
    if len(cells) == 3:
        cells[1] = pc.binary_join_element_wise(cells[1], pc.utf8_lpad(cells[2], 2, "0"), ":")
    numbers = pd.to_numeric(cells[1].to_pandas(), errors="coerce").to_numpy(float)
    if np.isnan(numbers).mean() > 0.5:
        starts = pc.replace_substring_regex(cells[1], r"^(\d\d?:\d\d) ?[-–] ?\d\d?:\d\d$", r"\1")
        return pc.binary_join_element_wise(dates, starts, " "), None
    numbers = numbers - min(1, np.nanmin(numbers))
    periods = min(PERIODS_A_DAY, key=lambda count: abs(count - np.nanmax(numbers)))
    valid = numbers < periods  # the autumn's extra periods have no place on the clock
    return dates, np.where(valid, np.where(valid, numbers, 0).astype(np.int64) * (DAY_NS // periods), NO_TIME)


def _changed_days(clock_ns: Ints, utc_ns: Ints) -> frozenset[int]:
    order = np.argsort(utc_ns, kind="stable")
    changes = order[np.flatnonzero(np.diff((clock_ns - utc_ns)[order])) + 1]
    return frozenset((clock_ns[changes] // DAY_NS).tolist())
