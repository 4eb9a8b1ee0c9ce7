"""The whole grid just before a disturbance and at its deepest, which is all that the diagnosis looks at."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasorwatch.stream.arrays import Bools, Complexes, Floats, Ints, wrap_deg
from phasorwatch.stream.history import Frames
from phasorwatch.stream.voltage import status
from phasorwatch.stream.voltage.disturbance import usable

LEAD_S, LEAST_LEAD_FRAMES = 0.25, 6  # enough to measure how fast the angles were turning
_A = np.exp(2j * np.pi / 3)
_TO_SEQUENCES = np.array([[1, 1, 1], [1, _A, _A**2], [1, _A**2, _A]]) / 3
_MOST_UNBALANCE = 0.1  # of a site before the fault: more is a wiring fault, and spoils its sequence components
_BEFORE_FRAMES = 4


@dataclass(frozen=True, eq=False)
class View:
    ratios: Floats
    """phases × buses: magnitude over steady state; NaN where it is not known."""
    before: Complexes
    during: Complexes
    """phases × buses, over the steady magnitude and with the system's turning taken out; NaN without angles."""
    threshold: Floats
    """For each bus, the ΔV at which it opens an event."""
    moved: Bools
    three_phase: Bools
    line_to_line: Bools
    clock_locked: Bools

    @cached_property
    def deviation(self) -> Floats:
        return np.asarray(np.sqrt(np.square(np.nan_to_num(self.ratios - 1)).mean(axis=0) / 3))

    @cached_property
    def reversed_order(self) -> bool:
        """Whether most sites turn A-C-B."""
        if len(self.before) < 3:
            return False
        _, positive, negative = np.abs(_TO_SEQUENCES @ self.before)
        return bool((negative > 2 * positive).sum() > (positive > 2 * negative).sum())

    @cached_property
    def sequences(self) -> Complexes:
        """3 × buses: the change of the zero, positive and negative sequence, over the earlier positive one."""
        changes = np.full((3, len(self.threshold)), np.nan, complex)
        changes[1] = self.during[0] / self.before[0] - 1
        if len(self.before) == 3:
            order = [0, 2, 1] if self.reversed_order else [0, 1, 2]
            before, during = _TO_SEQUENCES @ self.before[order], _TO_SEQUENCES @ self.during[order]
            sound = np.abs(before[[0, 2]]).max(axis=0) < _MOST_UNBALANCE * np.abs(before[1])
            changes[:, self.three_phase] = np.nan
            changes[:, sound] = (during - before)[:, sound] / before[1, sound]
        return changes


def phasors_around(
    lead: Frames, deepest: Frames, phases: int, steady: Floats, floor: Floats, collapsed: Ints
) -> tuple[Floats, Complexes, Complexes]:
    """A view's ratios, before and during. Each run of frames holds its magnitudes, and then any angles."""
    magnitudes = deepest.values[:, :phases]
    good = usable(Frames(deepest.first, magnitudes, deepest.status))
    good[..., collapsed] |= np.abs(magnitudes[..., collapsed]) <= status.NIL
    ratios = np.where(good, 1 + (magnitudes - steady) / np.maximum(steady, floor), np.nan)
    if deepest.values.shape[1] == phases or len(lead.values) < 2:
        unknown = np.full(steady.shape, np.nan, complex)
        return _mean(ratios), unknown, unknown

    spoiled = lead.status[:, None] & (status.ANGLE_UNUSABLE & ~status.CLOCK_UNLOCKED) != 0
    angles = np.where(spoiled, np.nan, lead.values[:, phases:])
    steps = wrap_deg(np.diff(angles[:, 0], axis=0))
    per_frame = _mean(steps[:, ~np.isnan(steps).any(axis=0)])
    turning_deg = float(np.median(per_frame)) if len(per_frame) else 0.0

    def unturned(first: int, angles_deg: Floats) -> Complexes:
        elapsed = np.arange(first - lead.end, first - lead.end + len(angles_deg))[:, None, None]
        radians = np.radians(angles_deg - np.float32(turning_deg) * elapsed.astype(np.float32))
        return np.asarray(np.cos(radians) + 1j * np.sin(radians))

    recent = angles[-_BEFORE_FRAMES:]
    during = ratios * unturned(deepest.first, deepest.values[:, phases:])
    return _mean(ratios), _mean(unturned(lead.end - len(recent), recent)), _mean(during)


def _mean(values: np.ndarray) -> np.ndarray:
    """Over the frames that have a value."""
    known = np.isfinite(values)
    return np.asarray(np.where(known, values, 0).sum(axis=0) / known.sum(axis=0))
