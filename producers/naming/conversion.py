"""From identified columns to the stream's own quantities and units: polar, degrees, Hz, MW and Mvar.

Magnitudes are in per unit where the bus's nominal voltage is known, and otherwise in volts or as recorded.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from phasorwatch.producers.recording import Column, Recording
from phasorwatch.stream.alignment.feed import FLAGS, Channel, Feed, Samples
from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.block import Flag
from phasorwatch.stream.errors import InputError

_LINE_SLOTS = {"vab": "va", "vbc": "vb", "vca": "vc"}
READABLE = (
    *(f"{prefix}_{part}" for prefix in ("v", "va", "vb", "vc", *_LINE_SLOTS) for part in ("mag", "ang", "re", "im")),
    *("freq", "p_mw", "q_mvar", "stat", FLAGS),
)
UNITS = {
    "pu": 1.0, "V": 1.0, "kV": 1e3, "deg": 1.0, "rad": 180 / math.pi, "Hz": 1.0, "mHz": 1e-3,
    "W": 1e-6, "kW": 1e-3, "MW": 1.0, "var": 1e-6, "kvar": 1e-3, "Mvar": 1.0,
}  # fmt: skip
_STAT_INVALID, _STAT_UNLOCKED = (0xC000, 0x3000)  # C37.118: data error or test mode; sync lost or sorted by arrival


class NothingUnderstoodError(InputError):
    def __init__(self, recording: Recording) -> None:
        some = ", ".join(dict.fromkeys(repr(column.name) for column in recording.columns[:6]))
        super().__init__(
            f"{recording.name}: no voltage or frequency among its columns ({some}): name them like "
            "BUS1.v_mag, or state what they are in a channel map (inspect --write-map)"
        )
        self.recording = recording


class Conversion:
    def __init__(self, recording: Recording, nominal_kv: Mapping[str, float], nominal_hz: float | None) -> None:
        self._nominal_hz = nominal_hz or recording.nominal_hz
        self.columns = _only_usable(recording.columns)
        """As understood: with assumed units filled in, and a reason for each that is left out."""
        used = [column for column in self.columns if column.quantity]
        position = {(column.bus, column.quantity): column.position for column in used}
        pairs = {(at, position[bus, name[:-2] + "im"]) for (bus, name), at in position.items() if name.endswith("_re")}
        self._real, self._imaginary = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
        self._stats = np.unique([column.position for column in used if column.quantity == "stat"]).astype(np.int64)
        self._frequency_offsets: dict[int, float] = {}
        self.per_unit: dict[int, float] = {}
        """For each position of a magnitude whose nominal voltage is known, its scale."""

        if not used:
            raise NothingUnderstoodError(recording)
        head = self.apply(replace(recording.head, values=recording.head.values.copy())).values
        ranked = np.sort(np.where(np.isfinite(head) & (head != 0), head, np.nan), axis=0)
        self.levels = ranked[np.maximum(np.isfinite(ranked).sum(axis=0) - 1, 0) // 2, np.arange(head.shape[1])]
        """For each position, the median of its first values."""
        angles = head[:, [column.position for column in used if column.quantity.endswith("_ang") and not column.unit]]
        self._angle_unit = "rad" if _looks_like_radians(angles[np.isfinite(angles)]) else "deg"

        channels = []
        for index, column in enumerate(self.columns):
            if column.quantity:
                self.columns[index], channel = self._channel(column, nominal_kv.get(column.bus, nominal_kv.get("*")))
                channels += [channel] if channel else []
        if not any(channel.quantity != FLAGS for channel in channels):
            raise NothingUnderstoodError(recording)
        between_lines = tuple(dict.fromkeys(column.bus for column in used if column.quantity[:3] in _LINE_SLOTS))
        self.feed = Feed(recording.name, tuple(channels), recording.timing, self._nominal_hz, between_lines)

    def apply(self, samples: Samples) -> Samples:
        """What a scale factor cannot do. Changes the values in place."""
        values = samples.values
        if len(self._real):
            real, imaginary = values[:, self._real], values[:, self._imaginary]
            values[:, self._real], values[:, self._imaginary] = (np.hypot(real, imaginary), np.arctan2(imaginary, real))
        if len(self._stats):
            stat = np.clip(np.nan_to_num(values[:, self._stats]), -0x8000, 0xFFFF).astype(np.int32)
            invalid, unlocked = stat & _STAT_INVALID != 0, stat & _STAT_UNLOCKED != 0
            values[:, self._stats] = invalid * Flag.INVALID.value + unlocked * Flag.CLOCK_UNLOCKED.value
        for position, offset in self._frequency_offsets.items():
            values[:, position] += offset
        return samples

    def _channel(self, column: Column, nominal_kv: float | None) -> tuple[Column, Channel | None]:
        prefix, _, part = column.quantity.partition("_")
        level, unit = float(self.levels[column.position]), column.unit
        slot, scale = _LINE_SLOTS.get(prefix, prefix), UNITS.get(unit, 1.0)
        if part in ("mag", "re"):
            quantity = f"{slot}_mag"
            if nominal_kv and unit != "pu":
                scale = self.per_unit[column.position] = _per_unit(level, nominal_kv, unit, prefix in _LINE_SLOTS)
        elif part in ("ang", "im"):
            quantity, unit = f"{slot}_ang", unit if part == "im" else unit or self._angle_unit
            scale = UNITS["rad" if part == "im" else unit]
        elif prefix == "freq":
            quantity, hz = "freq", level * scale
            if hz < 10 and not self._nominal_hz:
                why = "a frequency in per unit or as a deviation needs nominal_hz in a channel map"
                return Column(column.name, column.position, ignored=why), None
            if self._nominal_hz and (unit == "pu" or (not unit and abs(hz - 1) < 0.05)):
                scale = self._nominal_hz
            elif self._nominal_hz and hz < 10:
                self._frequency_offsets[column.position] = self._nominal_hz / scale
        else:
            quantity = FLAGS if prefix == "stat" else column.quantity
        return column if unit == column.unit else replace(column, unit=unit), Channel(
            column.bus, quantity, column.position, scale
        )


def _per_unit(level: float, nominal_kv: float, unit: str, between_lines: bool) -> float:
    """The scale to per unit. Exports mix up the two bases, but they are √3 apart, so the values tell.

    >>> round(132.79 * _per_unit(132.79, 230, "kV", False), 3), round(230e3 * _per_unit(230e3, 230, "", False), 3)
    (1.0, 1.0)
    """
    bases_kv = (nominal_kv, nominal_kv / math.sqrt(3))[:: 1 if between_lines else -1]
    scales = [UNITS[each] / 1e3 / base for base in bases_kv for each in ((unit,) if unit else ("V", "kV"))]
    scales += [] if unit else [1.0]
    return min(scales, key=lambda scale: abs(math.log(level * scale))) if level > 0 else scales[0]


def _looks_like_radians(angles: Floats) -> bool:
    """Angles in degrees leave this range within a second of real data."""
    if not len(angles):
        return False
    low, high = float(angles.min()), float(angles.max())
    return (low >= -3.15 and high <= 3.15) or (low >= 0 and high <= 6.29)


def _only_usable(columns: list[Column]) -> list[Column]:
    """Leaves out half a rectangular pair, and a second form of what a bus already has."""
    has: dict[str, set[str]] = defaultdict(set)
    for column in columns:
        has[column.bus].add(column.quantity)
    usable = []
    for column in columns:
        prefix, _, part = column.quantity.partition("_")
        own, why = has[column.bus], ""
        if part in ("re", "im") and f"{prefix}_mag" in own:
            why = "the same phasor is there in polar form"
        elif part in ("re", "im") and not {f"{prefix}_re", f"{prefix}_im"} <= own:
            why = "half of a rectangular pair"
        elif prefix in _LINE_SLOTS and any(re.match("v[abc]_", other) for other in own):
            why = "the bus has line-to-neutral voltages too"
        usable.append(Column(column.name, column.position, ignored=why) if why else column)
    return usable
