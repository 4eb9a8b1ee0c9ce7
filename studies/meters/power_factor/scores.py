"""Scores of yes-or-no forecasts, and two tests of whether one forecaster is better than another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from phasorwatch.stream.arrays import Bools, Floats, Ints

REPEATS = 5
# A window spans four weeks, so runs of four keep most of the dependence between neighbouring weeks.
_RUN_WEEKS = 4
# With fewer weeks than two such runs, resampling them shows nothing of their scatter.
MIN_WEEKS_TO_COMPARE = 2 * _RUN_WEEKS
_RESAMPLES = 2000
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Scores:
    accuracy: float
    f1: float | None
    f2: float | None
    """None where no week was low and none was forecast to be."""
    brier: float
    """Mean squared error of the probabilities; lower is better."""


@dataclass(frozen=True)
class Gain:
    """In F1, with its 95% interval where there are enough weeks for one."""

    f1: float
    low: float | None
    high: float | None


def outcomes(truth: Bools, said: Bools) -> Bools:
    """Hits, false alarms and misses, on a new first axis."""
    return np.array([truth & said, ~truth & said, truth & ~said])


def f_score(counts: Any, beta: float = 1.0) -> Any:
    """From counts of hits, false alarms and misses. A miss weighs beta² false alarms. NaN if all are nil."""
    hits, false_alarms, misses = np.asarray(counts, dtype=float)
    with np.errstate(invalid="ignore"):
        return (1 + beta**2) * hits / ((1 + beta**2) * hits + beta**2 * misses + false_alarms)


def score(truth: Bools, said: Bools, probability: Floats) -> Scores:
    counts = outcomes(truth, said).sum(axis=1)
    f1, f2 = (float(f_score(counts, beta)) if counts.any() else None for beta in (1, 2))
    return Scores(float(np.mean(truth == said)), f1, f2, float(np.mean((probability - truth) ** 2)))


def paired_t_test_5x2cv(differences: Floats) -> tuple[float, float] | None:
    """Dietterich's t and its two-sided p, from 5 repeats × 2 folds of one score less another.

    None where the two folds of every repeat agree, which leaves no variance to judge by."""
    variances = ((differences - differences.mean(axis=1, keepdims=True)) ** 2).sum(axis=1)
    if np.allclose(variances, 0, atol=1e-24):
        return None
    t = float(differences[0, 0] / np.sqrt(variances.mean()))
    return t, float(2 * stats.t.sf(abs(t), REPEATS))


def gain_in_f1(truth: Bools, said: Bools, rival: Bools, week: Ints, seed: int) -> Gain | None:
    """By a circular block bootstrap over weeks. A week's meters stay together, since they share its weather."""
    if not truth.any():
        return None
    place = np.unique(week, return_inverse=True)[1]
    weekly = np.array([[np.bincount(place, each) for each in outcomes(truth, one)] for one in (said, rival)])
    gain, weeks = float(f_score(weekly[0].sum(axis=1)) - f_score(weekly[1].sum(axis=1))), weekly.shape[-1]
    if weeks < MIN_WEEKS_TO_COMPARE:
        return Gain(gain, None, None)
    starts = np.random.default_rng(seed).integers(weeks, size=(_RESAMPLES, -(-weeks // _RUN_WEEKS), 1))
    drawn = (starts + np.arange(_RUN_WEEKS)).reshape(_RESAMPLES, -1)[:, :weeks] % weeks
    ours, theirs = (np.nan_to_num(f_score(each[:, drawn].sum(axis=-1)), nan=1.0) for each in weekly)
    low, high = np.quantile(ours - theirs, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2])
    return Gain(gain, float(low), float(high))
