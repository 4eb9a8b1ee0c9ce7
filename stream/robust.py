"""Ranks and means that pass over NaN, for the few dozen values at which NumPy's own cost mostly overhead."""

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Floats, step

WIDEST_DEG = 1e9  # beyond this a number is no angle
SAMPLE = 48  # buses that stand for the system; its quartiles are then good to a fifth of the buses' own spread


@step
def rank(values: Floats, share: float) -> f32:
    """The value at this share of the ranking, or NaN if none is known."""
    return f32(ranks(values, share, share, share)[0])


@step
def ranks(values: Floats, first: float, second: float, third: float) -> tuple[f32, f32, f32]:
    """Three at once. Counting has no branches to mispredict."""
    last = f32(-1)
    for i in range(len(values)):
        last += f32(values[i] == values[i])
    wanted = f32(np.rint(last * first)), f32(np.rint(last * second)), f32(np.rint(last * third))
    a = b = c = f32(-np.inf if last >= 0 else np.nan)
    for i in range(len(values)):
        value, below = values[i], f32(0)
        for j in range(len(values)):
            below += f32(values[j] < value)
        a = value if (below <= wanted[0]) & (value > a) else a
        b = value if (below <= wanted[1]) & (value > b) else b
        c = value if (below <= wanted[2]) & (value > c) else c
    return a, b, c


@step
def median_of_three(a: f32, b: f32, c: f32) -> f32:
    """It removes a wild sample, and is NaN next to a gap, where it could not."""
    return f32(max(min(a, b), min(max(a, b), c)) + f32(0) * (a + b + c))


@step
def wrap(angle_deg: f32) -> f32:
    return f32(angle_deg - f32(360) * np.rint(angle_deg * f32(1 / 360)))


def mean_of_known(values: Floats, axis: int = 0) -> Floats:
    """np.nanmean without its warnings."""
    known = values == values
    count = known.sum(axis=axis, dtype=np.float32)
    return np.asarray(np.where(known, values, 0).sum(axis=axis) / np.where(count, count, np.nan))


def median_of_known(values: Floats) -> Floats:
    """Down the first axis; the lower of two."""
    middle = np.maximum((values == values).sum(axis=0, keepdims=True) - 1, 0) // 2
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0] if len(values) else np.nan)
