"""Where the search starts: from a regression of each bus on its own if that explains the injections, else a tree."""

import numpy as np

from phasorwatch.stream.arrays import Floats, kernel, step
from phasorwatch.studies.topology.algebra import median, spanning_tree
from phasorwatch.studies.topology.fitting import improve_lines, improve_noise
from phasorwatch.studies.topology.likelihood import Model, Noise, Wiring
from phasorwatch.studies.topology.moments import Moments

_EXPLAINED = 0.02  # of an injection's variance, left by its regression: with more, noisy angles attract false lines
_MOST_UNEXPLAINED = 0.05  # of the buses
_AT_ODDS, _MOST_AT_ODDS = 0.1, 0.1  # the same two shares, once a line has one susceptance for both its ends
_LEAST_ERROR = 1e-4  # of an injection's variance, so that exact data are not fitted down to their rounding
_LEAST_GAIN = 1e-3  # of what is left, while that is much: a bus's lines may explain little until all are there
_MOST_SWEEPS = 100
_ANGLE_SHARE = 0.2  # of what is left, which is put down to the angles' noise at first


def tree(moments: Moments) -> Model:
    """The lines between the most alike angles, with errors so large that they hide nothing from the first steps."""
    distance, typical = moments.distance, moments.typical_injection
    ends = np.sort(spanning_tree(distance), axis=1)
    spread = distance[*ends.T]
    noise = Noise(np.maximum(moments.injections.diagonal(), typical), np.full(len(distance), median(spread) / 4))
    return Model(Wiring(moments, ends, np.sqrt(typical / spread)), noise)


def regression(moments: Moments, price: float) -> Model | None:
    """The lines that earn their price at both ends. None unless they connect all buses and explain nearly all."""
    power = moments.injections.diagonal().copy()
    rows, left = np.zeros_like(moments.angles), np.empty(len(power))
    gain = np.expm1(price / moments.degrees_of_freedom)
    if not _regress(moments.angles, moments.cross, power, moments.typical_injection, gain, rows, left):
        return None
    failed = left > _EXPLAINED * power
    rows[failed] = rows.T[failed] * ~failed  # such a bus has the lines that its neighbours found
    both = np.sqrt(rows * rows.T)
    ends = np.column_stack(np.nonzero(np.triu(both)))
    try:
        wiring = Wiring(moments, ends, both[*ends.T])
        left = np.maximum(left, wiring.mismatch.diagonal())
        if np.mean(left > _AT_ODDS * power) > _MOST_AT_ODDS:
            return None  # the ends disagree, as when false lines have fitted the losses
        angle = _ANGLE_SHARE * median(left / np.square(wiring.laplacian).sum(axis=1))
        model = Model(wiring, Noise(left, np.full(len(left), angle)))
    except np.linalg.LinAlgError:
        return None
    return improve_noise(improve_lines(model), equal_angles=True)


@kernel
def _regress(
    angles: Floats, cross: Floats, power: Floats, typical: float, gain: float, rows: Floats, left: Floats
) -> bool:
    """Stepwise least squares of each injection on the angles to all other buses, with positive factors only. Fills in
    these, and the variance that each bus has left. Gives up once too many are unexplained."""
    buses, unexplained = len(power), 0
    table, scratch = np.empty((buses, buses)), np.empty(buses)
    for bus in range(buses):
        # Covariances of the angles to the other buses. The injection takes the bus's own place.
        for j in range(buses):
            for k in range(buses):
                table[j, k] = angles[j, k] - angles[bus, k] + (angles[bus, bus] - angles[bus, j])
        for j in range(buses):
            table[bus, j] = table[j, bus] = cross[bus, bus] - cross[bus, j]
        table[bus, bus], taken = (1 + _LEAST_ERROR) * power[bus], rows[bus]
        little = _EXPLAINED * min(power[bus], typical)  # a small share of a slack bus's can hide whole lines
        for _ in range(_MOST_SWEEPS):
            least = most = table[bus, bus] * (gain if table[bus, bus] < little else _LEAST_GAIN)
            best = worst = -1
            for j in range(buses):
                worth = table[bus, j] * abs(table[bus, j] / table[j, j])
                if taken[j] and worth < least:
                    worst, least = j, worth
                elif not taken[j] and j != bus and most < worth < table[bus, bus]:
                    best, most = j, worth
            if (pivot := worst if worst >= 0 else best) < 0:
                break
            _sweep(table, pivot, scratch)
            taken[pivot] = 1 - taken[pivot]
        for j in range(buses):
            taken[j] *= max(table[bus, j], 0.0)
        left[bus] = table[bus, bus]
        unexplained += not left[bus] < _EXPLAINED * power[bus]
        if unexplained > _MOST_UNEXPLAINED * buses:
            return False
    return True


@step
def _sweep(table: Floats, pivot: int, column: Floats) -> None:
    """Goodnight's sweep: takes a variable into the regression of all others, or out again."""
    size = table[pivot, pivot]
    for j in range(len(table)):
        column[j] = table[pivot, j]
    for j in range(len(table)):
        share = column[j] / size
        for k in range(len(table)):
            table[j, k] -= share * column[k]
    for j in range(len(table)):
        table[pivot, j] = table[j, pivot] = column[j] / abs(size)
    table[pivot, pivot] = -1 / size
