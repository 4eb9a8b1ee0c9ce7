"""Which pairs of buses are lines: from a start, add, fit and prune in rounds until nothing changes.

From a tree, lines are cheap in the first rounds, so that a wrong one can be replaced by two or three right ones. Then
each costs its price in the extended Bayesian information criterion, and last that price times the misfit at its ends.
A start that already explains the injections needs only the last stage.
"""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.studies.topology import selection, start
from phasorwatch.studies.topology.fitting import improve_lines, improve_noise
from phasorwatch.studies.topology.likelihood import Model
from phasorwatch.studies.topology.moments import Moments

_AUDITION = 2.0  # standard errors at which a pair is tried: well under the price, so that it can oust a line
_NEW_AT_A_BUS = 2  # in one round: the tests of one bus's pairs mostly repeat the same news
_CHEAP = 0.1  # of the price
_SETTLED = 0.02  # change of deviance for each bus and observation; about 2% in every error variance


class _Stage(Enum):
    CHEAP, PRICED, LAST = range(3)


_MOST_ROUNDS = {_Stage.CHEAP: 6, _Stage.PRICED: 6, _Stage.LAST: 10}


@dataclass(frozen=True, eq=False)
class Found:
    model: Model
    misfit: Floats
    """For each bus: see selection.misfit."""


def search(moments: Moments) -> Found:
    buses, count = len(moments.angles), moments.degrees_of_freedom
    candidates = selection.Candidates(moments.distance)
    price = np.log(count) + 2 * np.log(buses * (buses - 1) / 2)
    regressed = start.regression(moments, price)
    model = regressed or start.tree(moments)
    misfit: Floats = np.ones(buses)
    for stage in [_Stage.LAST] if regressed else _Stage:
        visited, cheap = {_lines_of(model)}, stage is _Stage.CHEAP
        for _ in range(_MOST_ROUNDS[stage]):
            deviance, pairs = model.deviance, candidates.of(model)
            tests = selection.score_tests(model, pairs)
            if stage is _Stage.LAST:
                misfit = selection.misfit(pairs, tests, buses)
            if len(new := _newcomers(pairs, tests, buses)):
                model = improve_lines(model, new)
            model = improve_lines(model)
            # At first, an angle noise of its own would excuse a bus with wrong lines.
            model = improve_noise(model, equal_angles=cheap)
            prices = price * (_CHEAP if cheap else 1) * at_lines(misfit, model.ends)
            model = improve_lines(selection.prune(model, prices))
            lines = _lines_of(model)
            if lines in visited and abs(model.deviance - deviance) < _SETTLED * count * buses:
                break
            visited.add(lines)
    return Found(model, misfit)


def at_lines(misfit: Floats, ends: Ints) -> Floats:
    return np.asarray(np.sqrt(misfit[ends].prod(axis=1)))


def _lines_of(model: Model) -> frozenset[tuple[int, ...]]:
    return frozenset(map(tuple, model.ends.tolist()))


def _newcomers(pairs: Ints, tests: Floats, buses: int) -> Ints:
    taken, chosen = [0] * buses, []
    for i, j in pairs[np.argsort(-tests)[: np.count_nonzero(tests > _AUDITION)]].tolist():
        if max(taken[i], taken[j]) < _NEW_AT_A_BUS:
            taken[i], taken[j] = taken[i] + 1, taken[j] + 1
            chosen.append((i, j))
    return np.array(chosen, np.int64).reshape(-1, 2)
