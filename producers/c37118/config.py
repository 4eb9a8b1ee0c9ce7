"""Configuration frames: what the fields of a stream's data frames are."""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from phasorwatch.stream.errors import CorruptDataError

POLAR, FLOAT_PHASORS, FLOAT_ANALOGS, FLOAT_FREQUENCY = 1, 2, 4, 8
_COMPONENTS = {0: "0", 1: "+", 2: "0", 4: "a", 5: "b", 6: "c"}  # in the vocabulary's terms


@dataclass(frozen=True)
class Phasor:
    name: str
    is_voltage: bool
    scale: float = 1.0
    offset_rad: float = 0.0
    component: str = ""
    """Only CFG-3 states it."""


@dataclass(frozen=True)
class Pmu:
    station: str
    idcode: int
    format: int
    phasors: tuple[Phasor, ...]
    analogs: int
    digitals: int
    nominal_hz: float

    def words(self, float_bit: int) -> int:
        """The 16-bit words in one number of a kind."""
        return 2 if self.format & float_bit else 1

    @property
    def block_words(self) -> int:
        phasors, frequency = (2 * len(self.phasors) * self.words(FLOAT_PHASORS), 2 * self.words(FLOAT_FREQUENCY))
        return 1 + phasors + frequency + self.analogs * self.words(FLOAT_ANALOGS) + self.digitals


@dataclass(frozen=True)
class Config:
    idcode: int
    time_base: int
    pmus: tuple[Pmu, ...]
    rate_fps: float
    changes: tuple[int, ...] = field(default=(), compare=False)
    """Each PMU's count of changes to its configuration."""

    @cached_property
    def data_frame_bytes(self) -> int:
        return 16 + 2 * sum(pmu.block_words for pmu in self.pmus)


class _Fields:
    def __init__(self, body: bytes, extended: bool) -> None:
        self._body, self._extended, self.position = body, extended, 0

    def take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(">" + layout, self._body, self.position)
        self.position += struct.calcsize(">" + layout)
        return values

    def name(self) -> str:
        length = self.take("B")[0] if self._extended else 16
        return str(self.take(f"{length}s")[0].partition(b"\0")[0].decode("utf-8", "replace").strip())


def parse_config(idcode: int, body: bytes, extended: bool) -> Config:
    """The body of a CFG-1 or CFG-2, or with extended, that of a CFG-3 after its continuation index."""
    fields = _Fields(body, extended)
    try:
        time_base, count = fields.take("IH")
        parsed = [_parse_pmu(fields, extended) for _ in range(count)]
        (rate,) = fields.take("h")
    except struct.error as error:
        raise CorruptDataError("a configuration frame is shorter than its counts say") from error
    if not (count and time_base & 0xFFFFFF and -3600 <= rate <= 10_000 and rate):
        raise CorruptDataError("a configuration frame has no PMU, no time base or no usable rate")
    pmus, changes = zip(*parsed, strict=True)
    return Config(idcode, time_base & 0xFFFFFF, pmus, rate if rate > 0 else -1 / rate, changes)


def _parse_pmu(fields: _Fields, extended: bool) -> tuple[Pmu, int]:
    station, (idcode,) = fields.name(), fields.take("H16x" if extended else "H")
    data_format, count, analogs, digitals = fields.take("4H")
    names = [fields.name() for _ in range(count + analogs + 16 * digitals)]
    phasors = []
    for name in names[:count]:
        if extended:
            kind, scale, offset_rad = fields.take("2xBxff")
            phasor = Phasor(name, not kind & 8, scale, offset_rad, _COMPONENTS.get(kind & 7, ""))
        else:
            (unit,) = fields.take("I")
            phasor = Phasor(name, not unit >> 24, (unit & 0xFFFFFF) * 1e-5)
        # Floats come scaled already.
        phasors.append(
            Phasor(name, phasor.is_voltage, component=phasor.component) if data_format & FLOAT_PHASORS else phasor
        )
    fields.take(f"{8 * analogs + 4 * digitals + 21 if extended else 4 * (analogs + digitals)}x")
    nominal, changes = fields.take("HH")
    return Pmu(
        station, idcode, data_format & 15, tuple(phasors), analogs, digitals, 50.0 if nominal & 1 else 60.0
    ), changes
