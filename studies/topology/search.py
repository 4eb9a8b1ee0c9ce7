"""Which pairs of buses are lines: start from a tree, then add, fit and prune in rounds until nothing changes.

Lines are cheap in the first rounds, so that a wrong one can be replaced by two or three right ones. Then each
costs its price in the extended Bayesian information criterion, and last that price times the misfit at its ends.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.studies.topology import selection
from phasorwatch.studies.topology.fitting import improve_lines, improve_noise
from phasorwatch.studies.topology.likelihood import Model, Noise
from phasorwatch.studies.topology.moments import Moments

_NEAREST = 4  # buses whose angles move most alike are always tested; few buses have more lines
_AUDITION = 2.0  # standard errors at which a pair is tried: well under the price, so that it can oust a line
_NEW_AT_A_BUS = 2  # in one round: the tests of one bus's pairs mostly repeat the same news
_CHEAP = 0.1  # of the price
_MOST_ROUNDS = (6, 6, 10)  # cheap, at the price, and with the misfit
_SETTLED = 0.02  # change of deviance for each bus and observation; about 2% in every error variance


@dataclass(frozen=True, eq=False)
class Found:
    model: Model
    misfit: Floats
    """For each bus: see selection.misfit."""


def spanning_tree(distance: Floats) -> Ints:
    tree = minimum_spanning_tree(sparse.csr_array(np.triu(distance, 1)))
    return np.sort(np.column_stack(tree.nonzero()), axis=1).astype(np.int64)


def search(moments: Moments) -> Found:
    buses, count = len(moments.angles), moments.degrees_of_freedom
    near = selection.best_of_each_bus(np.where(np.eye(buses), -np.inf, -moments.distance), _NEAREST)
    price = np.log(count) + 2 * np.log(buses * (buses - 1) / 2)
    model = _first_guess(moments)
    misfit: Floats = np.ones(buses)
    for stage, rounds in enumerate(_MOST_ROUNDS):
        visited = {_lines_of(model)}
        for _ in range(rounds):
            deviance, pairs = model.deviance, selection.candidates(model, near)
            tests = selection.score_tests(model, pairs)
            if stage == 2:
                misfit = selection.misfit(pairs, tests, buses)
            model = improve_lines(improve_lines(model, _newcomers(pairs, tests, buses)))
            # At first, an angle noise of its own would excuse a bus with wrong lines.
            model = improve_noise(improve_noise(model, stage == 0), stage == 0)
            model = improve_lines(
                selection.prune(model, price * (1 if stage else _CHEAP) * at_lines(misfit, model.ends))
            )
            lines = _lines_of(model)
            if lines in visited and abs(model.deviance - deviance) < _SETTLED * count * buses:
                break
            visited.add(lines)
    return Found(model, misfit)


def at_lines(misfit: Floats, ends: Ints) -> Floats:
    return np.asarray(np.sqrt(misfit[ends].prod(axis=1)))


def _lines_of(model: Model) -> frozenset[tuple[int, ...]]:
    return frozenset(map(tuple, model.ends.tolist()))


def _first_guess(moments: Moments) -> Model:
    """The tree of the most alike angles, with errors so large that they hide nothing from the first steps."""
    distance, typical = moments.distance, moments.typical_injection
    ends = spanning_tree(distance)
    spread = distance[*ends.T]
    noise = Noise(np.maximum(moments.injections.diagonal(), typical), np.full(len(distance), np.median(spread) / 4))
    return Model(moments, ends, np.sqrt(typical / spread), noise)


def _newcomers(pairs: Ints, tests: Floats, buses: int) -> Ints:
    taken, chosen = [0] * buses, []
    for i, j in pairs[np.argsort(-tests)[: np.count_nonzero(tests > _AUDITION)]].tolist():
        if max(taken[i], taken[j]) < _NEW_AT_A_BUS:
            taken[i], taken[j] = taken[i] + 1, taken[j] + 1
            chosen.append((i, j))
    return np.array(chosen, np.int64).reshape(-1, 2)
