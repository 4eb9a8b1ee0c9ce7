"""One disturbance: what each bus did, measured against the steady state from before it began."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.events import Kind
from phasorwatch.stream.history import Frames
from phasorwatch.stream.voltage import status

NORMAL_BAND = 0.1  # IEEE 1159: within 10% a voltage is not in a sag or swell of its own accord
_LASTING_SHARE = 0.4  # of its worst change: a bus that stays this far off has not come back
_TEMPORARY_PART = 0.05  # a step that began with a dip this much deeper was a fault
_APART_FRAMES = 2
_BOLTED_NEIGHBOUR_DIP = 0.05


@dataclass
class Disturbance:
    onset: int
    steady: Floats
    """phases × buses."""
    low: Floats
    high: Floats
    """For each bus, the extremes of voltage over steady state."""
    deviation: Floats
    """For each bus, the largest ΔV; 0 if it did not move."""
    end: int
    """The frame after the last one that was clearly off."""
    deep_end: int
    """The frame after the last one that was nearer the worst than the final level."""
    last_move: int
    likelihood: float | None = None
    likelihood_is_bound: bool = False
    profile: Floats | None = None
    """The largest change in each of the frames that were last taken in."""
    cause: str | None = None
    """Set if it came from the instrument."""
    findings: dict[str, Any] = field(default_factory=dict)
    waveform: Frames | None = None
    waveform_buses: Ints | None = None

    @classmethod
    def at(cls, onset: int, steady: Floats) -> "Disturbance":
        ones = np.ones(steady.shape[1], np.float32)
        return cls(onset, steady, ones, ones.copy(), np.zeros_like(ones), onset + 1, onset + 1, onset)

    @property
    def depth(self) -> Floats:
        """For each bus, the largest change of any phase."""
        return np.maximum(1 - self.low, self.high - 1)

    @property
    def is_dip(self) -> bool:
        """A ground fault can raise the healthy phases by more than it lowers its own."""
        dip = 1 - self.low.min()
        return bool(dip >= min(NORMAL_BAND, (self.high.max() - 1) / 2))

    @property
    def buses(self) -> Ints:
        """Those that moved, the worst first."""
        moved = np.flatnonzero(self.deviation)
        severity = self.low if self.is_dip else -self.high
        return moved[np.argsort(severity[moved], kind="stable")]

    def change(self, magnitudes: Floats, buses: Ints, floor: Floats) -> Floats:
        """V/steady − 1 for the given buses (… × phases × buses)."""
        steady = self.steady[:, buses]
        with np.errstate(invalid="ignore", over="ignore"):  # of values that are masked
            return np.asarray((magnitudes - steady) / np.maximum(steady, floor[buses]))

    def take_in(self, frames: Frames, buses: Ints, floor: Floats, threshold: Floats) -> Ints:
        """Add the magnitudes of some buses. Returns those whose zeros are a collapse and not missing data."""
        change = self.change(frames.values, buses, floor)
        known = ~np.isnan(change)
        change[~(usable(frames) & known)] = 0
        zero = (np.abs(frames.values) <= status.NIL) & known & (frames.status[:, None] & status.FLAGGED == 0)
        collapsed = _bolted(change, zero) if zero.any() else np.zeros(len(buses), bool)
        change[zero & collapsed] = -1
        change *= deviation_of(change).max(axis=0) > threshold[buses] / 2  # not a bus that moved by a masked channel

        self.low[buses] = np.minimum(self.low[buses], 1 + change.min(axis=(0, 1)))
        self.high[buses] = np.maximum(self.high[buses], 1 + change.max(axis=(0, 1)))
        self.deviation[buses] = np.maximum(self.deviation[buses], deviation_of(change).max(axis=0))
        depth, worst = np.abs(change).max(axis=(1, 2)), self.depth.max()
        self.profile = depth
        if len(off := np.flatnonzero(depth > min(worst / 2, NORMAL_BAND))):
            self.end = max(self.end, frames.first + int(off[-1]) + 1)
        if len(deep := np.flatnonzero(depth >= (worst + depth[-1]) / 2)):
            self.deep_end = max(self.deep_end, frames.first + int(deep[-1]) + 1)
        return buses[collapsed]

    def split_off_fuse(self, frames: Frames, buses: Ints, floor: Floats, threshold: Floats) -> "Disturbance | None":
        """Before take_in: one channel that fell for good, at another moment than the fault that the other buses
        saw, is taken out as a disturbance of its own. One that fell with the fault is an open pole, and stays."""
        change = np.nan_to_num(np.where(usable(frames), self.change(frames.values, buses, floor), 0))
        phases, columns = np.nonzero(np.abs(change[-1]) >= NORMAL_BAND)
        if len(phases) != 1 or len(self.steady) < 3:
            return None
        phase, column = int(phases[0]), int(columns[0])
        channel = change[:, phase, column].copy()
        change[:, phase, column] = 0
        others = deviation_of(change) > threshold[buses]
        fault = np.flatnonzero(others.sum(axis=1) > 1)
        fell = len(channel) - int(np.argmax(np.append(channel[::-1], 0) > channel[-1] / 2))
        if channel[-1] > 0 or not len(fault) or fault[0] - _APART_FRAMES <= fell <= fault[-1] + _APART_FRAMES:
            return None
        fuse = Disturbance.at(frames.first + fell, np.full_like(self.steady, np.nan))
        fuse.steady[phase, buses[column]], fuse.cause = self.steady[phase, buses[column]], "blown_fuse"
        fuse.take_in(frames, buses, floor, threshold)
        self.steady[phase, buses[column]] = np.nan
        self.onset = self.onset if fell > fault[0] else frames.first + int(fault[0])
        return fuse

    def remainder(self, level: Floats, floor: Floats) -> tuple[float, float] | None:
        """How far off the worst bus with data still is, and was at its worst. None if no bus has data."""
        buses = np.flatnonzero(self.deviation)
        off = np.fmax.reduce(np.abs(self.change(level[:, buses], buses, floor)), axis=0)
        if np.isnan(off).all():
            return None
        worst = np.argmax(np.where(np.isnan(off), -1, self.depth[buses]))
        if np.nanmax(off) >= NORMAL_BAND > off[worst]:
            worst = np.nanargmax(off)
        return float(off[worst]), float(self.depth[buses[worst]])

    def passing_kind(self) -> Kind:
        if self.cause:
            return Kind.MEASUREMENT_ERROR
        return Kind.SAG if self.is_dip else Kind.SWELL


def has_returned(off: float, worst: float) -> bool:
    return off < min(_LASTING_SHARE * worst, NORMAL_BAND)


def is_plain_step(off: float, worst: float) -> bool:
    return worst - off < _TEMPORARY_PART


def deviation_of(change: Floats) -> Floats:
    """ΔV from V/steady − 1 (… × phases × buses). A single phasor counts as three equal phases.

    >>> deviation_of(np.array([[-0.3], [0.0], [0.0]])).round(3).tolist()
    [0.1]
    """
    return np.asarray(np.sqrt(np.square(change).mean(axis=-2) / 3))


def usable(frames: Frames) -> Bools:
    """frames × phases × buses: the magnitudes that are neither masked nor spikes."""
    spike = np.empty(frames.status.shape, bool)
    spike[:-1] = frames.status[1:] & status.AFTER_SPIKE != 0
    spike[-1] = frames.status[-1] & status.SUSPECT != 0
    masks = np.array(status.PHASE_MASKED[: frames.values.shape[1]], frames.status.dtype)[:, None]
    return np.asarray((frames.status[:, None] & masks == 0) & ~spike[:, None])


def _bolted(change: Floats, zero: Bools) -> Bools:
    """The buses that read zero just while other channels moved, and were the lowest all that time."""
    dips, zero_frames = -change.min(axis=1), np.asarray(zero.any(axis=1))
    deepest, largest = dips.max(axis=1), np.abs(change).max(axis=(1, 2))
    if largest.max() < _BOLTED_NEIGHBOUR_DIP:
        return np.zeros(zero.shape[2], bool)
    sagging = largest >= largest.max() / 2
    lowest = zero_frames | (dips >= deepest[:, None])
    in_time = zero_frames[sagging].any(axis=0) & ~zero_frames[0] & (zero_frames[~sagging].sum(axis=0) <= 2)
    return np.asarray(in_time & lowest[sagging].all(axis=0))
