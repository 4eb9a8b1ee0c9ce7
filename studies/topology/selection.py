"""The evidence for each line that the model has, and for each that it might have, as a gain in deviance."""

import numpy as np
from scipy.linalg import blas

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.studies.topology.algebra import across, inverse_from, median
from phasorwatch.studies.topology.fitting import MOST_SHRINKING, information_factor, with_lines
from phasorwatch.studies.topology.likelihood import Model

_NEAREST = 4  # buses whose angles move most alike are always tested; few buses have more lines
_STEEPEST = 3  # pairs of each bus that are tested for their slope alone, however far apart they are
_MEDIAN_CHI_SQUARE = 0.455
_POOLED_TESTS = 4  # the weight of the whole network's misfit in that of one bus
_BRIDGE = 1 - 1e-6  # a line that carries this share of a transfer between its ends is the only path


class Candidates:
    """Pairs with no line that are worth an exact test: the near, the steep, and those with a common neighbour."""

    def __init__(self, distance: Floats) -> None:
        self._upper = ~np.tri(len(distance), dtype=bool)
        self._pairs = np.column_stack(np.nonzero(self._upper))
        self._near = self._best(-distance[self._upper], _NEAREST)

    def of(self, model: Model) -> Ints:
        wiring, pairs = model.wiring, self._pairs
        steepness = model.score(pairs) / np.sqrt(np.maximum(model.own_information(pairs), 1e-290))
        wanted = self._near | self._best(steepness, _STEEPEST) | (wiring.times(wiring.laplacian) > 0)
        return pairs.compress((wanted & (wiring.laplacian == 0))[self._upper], axis=0)

    def _best(self, merit: Floats, count: int) -> Bools:
        """buses × buses: the pairs that are among the best of either end."""
        buses = len(self._upper)
        count, cost, chosen = min(count, buses - 1), np.full((buses, buses), np.inf), np.zeros_like(self._upper)
        cost[self._upper] = cost.T[self._upper] = -merit
        chosen[np.arange(buses)[:, None], np.argpartition(cost, count - 1, axis=1)[:, :count]] = True
        return chosen | chosen.T


def score_tests(model: Model, pairs: Ints) -> Floats:
    """For each pair, the susceptance that it would get in standard errors, with all present lines fitted anew."""
    factor = information_factor(model.information(model.ends, model.ends), model.susceptance)
    shared = blas.dtrsm(1.0, factor, model.information(pairs, model.ends).T, lower=True, overwrite_b=True)
    own = model.own_information(pairs)
    left = own - np.einsum("ij,ij->j", shared, shared)
    left[left <= 1e-9 * np.abs(own)] = np.inf  # the present lines can do all that this one could
    score = model.score(pairs) - blas.dtrsv(factor, model.score(model.ends), lower=True) @ shared
    return np.asarray(score / np.sqrt(left))


def misfit(pairs: Ints, tests: Floats, buses: int) -> Floats:
    """For each bus, how many times larger than chance the squared tests are where there is no line.

    Losses and moving voltages are errors that no number of observations averages away, so with enough of them
    any pair turns significant. A missing line gives a positive test, but such errors give either sign: the
    negative tests show their size.
    """
    ends, squares = pairs[tests < 0].ravel(), np.repeat(tests[tests < 0] ** 2, 2)
    pooled = max(1.0, median(squares) / _MEDIAN_CHI_SQUARE) if len(squares) else 1.0
    total = np.bincount(ends, squares, buses) + _POOLED_TESTS * pooled
    return np.asarray(np.maximum(1, total / (np.bincount(ends, minlength=buses) + _POOLED_TESTS)))


def covariance_of_lines(model: Model) -> Floats:
    return inverse_from(information_factor(model.information(model.ends, model.ends), model.susceptance))


def prune(model: Model, price: Floats) -> Model:
    """Drops the weakest line while it does not earn its price, and lets the others take over its flow.

    Wald's test alone would drop the stiffest lines, whose susceptance has no upper bound once their angle is
    lost in noise. Opening a line moves the angles 1/(1 − its share of the transfer) times as far as the
    tangent says, and the test is scaled by that. Both inverses follow each removal by a rank-one update.
    """
    ends, before, now = model.ends, model.susceptance, model.susceptance.copy()
    covariance, reactance = covariance_of_lines(model), model.wiring.reactance
    variance, transfer = covariance.diagonal().copy(), across(reactance, ends)
    taken, opened = np.empty((len(ends), len(ends))), np.empty((len(ends), len(reactance)))
    kept = np.ones(len(ends), bool)
    for done in range(len(ends)):
        share = before * transfer
        optional = np.flatnonzero(kept & (share < _BRIDGE) & (variance > 0))
        worth = (np.maximum(now, 0)[optional] / (1 - share[optional])) ** 2 / (variance * price)[optional]
        if not len(worth) or worth.min() >= 1:
            break
        line = optional[worth.argmin()]
        column = covariance[line] - taken[:done, line] @ taken[:done]
        now -= column * now[line] / variance[line]
        taken[done] = column / np.sqrt(variance[line])
        variance -= taken[done] ** 2
        i, j = ends[line]
        angles = reactance[i] - reactance[j] + (opened[:done, i] - opened[:done, j]) @ opened[:done]
        opened[done] = angles * np.sqrt(before[line] / (1 - share[line]))
        transfer += (opened[done, ends[:, 0]] - opened[done, ends[:, 1]]) ** 2
        kept[line] = False
    if kept.all():
        return model
    return with_lines(model, ends, kept * np.maximum(now, before / MOST_SHRINKING)) or model
