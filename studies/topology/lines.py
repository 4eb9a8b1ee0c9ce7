"""From moments to the lines that can be reported: the search, and the buses that it cannot treat like the others.

No power flows differently to a dead end whose injection is constant, so its angle copies its neighbour's. The
search could hang that neighbour's lines on either of the two. Such followers are set aside and attached after.
"""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.topology import search, selection
from phasorwatch.studies.topology.algebra import median, spanning_tree
from phasorwatch.studies.topology.islands import between_islands
from phasorwatch.studies.topology.moments import CHANCE, Moments
from phasorwatch.studies.topology.observations import LEAST_BUSES, Observations

_CONSTANT = 1e-6  # of an injection's own size or of the largest spread: float32 rounding
_UNFELT = 0.7  # an injection of whose variance the lines leave this share unexplained is noise on a constant
_SAME_ANGLE, _NEARLY_SAME_ANGLE = 1e-3, 0.1  # of a typical line's swing; moving voltages turn a generator a little
_INEXACT = 2.0  # a misfit at which the model's errors equal the noise
_MODEL_ERROR = 0.1  # of a typical injection's spread: about what the DC model misses of an AC flow
_UNBOUNDED = 0.7  # a relative standard error at which the damping says more than the data
_LEVELS_AGREE = 0.25  # losses keep mean flows this far from the DC model; arbitrary offsets, much further
_WIDEST_ANGLE_RAD = np.radians(25)  # beyond it, a transformer's 30° shift is the likelier cause


@dataclass(frozen=True, eq=False)
class Lines:
    ends: Ints
    susceptance: Floats
    """Always a number, for zones; only where bounded is it a measurement."""
    standard_error: Floats
    """NaN for a follower's line."""
    bounded: Bools
    follower: Bools
    steady: Bools
    """For each bus: its injection is constant, or what varies of it has no effect on the angles."""
    misfit: Floats
    """For each bus."""
    noise_share: float
    """Of the variance of the angle across a typical line."""
    load_positive: bool


def find_lines(observations: Observations, metered: Bools) -> Lines:
    moments, steady, sign = _oriented(observations)
    mean_pu = sign * observations.mean_injection_pu
    power = observations.moments.injections.diagonal()
    fixed = np.abs(mean_pu) > np.maximum(CHANCE * np.sqrt(power), np.sqrt(_CONSTANT) * np.abs(mean_pu).max())

    parent = _parents(moments, steady & metered, fixed, np.zeros(len(steady)), _SAME_ANGLE)
    core = np.flatnonzero(parent < 0)
    found = search.search(moments.select(core))
    steady[core] |= metered[core] & (found.model.noise.injection > _UNFELT * moments.injections.diagonal()[core])
    angle_variance = np.full(len(steady), median(found.model.noise.angle))
    noisy = _parents(moments, steady & metered & (fixed | (parent >= 0)), fixed, angle_variance, _NEARLY_SAME_ANGLE)
    # Where little noise hides the model's own errors, the search would bend the lines of steady buses to fit them.
    inexact = steady[core].any() and median(found.misfit) > _INEXACT
    if inexact or (noisy[core] >= 0).any():
        parent, core = noisy, np.flatnonzero(noisy < 0)
        found = search.search(moments.select(core).blurred(_MODEL_ERROR * inexact))

    model, followers = found.model, np.flatnonzero(parent >= 0)
    error = np.sqrt(selection.covariance_of_lines(model).diagonal())
    bounded = error < _UNBOUNDED * model.susceptance
    error *= np.sqrt(search.at_lines(found.misfit, model.ends))
    real = ~between_islands(model, metered[core])
    ends, hung = core[model.ends[real]], np.column_stack([followers, parent[followers]])
    by_level = _from_mean_flow(observations.mean_angle_rad, mean_pu, ends, model.susceptance[real], hung)
    by_level[~fixed[followers]] = np.nan
    misfit = np.ones(len(steady))
    misfit[core] = found.misfit
    return Lines(
        ends=np.sort(np.vstack([ends, hung]), axis=1),
        susceptance=np.concatenate([model.susceptance[real], np.nan_to_num(by_level, nan=model.susceptance.max())]),
        standard_error=np.concatenate([error[real], np.full(len(hung), np.nan)]),
        bounded=np.concatenate([bounded[real], np.isfinite(by_level)]),
        follower=np.arange(len(ends) + len(hung)) >= len(ends),
        steady=steady & metered,
        misfit=misfit,
        noise_share=median(model.noise.angle[model.ends].sum(axis=1) / model.moments.distance[*model.ends.T]),
        load_positive=sign < 0,
    )


def _oriented(observations: Observations) -> tuple[Moments, Bools, int]:
    """With generation positive and constant injections rid of their noise; which those are; and the sign applied."""
    moments = observations.moments
    spread = np.sqrt(moments.injections.diagonal())
    steady = observations.steady | (
        spread <= _CONSTANT * np.maximum(np.abs(observations.mean_injection_pu), spread.max())
    )
    if steady.all():
        raise InputError("no injection varies by more than its noise, and lines show only in how flows change")
    if np.sqrt(moments.angles.diagonal().max()) <= _CONSTANT * np.abs(observations.mean_angle_rad).max() + 1e-12:
        raise InputError("no angle varies against the others, and lines show only in how flows change")
    moments = moments.scaled(1.0 * ~steady)
    # Σ p·θ is θᵀ·L·θ, which is positive when power flows from high angles to low.
    agreement = np.trace(moments.cross)
    if agreement**2 * moments.degrees_of_freedom < CHANCE**2 * np.vdot(moments.injections, moments.angles):
        raise InputError(
            "the angles do not follow the injections more than by chance: there are too few observations "
            "for this much noise, or the columns are not of the same buses and times"
        )
    sign = 1 if agreement > 0 else -1
    return moments.scaled(np.full(len(steady), float(sign))), steady, sign


def _parents(moments: Moments, eligible: Bools, fixed: Bools, angle_variance: Floats, tolerance: float) -> Ints:
    """For each eligible bus whose angle copies another's, that bus; else -1."""
    parent = np.full(len(eligible), -1)
    if not eligible.any():
        return parent
    distance, noise = moments.distance, angle_variance[:, None] + angle_variance
    swing = median(distance[*spanning_tree(distance).T])
    alike = distance <= noise * (1 + CHANCE * np.sqrt(2 / moments.degrees_of_freedom)) + tolerance**2 * swing
    # A plant is a likelier dead end than a bus that injects nothing, which is mostly a junction.
    order = np.flatnonzero(eligible)[np.argsort(~fixed[eligible], kind="stable")]
    for bus in order:
        hosts = alike[bus] & (parent < 0)
        hosts[bus] = False
        if hosts.any() and bus not in parent and np.count_nonzero(parent < 0) > LEAST_BUSES:
            hosts = hosts & ~(eligible & fixed) if (hosts & ~(eligible & fixed)).any() else hosts
            parent[bus] = np.where(hosts, distance[bus], np.inf).argmin()
    return parent


def _from_mean_flow(angle_rad: Floats, injection_pu: Floats, ends: Ints, susceptance: Floats, hung: Ints) -> Floats:
    """A follower's injection over the mean angle across its line. That takes PMUs with no offsets, so it is NaN
    unless the other lines' mean flows balance the mean injections."""
    buses, (follower, parent) = len(angle_rad), hung.T
    flow = susceptance * np.sin(angle_rad[ends[:, 0]] - angle_rad[ends[:, 1]])
    mismatch = injection_pu + np.bincount(parent, injection_pu[follower], buses)
    mismatch -= np.bincount(ends.ravel(), np.outer(flow, [1, -1]).ravel(), buses)
    through = np.bincount(ends.ravel(), np.repeat(np.abs(flow), 2), buses)
    on_a_line = through > 0
    agree = on_a_line.any() and median(np.abs(mismatch[on_a_line]) / through[on_a_line]) < _LEVELS_AGREE
    sine = np.sin(angle_rad[follower] - angle_rad[parent])
    usable = agree & (sine * injection_pu[follower] > 0) & (np.abs(sine) < np.sin(_WIDEST_ANGLE_RAD))
    return np.asarray(np.divide(injection_pu[follower], sine, out=np.full(len(hung), np.nan), where=usable))
