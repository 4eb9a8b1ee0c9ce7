"""From a stretch of frames to one angle and one injection for each bus, with all that is not the steady grid masked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation

from phasorwatch.stream.arrays import Bools, Floats, Ints, wrap_deg
from phasorwatch.stream.block import Block
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.voltage.status import NIL

_DECILES_IN_SIGMAS = 2.563  # from the first to the ninth; a level that lasts a tenth of the time is no outlier
_WILD_SIGMAS = 8.0
_DISTURBED_SHARE = 0.1  # of the buses: when so many are wild at once, the grid is disturbed and not one PMU
_FILTER_REACH_S = 0.07  # a PMU's window smears a fault over this much on either side
_RARELY = 0.5  # a bus that repeats its values in more of the frames is slow or steady, not frozen
_MOST_RANKED_FRAMES = 2000  # enough for deciles


@dataclass(frozen=True, eq=False)
class Stretch:
    """The arrays are frames × buses, and NaN together."""

    frames: Ints
    angle_deg: Floats
    """Unwrapped, against a reference that is common to the buses of a frame."""
    injection_mw: Floats
    """Zero at a bus that measures none."""


def screen(blocks: Sequence[Block], buses: Ints, metered: Bools, on_circle: bool) -> Stretch:
    """Angles that are not on a circle are taken as they are."""
    layout = blocks[0].layout
    phasors = Phasors(layout)
    values = np.concatenate([phasors.select(block.values).take(buses, axis=-1) for block in blocks])
    angle, magnitude = values[:, phasors.angle_planes], values[:, phasors.magnitude_planes]
    injection = np.concatenate([block.quantity("p_mw")[:, buses] for block in blocks])
    injection[:, ~metered[buses]] = 0
    # A bus without magnitudes shows zero fill only by its angle and injection, which a slack bus never has together.
    zero = (angle == 0).all(axis=1) & (injection == 0)
    bad = (
        np.concatenate([block.flags[:, buses] != 0 for block in blocks])
        | ~np.isfinite(angle.sum(axis=1) + injection)
        | (magnitude <= NIL).any(axis=1)
        | (zero & (zero.mean(axis=0) < _RARELY))
        | _frozen(angle[:, 0], injection)
    )
    angle[np.broadcast_to(bad[:, None], angle.shape)] = 0
    level, moved = _without_turning(angle, ~bad) if on_circle else (0.0, angle.mean(axis=1, dtype=float))
    moved[bad] = np.nan
    size = np.where(bad, np.nan, magnitude.mean(axis=1))
    own = moved - _quantiles(moved, [0.5])[0]
    wild = is_wild(own - _quantiles(own.T, [0.5], every=1).T, alike=True) | is_wild(np.log(size), alike=True)
    disturbed = wild.sum(axis=1) > max(1, _DISTURBED_SHARE * len(buses))
    if reach := layout.frames_in(_FILTER_REACH_S, at_least=0):
        disturbed = binary_dilation(disturbed, iterations=reach)
    bad |= wild | disturbed[:, None] | is_wild(np.where(bad, np.nan, injection), alike=False)
    frames = np.concatenate([np.arange(block.first_frame, block.end_frame) for block in blocks])
    return Stretch(frames, np.where(bad, np.nan, level + moved), np.where(bad, np.nan, injection.astype(float)))


def _frozen(angle_deg: Floats, injection_mw: Floats) -> Bools:
    same = np.zeros(angle_deg.shape, bool)
    same[1:] = (angle_deg[1:] == angle_deg[:-1]) & (injection_mw[1:] == injection_mw[:-1])
    return np.asarray(same & (same.mean(axis=0) < _RARELY))


def _without_turning(angle_deg: Floats, good: Bools) -> tuple[Floats, Floats]:
    """From frames × phases × buses: each bus's usual angle, and how far it is from that in each frame.

    Means are taken on the circle, so nothing is unwrapped over time and a gap does no harm.
    """
    radians = np.radians(angle_deg)
    unit = np.empty(radians.shape, np.complex64)
    unit.real, unit.imag = np.cos(radians), np.sin(radians)
    unit *= good[:, None]
    reference = unit[:, 0, good.sum(axis=0).argmax()]
    usual = np.angle(np.tensordot(reference.conj(), unit, 1))
    turning = np.angle(np.tensordot(unit, np.exp(-1j * usual), 2))
    usual_deg, turning_deg = np.degrees(usual, dtype=float), np.degrees(turning, dtype=float)
    return usual_deg[0], wrap_deg(angle_deg - usual_deg - turning_deg[:, None, None]).mean(axis=1)


def _quantiles(values: Floats, shares: list[float], every: int | None = None) -> Floats:
    """shares × columns, over the rows that are not NaN. NumPy's own takes the columns one at a time."""
    ranked = np.sort(values[:: every or 1 + len(values) // _MOST_RANKED_FRAMES], axis=0)
    last = np.maximum(np.count_nonzero(ranked == ranked, axis=0) - 1, 0)
    return np.take_along_axis(ranked, np.rint(np.outer(shares, last)).astype(np.int64), axis=0)


def is_wild(values: Floats, alike: bool) -> Bools:
    """Of alike columns, one that is quieter than most is judged by their spread."""
    low, middle, high = _quantiles(values, [0.1, 0.5, 0.9])
    spread = np.nan_to_num(high - low) / _DECILES_IN_SIGMAS
    if alike:
        spread = np.maximum(spread, np.median(spread))
    return np.asarray((np.abs(values - middle) > _WILD_SIGMAS * spread) & (spread > 0))
