"""The block: a run of consecutive frames of one stream, and the layout that says what it measures.

Time is an integer frame index on the layout's grid. A block is never changed after it is made, so
its slices share its memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import IntFlag
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing

PHASE_MAGNITUDES = ("va_mag", "vb_mag", "vc_mag")
PHASE_ANGLES = ("va_ang", "vb_ang", "vc_ang")
# A quantity's position is its bit in Layout.channels, on the wire too: only ever append.
QUANTITIES = (*PHASE_MAGNITUDES, *PHASE_ANGLES, "v_mag", "v_ang", "freq", "p_mw", "q_mvar")

MAX_BUSES = 25_000  # one frame of nine quantities still fits a Kafka message
MAX_RATE_FPS = 10_000
MIN_RATE_FPS = 1 / 3600
NS_PER_S = 1_000_000_000


def check_rate(rate_fps: float) -> None:
    if not MIN_RATE_FPS <= rate_fps <= MAX_RATE_FPS:
        raise InputError(f"the rate is {rate_fps:g} frames/s; the limits are one an hour and {MAX_RATE_FPS:,} frames/s")


class Flag(IntFlag):
    """What the device says about one bus in one frame."""

    INVALID = 1
    CLOCK_UNLOCKED = 2


@dataclass(frozen=True)
class Layout:
    """The buses of a stream, what is measured at each, and the time grid."""

    buses: tuple[str, ...]
    channels: tuple[int, ...]
    """For each bus, a bit mask over QUANTITIES."""
    rate_fps: float
    nominal_hz: float | None = None
    origin_ns: int = 0
    """The time of frame 0, from the Unix epoch."""
    dated: bool = True
    """False where the source gives elapsed time only."""
    line_to_line: tuple[str, ...] = ()
    """Buses whose three phases are the voltages AB, BC and CA."""

    def __post_init__(self) -> None:
        if not 0 < len(self.buses) <= MAX_BUSES:
            raise InputError(f"a stream has 1 to {MAX_BUSES:,} buses, not {len(self.buses):,}")
        if len(set(self.buses)) != len(self.buses):
            raise InputError("two buses of one stream have the same name")
        if len(self.channels) != len(self.buses) or not all(0 < mask < 1 << len(QUANTITIES) for mask in self.channels):
            raise InputError("every bus needs at least one known quantity")
        check_rate(self.rate_fps)

    @classmethod
    def of(cls, channels: Iterable[tuple[str, str]], rate_fps: float, **more: Any) -> "Layout":
        """A layout from (bus, quantity) pairs.

        >>> Layout.of([("7", "v_ang"), ("7", "v_mag"), ("9", "v_mag")], 30).quantities
        ('v_mag', 'v_ang')
        """
        masks: dict[str, int] = {}
        for bus, quantity in channels:
            if quantity not in QUANTITIES:
                raise InputError(f"unknown quantity {quantity!r}; use one of {', '.join(QUANTITIES)}")
            masks[bus] = masks.get(bus, 0) | 1 << QUANTITIES.index(quantity)
        return cls(tuple(masks), tuple(masks.values()), float(rate_fps), **more)

    @cached_property
    def quantities(self) -> tuple[str, ...]:
        """The planes of a block's values: every quantity that some bus has."""
        anywhere = np.bitwise_or.reduce(self.channels)
        return tuple(name for bit, name in enumerate(QUANTITIES) if anywhere >> bit & 1)

    @cached_property
    def measured(self) -> Bools:
        """quantities × buses."""
        return np.array([self.has(quantity) for quantity in self.quantities])

    @cached_property
    def channel_count(self) -> int:
        return int(self.measured.sum())

    @cached_property
    def bus_index(self) -> dict[str, int]:
        return {bus: index for index, bus in enumerate(self.buses)}

    def has(self, quantity: str) -> Bools:
        """Which buses measure the quantity."""
        return np.asarray(np.array(self.channels) >> QUANTITIES.index(quantity) & 1, bool)

    def names(self, buses: Ints) -> tuple[str, ...]:
        return tuple(map(self.buses.__getitem__, buses.tolist()))

    def frames_in(self, seconds: float, at_least: int = 1) -> int:
        return max(at_least, round(seconds * self.rate_fps))

    @cached_property
    def period_ns(self) -> Fraction:
        return NS_PER_S / Fraction(self.rate_fps).limit_denominator(1_000_000)

    def time_ns(self, frame: int) -> int:
        period = self.period_ns
        return self.origin_ns + (2 * frame * period.numerator + period.denominator) // (2 * period.denominator)

    def times_ns(self, first_frame: int, frames: int) -> Ints:
        steps = np.rint(np.arange(frames) * float(self.period_ns)).astype(np.int64)
        return np.asarray(self.time_ns(first_frame) + steps)

    def frame_at(self, time_ns: int) -> int:
        """The nearest frame: stamps are rounded, so flooring them would misnumber frames."""
        period = self.period_ns
        return (2 * (time_ns - self.origin_ns) * period.denominator + period.numerator) // (2 * period.numerator)

    def timestamp(self, frame: int) -> str | None:
        """ISO 8601 in UTC to the millisecond, or None for a source without dates."""
        if not self.dated:
            return None
        moment = datetime(1970, 1, 1) + timedelta(milliseconds=(self.time_ns(frame) + 500_000) // 1_000_000)
        return moment.isoformat(timespec="milliseconds") + "Z"


@dataclass(frozen=True)
class Run:
    """One pass of a producer over its source. Within a run, a frame that comes twice is a repeat."""

    stream: str = "grid"
    id: str = ""
    live: bool = False
    """False for replays and archives, which page nobody."""


@dataclass(frozen=True, eq=False)
class Block:
    layout: Layout
    first_frame: int
    values: Floats
    """frames × quantities × buses, float32. Angles are in degrees; NaN is missing."""
    flags: Ints
    """frames × buses, uint8: see Flag."""
    run: Run = Run()
    final: bool = False
    """The run ends with this block."""

    def __post_init__(self) -> None:
        frames, buses = len(self.values), len(self.layout.buses)
        expected = (frames, len(self.layout.quantities), buses)
        if self.values.shape != expected or self.flags.shape != (frames, buses):
            raise InputError(
                f"a block of this layout has values of shape {expected} and flags of shape "
                f"{(frames, buses)}, not {self.values.shape} and {self.flags.shape}"
            )
        # One memory layout means one compiled kernel, whoever made the arrays.
        for name, dtype in (("values", np.float32), ("flags", np.uint8)):
            array = np.ascontiguousarray(getattr(self, name), dtype).view()
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    @classmethod
    def missing(cls, layout: Layout, first_frame: int, frames: int) -> "Block":
        values = np.full((frames, len(layout.quantities), len(layout.buses)), np.nan, np.float32)
        return cls(layout, first_frame, values, np.zeros((frames, len(layout.buses)), np.uint8))

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        """
        >>> Block.missing(Layout.of([("7", "v_mag"), ("9", "freq")], 30), 45, 60)
        <Block of 60 frames × (v_mag, freq) × buses 7, 9, at 30 frames/s from 1970-01-01T00:00:01.500Z>
        """
        layout = self.layout
        start = layout.timestamp(self.first_frame) or f"{layout.time_ns(self.first_frame) / NS_PER_S:g} s"
        shape = f"{len(self):,} frames × ({', '.join(layout.quantities)}) × buses {listing(layout.buses, 6)}"
        return f"<Block of {shape}, at {layout.rate_fps:g} frames/s from {start}>"

    @property
    def end_frame(self) -> int:
        """The frame after the last."""
        return self.first_frame + len(self)

    def quantity(self, name: str) -> Floats:
        """frames × buses."""
        return self.values[:, self.layout.quantities.index(name)]

    def slice(self, start: int, stop: int) -> "Block":
        """Frames start to stop, counted from the block's first."""
        if start == 0 and stop >= len(self):
            return self
        piece = object.__new__(Block)  # a slice of checked arrays needs no checks, which cost more than the rest
        vars(piece).update(
            vars(self),
            first_frame=self.first_frame + start,
            values=self.values[start:stop],
            flags=self.flags[start:stop],
            final=self.final and stop >= len(self),
        )
        return piece

    def ending(self) -> "Block":
        """An empty block that ends the run after this one."""
        return replace(self.slice(len(self), len(self)), final=True)

    def split(self, frames: int) -> Iterator["Block"]:
        """Pieces of at most so many frames."""
        for start in range(0, max(len(self), 1), frames):
            yield self.slice(start, start + frames)
