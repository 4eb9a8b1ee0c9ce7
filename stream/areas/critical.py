"""Critical buses: one from each area, chosen so that together they tell the most about all the others.

The paper takes the bus nearest each centroid, which on some grids a quarter of all random choices beat. This
starts there, and exchanges one bus at a time while that leaves less unexplained. It must do so both for angles
against the system's mean and for raw ones, in which only the differences between the chosen buses tell anything.
"""

import numpy as np

from phasorwatch.stream.areas import kmeans
from phasorwatch.stream.arrays import Floats, Ints

_MOST_ROUNDS = 5
_CLEARLY_BETTER = 0.95  # of what is left unexplained
_NOISE = 1e-3  # of a typical bus's variance: a bus that hardly moves cannot be trusted for what little it shows
_TURNING = 100.0  # the whole system's motion, over a typical bus's own


def critical_buses(points: Floats, labels: Ints, held: Ints | None = None) -> Ints:
    """For each area, its critical bus. points is features × buses, in float64. Those that are held give way only to
    clearly better ones, since neighbours are often nearly equal."""
    chosen = kmeans.nearest_members(points, labels) if held is None else held.copy()
    centred = points / (np.sqrt(np.square(points).sum(axis=0).mean()) or 1)
    raw = [np.vstack([centred, np.full(len(labels), _TURNING)])] * (len(chosen) > 2)  # two buses cannot serve both
    views = [(view, view @ view.T) for view in (centred, *raw)]
    for _ in range(_MOST_ROUNDS):
        before = chosen.copy()
        for area in range(len(chosen)):
            members, others = np.flatnonzero(labels == area), np.delete(chosen, area)
            left = [_unexplained(gram, view[:, others], view[:, members]) for view, gram in views]
            lead = np.where(members == chosen[area], 1.0 if held is None else _CLEARLY_BETTER ** len(views), 1.0)
            chosen[area] = members[(lead * np.prod(left, axis=0)).argmin()]
        if (chosen == before).all():
            break
    return chosen


def _unexplained(gram: Floats, others: Floats, candidates: Floats) -> Floats:
    """The summed variance of all buses that is left, given the others and each candidate in turn."""
    known = others @ np.linalg.solve(others.T @ others + _NOISE * np.eye(others.shape[1]), others.T)
    news = candidates - known @ candidates
    gains = ((gram @ news) * news).sum(axis=0) / ((candidates * news).sum(axis=0) + _NOISE)
    return np.asarray(np.trace(gram) - (known * gram).sum() - gains)
