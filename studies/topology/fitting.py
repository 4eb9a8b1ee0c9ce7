"""For a given set of lines, the likeliest susceptances and error variances, one scoring step at a time."""

import numpy as np
from scipy.linalg import lapack

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.studies.topology.algebra import across, cholesky, median
from phasorwatch.studies.topology.likelihood import Model, Noise, Wiring

MOST_SHRINKING = 4.0  # in one step, of a line that carries most of a transfer between its ends
_MAIN_PATH = 0.5  # that share
_LEAST_GAIN = 1.0  # in deviance: such a step moves all lines together by one standard error
_STEP_SHARES = (1.0, 0.5, 0.2, 0.05, 0.01)
_RIDGES = (1e-9, 1e-6, 1e-3, 1e-1, 1e1)  # the information is positive definite on average, not in every sample
_FREE_PIVOTS, _MOST_PIVOTS = 4, 8  # block pivoting can cycle, so the later pivots only bind
_LEAST_ERROR = 0.01  # of an injection's own spread: the linear model is no truer than this
_SMALLEST_INJECTION = 0.1  # of the typical spread, for that purpose, at a bus that injects less
_LEAST_ANGLE_ERROR_RAD = 1e-12
_MOST_GROWTH = 100.0  # of a variance in one step
_STIFFEST = 1e4  # times the median susceptance: a line whose angle is lost in noise would stiffen without end
_ALIKE_OBSERVATIONS = 30  # PMUs are taken to be equally noisy, with the weight of so many observations
_NO_PAIRS = np.empty((0, 2), np.int64)


def information_factor(information: Floats, susceptance: Floats) -> Floats:
    """The Cholesky factor, damped so that a susceptance about which the data say nothing moves by about itself."""
    damping = 1 / np.where(susceptance > 0, susceptance, np.inf) ** 2
    for ridge in _RIDGES:
        try:
            return cholesky(information, damping + ridge * information.diagonal())
        except np.linalg.LinAlgError:
            continue
    return np.diag(np.sqrt(damping + np.abs(information).sum(axis=1)))


def with_lines(model: Model, ends: Ints, susceptance: Floats) -> Model | None:
    """Lines of no susceptance are dropped. None if the rest leave an island."""
    kept = susceptance > 0
    try:
        return Model(Wiring(model.moments, ends[kept], susceptance[kept]), model.noise)
    except np.linalg.LinAlgError:
        return None


def improve_lines(model: Model, new: Ints = _NO_PAIRS) -> Model:
    """One step of Fisher scoring with no susceptance below zero, in which the new pairs may become lines."""
    ends = np.concatenate([model.ends, new])
    now = np.concatenate([model.susceptance, np.zeros(len(new))])
    lowest = np.where(now * across(model.wiring.reactance, ends) > _MAIN_PATH, now / MOST_SHRINKING, 0)
    score = model.score(ends)
    move = _bounded_move(model.information(ends, ends), score, now, lowest - now)
    if abs(move @ score) < _LEAST_GAIN:
        return model
    stiffest = _STIFFEST * median(model.susceptance)
    for share in _STEP_SHARES:
        trial = with_lines(model, ends, np.minimum(now + share * move, np.maximum(now, stiffest)))
        if trial is not None and trial.deviance < model.deviance:
            return trial
    return model


def _bounded_move(information: Floats, score: Floats, now: Floats, least: Floats) -> Floats:
    """Non-negative least squares on the normal equations, by block pivoting from a start that is nearly right."""
    free = np.ones(len(now), bool)
    for pivot in range(_MOST_PIVOTS):
        move = np.where(free, 0, least)
        factor = information_factor(information[free][:, free], now[free])
        move[free] = lapack.dpotrs(factor, (score - information @ move)[free], lower=True)[0]
        wrong = np.where(free, move < least, (score > information @ move) & (pivot < _FREE_PIVOTS))
        if not wrong.any():
            break
        free ^= wrong
    return np.asarray(np.maximum(move, least))


def improve_noise(model: Model, equal_angles: bool) -> Model:
    """Two steps, since each goes only part of the way."""
    return _noise_step(_noise_step(model, equal_angles), equal_angles)


def _noise_step(model: Model, equal_angles: bool) -> Model:
    """Each variance times the ratio of the mismatch that it has to explain to what it does explain."""
    moments, noise = model.moments, model.noise
    count, power = moments.degrees_of_freedom, moments.injections.diagonal()
    seen, expected = model.error_shares()
    seen *= count / max(count - len(model.ends) / len(power), 1)  # the fitted lines have taken up some
    least = _LEAST_ERROR**2 * np.maximum(power, _SMALLEST_INJECTION**2 * moments.typical_injection)
    injection = np.clip(noise.injection * seen[0] / expected[0], least, _MOST_GROWTH * noise.injection + least)
    alike = median(noise.angle) * seen[1].sum() / expected[1].sum()
    weight = _ALIKE_OBSERVATIONS / count
    own = 0.0 if equal_angles else 1.0
    angle = (own * noise.angle * seen[1] + weight * alike) / (own * expected[1] + weight)
    angle = np.clip(angle, _LEAST_ANGLE_ERROR_RAD**2, _MOST_GROWTH * noise.angle)
    try:
        return Model(model.wiring, Noise(injection, angle))
    except np.linalg.LinAlgError:
        return model
