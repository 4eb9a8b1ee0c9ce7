"""Which columns of a meter table hold the time, the meter's name and the readings."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from phasorwatch.producers.files.table import TIME_WORDS, Table, is_nothing, is_value
from phasorwatch.stream.errors import InputError

_METER = re.compile(
    r"((smart[\W_]*)?meter(ing)?([\W_]*point)?|house(hold)?|home|hh|customer|consumer|client|user|account|site|"
    r"building|dwelling|premises?|device|lcl|data|series|item|unique|z(ä|ae)hler|kunde)"
    r"[\W_]*(id|no|nr|num(m?b?er)?|name|key|code)?\W*|id|name|mpan|nmi|ean|cups|prm|pod|serial.*",
    re.IGNORECASE,
)
_ID = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")
_CHANNEL = re.compile(r".*(channel|category|quantity|variable|register|direction|obis|type).*", re.IGNORECASE)
_REMARK = re.compile(r"quality|flag|status|unit|day|tarif|note|comment|remark|season|month|zone|estimat", re.IGNORECASE)
_PERIOD = re.compile(
    r"(settlement[\W_]*)?(hour|hr|he|period|interval|slot|half[\W_]*hour|time)([\W_].*)?", re.IGNORECASE
)
_NUMBERED = re.compile(r"(?:h|hh|he|hr|hour|t|p|v|q|slot|period|interval|kwh|value)?[\W_]*(\d+)", re.IGNORECASE)
# Three digits in the middle are thousands, as in 1.072,5.
_DATE = re.compile(r"\d[-/. ](?!\d{3})\w+[-/. ,]+\d|[A-Za-z]{3}\W+\d+\W+\d|^(19|20)\d{6}(T?\d{4,6})?$")
_NUMBER = re.compile(r"[-+−(]?[\d.,'\s]*\d[\d.,]*([eE][-+]?\d+)?[-)]?")
_EPOCH_TITLE = re.compile(r"|tstp|dt|unix.*|Unnamed.*", re.IGNORECASE)
_CLOCK = re.compile(r"\d:\d\d")
ENDS = re.compile(
    r"(?<![a-z])(end(ing|e)?|to|until|bis|he)(?![a-z])|end(time|date)|(time|interval|period)end", re.IGNORECASE
)
PERIODS_A_DAY = (24, 48, 96, 144, 288)
_JUDGED_COLUMNS = 12  # times and names stand at the left, or in the last columns
_LEAST_TIMES_ACROSS, _EXAMPLES = 4, 20


class NoSeriesError(InputError):
    """The table is readable, and is about something else than readings in time."""


@dataclass(frozen=True)
class Layout:
    titles: list[str]
    time: list[int]
    """One stamp; a date and a time of day or period number; or year, month, day and perhaps hour and minute."""
    keys: list[int]
    """Of a long table: the meter, and perhaps the channel."""
    values: list[int]
    words: list[int]
    """Other columns of text, which are left out."""
    across: list[str] = field(default_factory=list)
    """Where time runs along the header: each value column's stamp, time of day or period number."""


def find_layout(table: Table) -> Layout:
    titles = [" ".join(cell for cell in cells if cell.strip("-")) for cells in table.header]
    count = len(titles)
    judged = dict.fromkeys([*range(min(_JUDGED_COLUMNS, count)), *range(max(0, count - 3), count)])
    examples = {column: _examples(table, column) for column in judged}
    stamped = [column for column, title in enumerate(titles) if _tells_time(title) and is_value(title)]
    stamped = stamped if len(stamped) >= _LEAST_TIMES_ACROSS else []
    examples = {column: cells for column, cells in examples.items() if cells and column not in stamped}
    # A meter's name, such as 12-34-5678, may look like a date.
    naming = [column for column in examples if _METER.fullmatch(titles[column]) or _ID.search(titles[column])]
    naming = [column for column in naming if not TIME_WORDS.search(titles[column])]
    time = _time_columns(titles, {column: cells for column, cells in examples.items() if column not in naming})
    if not time and not stamped:
        raise NoSeriesError("it has no column of dates and times, so it holds no series of readings")
    rest = {column: cells for column, cells in examples.items() if column not in time}
    words = [at for at, cells in rest.items() if not (all if at in naming else any)(map(_NUMBER.fullmatch, cells))]
    others = [
        at
        for at, cells in rest.items()
        if _counts_rows(titles[at], cells) or (at not in naming and _mostly(cells, _tells_time))
    ]
    words = [column for column in words if column not in others]
    rest = {column: cells for column, cells in rest.items() if column not in others}
    keys = []
    if words or any(map(_are_whole, rest.values())):
        keys = _keys(titles, rest, words, next(table.chunks([], [*time, *rest], head=True)), len(time))
    named = [column for column in rest if _ID.search(titles[column]) and _are_whole(rest[column])]
    taken = {*time, *words, *others, *keys, *named}
    values = [column for column in range(count) if column not in taken and (titles[column] or column in rest)]
    layout = Layout(titles, time, keys, values, [column for column in words if column not in keys])
    if stamped:
        return replace(layout, values=stamped, across=[titles[column] for column in stamped])
    if len(time) == 1 and all(not _CLOCK.search(cell) or " 00:00" in cell for cell in examples[time[0]]):
        layout = _with_numbered_periods(layout)
    if not layout.values:
        raise NoSeriesError("it has no column of readings")
    return layout


def _examples(table: Table, column: int) -> list[str]:
    cells = table.examples(column)
    return [cell for cell in cells[:: len(cells) // _EXAMPLES + 1] if not is_nothing(cell.strip("?"))]


def _time_columns(titles: list[str], examples: dict[int, list[str]]) -> list[int]:
    # Local time before UTC, since people live by it; an interval's start before its end.
    ranked = sorted(examples, key=lambda at: (bool(ENDS.search(titles[at])), "utc" in titles[at].lower()))
    dates = [
        column
        for column in ranked
        if _mostly(examples[column], _DATE.search)
        and (not _are_whole(examples[column]) or TIME_WORDS.search(titles[column]) or titles[column].lower() == "day")
    ]
    clocks = [column for column in ranked if _mostly(examples[column], _CLOCK.search)]
    stamps = [column for column in dates if column in clocks]
    if timed := [column for column in stamps if not all("00:00:00" in cell for cell in examples[column])]:
        return timed[:1]
    if dates:
        periods = [
            at for at in ranked if _PERIOD.fullmatch(titles[at]) and _are_whole(examples[at], PERIODS_A_DAY[-1] + 12)
        ]
        within_day = [column for column in (*clocks, *periods) if column not in dates][:1]
        return dates[:1] + within_day if within_day else (stamps or dates)[:1]
    lowered = [title.lower() for title in titles]
    if {"year", "month", "day"} <= set(lowered):
        return [lowered.index(part) for part in ("year", "month", "day", "hour", "minute") if part in lowered]
    named = [at for at in ranked if TIME_WORDS.search(titles[at]) or _EPOCH_TITLE.fullmatch(titles[at])]
    return [column for column in named if all(map(_is_epoch, examples[column]))][:1]


def _keys(titles: list[str], rest: dict[int, list[str]], words: list[int], head: Any, times: int) -> list[int]:
    """head has the time's columns, and then those of rest."""
    cells = [pc.fill_null(pc.cast(column, pa.string()), "") for column in head.columns]
    distinct = {column: len(pc.unique(each)) for column, each in zip(rest, cells[times:], strict=True)}
    stamps = len(pc.unique(pc.binary_join_element_wise(*cells[:times], " "))) if times else 1
    stamps_repeat = 3 * stamps <= 2 * head.num_rows
    # A column titled "home" may as well hold whole watts, so numbers name meters only if they recur as names do.
    recur = {
        at: stamps_repeat or 4 * _changes(each) < head.num_rows for at, each in zip(rest, cells[times:], strict=True)
    }
    labels = [at for at in rest if at in words or (_are_whole(rest[at]) and recur[at])]
    labels = [at for at in labels if stamps_repeat or distinct[at] < head.num_rows or head.num_rows < 3]
    meters = [column for column in labels if _METER.fullmatch(titles[column])]
    meters += [column for column in labels if _ID.search(titles[column])]
    meters += [
        column
        for column in labels
        if column in words and not _REMARK.search(titles[column]) and (stamps_repeat or _in_runs(rest[column]))
    ]
    if not meters and stamps_repeat and len(rest) > 1 and labels[:1] == list(rest)[:1] and distinct[labels[0]] > 1:
        # Whole numbers under any title name the meters if they tell apart the rows of one time.
        pairs = pc.unique(pc.binary_join_element_wise(*cells[: times + 1], " "))
        meters = labels[:1] if len(pairs) > 1.4 * stamps else []
    channels = [column for column in words if _CHANNEL.fullmatch(titles[column]) and column not in meters[:1]]
    return meters[:1] + channels[:1]


def _with_numbered_periods(layout: Layout) -> Layout:
    """A row for each day, with columns such as hh_0 to hh_47, or 1 to 24."""
    numbers = {
        column: int(found[1]) for column in layout.values if (found := _NUMBERED.fullmatch(layout.titles[column]))
    }
    order = list(numbers.values())
    if len(order) in PERIODS_A_DAY and order in (list(range(len(order))), list(range(1, len(order) + 1))):
        return replace(layout, values=list(numbers), across=list(map(str, order)))
    return layout


def _tells_time(cell: str) -> bool:
    return not cell.isdigit() and bool(_CLOCK.search(cell) or _DATE.search(cell))


def _mostly(cells: list[str], test: Any) -> bool:
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)


def _are_whole(cells: list[str], most: float = float("inf")) -> bool:
    return all(cell.isdecimal() and int(cell) <= most for cell in cells)


def _is_epoch(cell: str) -> bool:
    """Seconds or finer since 1970, or a spreadsheet's days."""
    return re.fullmatch(r"\d{9,19}([.,]\d*)?|[3-6]\d{4}([.,]\d*)?|\d\.\d+[eE]\+?(09|1\d)", cell) is not None


def _changes(cells: Any) -> int:
    return int(pc.sum(pc.not_equal(cells[1:], cells[:-1])).as_py() or 0)


def _in_runs(cells: list[str]) -> bool:
    return 4 * len(set(cells)) <= len(cells)


def _counts_rows(title: str, cells: list[str]) -> bool:
    """The index that a DataFrame leaves in its file."""
    return (is_nothing(title) or bool(re.fullmatch(r"Unnamed.*|index|row", title, re.IGNORECASE))) and _are_whole(cells)
