"""The samples of a COMTRADE record (.cfg with .dat, or .cff; 1991, 1999 or 2013).

Recorders follow the standard loosely, so only the fields that are used have to be valid, and each revision's
marks for a missing value are honoured in all of them.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from phasorwatch.producers.recording import Notes
from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.errors import InputError

MAX_RECORD_BYTES = 256 << 20  # a record is held in memory whole
_SECTION = re.compile(rb"^(?:\xef\xbb\xbf)?-+ *file type:? +(\w+)[^\r\n]*\r?\n", re.IGNORECASE | re.MULTILINE)
_STAMP = re.compile(r"(\d+)/(\d+)/(\d+),(\d+):(\d+):(\d+(?:\.(\d*))?)")
_BINARY = {"BINARY": ("<i2", 0x8000), "BINARY32": ("<i4", 0x8000_0000), "FLOAT32": ("<f4", 3.4e38)}
"""The type of a value, and the size from which it marks a missing one."""
_NEAR_ZERO = 0.05  # of a channel's peak


@dataclass(frozen=True)
class Analog:
    name: str
    phase: str
    unit: str
    gain: float
    offset: float
    skew_s: float
    highest: float
    """Before the gain."""
    to_primary: float


@dataclass(frozen=True)
class Header:
    station: str
    is_1991: bool
    analogs: list[Analog]
    digitals: int
    nominal_hz: float
    rates: list[tuple[float, int]]
    """Samples a second, and the last sample at that rate. With a rate of 0, the stamps give the times."""
    start: datetime | None
    utc_offset: timedelta | None
    stamp_s: float
    form: str


def load(path: Path, notes: Notes) -> tuple[Header, Floats, Floats]:
    """With the samples' rising times in seconds, and their values as recorded (samples × analogs)."""
    text, data = _contents(path)
    try:
        lines = (line.rstrip(", \t").split(",") for line in re.split(r"\r*\n|\r", text))
        header = _header([cell.strip() for cell in line] for line in lines)
        rows = _ascii_rows(data, header) if header.form == "ASCII" else _binary_rows(data, header)
    except (ValueError, IndexError, OverflowError, StopIteration) as error:
        raise InputError(f"it is no valid COMTRADE record ({str(error) or 'its configuration ends early'})") from error
    if not len(rows):
        raise InputError("its data file has no whole sample; it is cut short")

    rates_hz, lasts = np.array(header.rates).T
    lasts = lasts.cumsum() if lasts.sum() == len(rows) else lasts  # some give a count for each rate
    declared = int(lasts[-1]) or len(rows)
    if len(rows) < declared:
        notes.add(str(path), "cut", f"it is cut short: {len(rows):,} of its {declared:,} samples are there")
    elif len(rows) > declared:
        notes.add(str(path), "long", f"of its {len(rows):,} samples, only the {declared:,} that it declares were read")
    rows = rows[:declared]
    times_s = _times_s(rows[:, 0], rates_hz, lasts) if (rates_hz > 0).all() else rows[:, 1] * header.stamp_s
    rising = np.isfinite(times_s) & (times_s > np.fmax.accumulate(np.append(-np.inf, times_s[:-1])))
    if rising.sum() < 2 or not header.analogs:
        raise InputError("it has no analog samples with distinct times")
    if not rising.all():
        notes.add(str(path), "order", f"{(~rising).sum():,} samples have no new time, and were left out")
    gains, offsets = np.array([(analog.gain, analog.offset) for analog in header.analogs]).T
    return header, times_s[rising], rows[rising, 2:] * gains + offsets


def _contents(path: Path) -> tuple[str, bytes]:
    is_combined = path.suffix.lower() == ".cff"
    data_path = path if is_combined else next(filter(Path.exists, map(path.with_suffix, (".dat", ".DAT"))), None)
    if data_path is None:
        raise InputError(f"its data file {path.with_suffix('.dat').name} is missing")
    if data_path.stat().st_size > MAX_RECORD_BYTES:
        raise InputError(f"a record's limit is {MAX_RECORD_BYTES >> 20} MB")
    if is_combined:
        parts = _SECTION.split(path.read_bytes(), maxsplit=4)
        sections = {name.upper(): body for name, body in zip(parts[1::2], parts[2::2], strict=True)}
        text, data = sections.get(b"CFG", b""), sections.get(b"DAT", b"")
    else:
        text, data = path.read_bytes(), data_path.read_bytes()
    return text.decode("utf-8-sig", "replace").replace("\x1a", "").strip(), data


def _header(lines: Iterator[list[str]]) -> Header:
    station, *rest = next(lines)
    year = rest[-1] if len(rest) > 1 else ""
    is_1991 = year in ("", "1991")
    counts = re.fullmatch(r"\d+,(\d+) *A,(\d+) *D", ",".join(next(lines)), re.IGNORECASE)
    if counts is None:
        raise ValueError("its second line does not count the channels")
    analogs = [_analog(next(lines)) for _ in range(int(counts[1]))]
    digitals = [next(lines) for _ in range(int(counts[2]))]
    nominal_hz, count = _number(next(lines)[0]), int(next(lines)[0])
    rates = [next(lines) for _ in range(max(1, count))]
    start, trigger = _STAMP.match(",".join(next(lines))), _STAMP.match(",".join(next(lines)))
    if (form := next(lines)[0].upper()) not in ("ASCII", *_BINARY):
        raise ValueError(f"the type of data {form!r} is unknown")
    multiplier, zone = (next(lines, [""])[0] for _ in range(2))
    in_nanoseconds = any(stamp and len(stamp[7] or "") > 6 for stamp in (start, trigger))
    stamp_s = (1e-9 if in_nanoseconds else 1e-6) * (1.0 if is_1991 else _number(multiplier) or 1.0)
    return Header(
        station, is_1991, analogs, len(digitals), nominal_hz,
        [(_number(rate) * (count > 0), max(0, int(last))) for rate, last, *_ in rates],
        _start(start, is_1991) if start else None, _utc_offset(zone) if year == "2013" else None, stamp_s, form,
    )  # fmt: skip


def _analog(cells: list[str]) -> Analog:
    if len(cells) < 6:
        raise ValueError(f"{','.join(cells)!r} is no analog channel")
    _, name, phase, _, unit, gain, offset, skew_us, _, highest, primary, secondary, side = (cells + [""] * 7)[:13]
    is_secondary = side.lower() == "s" and _number(primary) > 0 and _number(secondary) > 0
    ratio = _number(primary) / _number(secondary) if is_secondary else 1.0
    return Analog(name, phase, unit, _number(gain), _number(offset), _number(skew_us) / 1e6, _number(highest), ratio)


def _number(cell: str) -> float:
    if not math.isfinite(number := float(cell or 0)):
        raise ValueError(f"{cell!r} is no number")
    return number


def _start(stamp: re.Match[str], month_first: bool) -> datetime | None:
    first, second, year, hour, minute = map(int, stamp.groups()[:5])
    month, day = (first, second) if month_first else (second, first)
    year += 0 if year >= 100 else 2000 if year < 70 else 1900
    if not (month and day and 1970 < year < 2200):  # the clock was never set
        return None
    return datetime(year, month, day) + timedelta(hours=hour, minutes=minute, seconds=float(stamp[6]))


def _utc_offset(code: str) -> timedelta | None:
    found = re.fullmatch(r"([-+]?)(\d\d?)(?:h(\d*))?", code, re.IGNORECASE)
    return int(f"{found[1]}1") * timedelta(hours=int(found[2]), minutes=int(found[3] or 0)) if found else None


def _ascii_rows(data: bytes, header: Header) -> Floats:
    """samples × (number, stamp, analogs), with NaN for what is missing."""
    width = 2 + len(header.analogs)
    lines = [line for line in data.replace(b"\x1a", b"").splitlines() if line.strip()]
    stops_in_a_row = len(lines) < header.rates[-1][1] and not data.endswith((b"\n", b"\r", b"\x1a"))
    if lines and (stops_in_a_row or lines[-1].count(b",") < width - 1):
        lines.pop()
    if not lines:
        return np.empty((0, width))
    filled = (re.sub(rb",\s*(?=,|$)", b",nan", line) for line in lines)
    rows = np.loadtxt(filled, delimiter=",", comments=None, usecols=range(width), ndmin=2)
    values, highest = rows[:, 2:], np.array([analog.highest for analog in header.analogs])
    values[(values == 999_999) | ((values == 99_999) & (highest <= 99_999)) | np.isinf(values)] = np.nan
    return rows


def _binary_rows(data: bytes, header: Header) -> Floats:
    kind, mark = _BINARY[header.form]
    words = math.ceil(header.digitals / 16)
    row = np.dtype([("when", "<u4", (2,)), ("analogs", kind, (len(header.analogs),)), ("digitals", "<u2", (words,))])
    found = np.frombuffer(data, row, len(data) // row.itemsize)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        when, values = found["when"].astype(float), found["analogs"].astype(float)
    when[when == 0xFFFF_FFFF], values[np.abs(values) >= mark] = np.nan, np.nan
    for wave in values.T if header.is_1991 else ():
        # 1991's mark is -1, which is also what a wave reads as it crosses zero, and a dead line at any time.
        marked, others = np.flatnonzero(wave == -1), np.flatnonzero((wave != -1) & np.isfinite(wave))
        if len(others):
            between = np.abs(np.interp(marked, others, wave[others]))
            wave[marked[between > _NEAR_ZERO * np.abs(wave[others]).max()]] = np.nan
    return np.hstack([when, values])


def _times_s(numbers: Floats, rates_hz: Floats, lasts: Floats) -> Floats:
    """Samples may be numbered from anywhere, and a short counter starts again. A number skipped is a sample lost."""
    steps = np.diff(numbers, prepend=numbers[0] - 1)
    steps[(steps < 0) & (numbers <= 1) & (np.roll(steps, -1) == 1)] = 1
    counted = np.nan_to_num(steps, nan=1).cumsum()
    firsts = np.append(1, lasts[:-1])
    begins_s = np.append(0, np.cumsum(np.diff(firsts) / rates_hz[:-1]))
    part = lasts[:-1].searchsorted(counted)
    return np.asarray(begins_s[part] + (counted - firsts[part]) / rates_hz[part])
