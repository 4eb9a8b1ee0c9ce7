"""One fault type from all the sites that saw a sag.

With angles, the ratio of the negative- to the positive-sequence change says it: 0 for a balanced fault,
a multiple of 120° for one phase, and 60° off that for two. Zero sequence shows a path to ground. A delta
winding turns the ratio by 60° and removes the zero sequence, so only a site that has zero sequence is
sure to see the fault's own pattern. With magnitudes alone, the sites' trees vote.
"""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.faults.tree import Tree, features
from phasorwatch.stream.faults.view import View

_MOST_SITES = 32
_BALANCED = 0.12  # |V2/V1| of the change; real three-phase faults stay under 0.1
_PARTLY_BALANCED = 0.65  # an LL has about 1, and only a ground path brings it down
_GROUND_SHARE = 0.06  # of the negative sequence; untransposed lines give an LL a few percent
_GROUND_NOISE = 0.3  # of the site's threshold: about four standard deviations
_AS_DEEP = 0.9  # two sites that dip alike are equally far from the fault, so neither has the better view
_HEALTHY_RISE = 0.03
_LEAST_AGREEMENT = 0.6


@dataclass(frozen=True)
class Verdict:
    fault_type: str
    phases: str | None
    confidence: float
    """The share of the evidence that agrees, discounted when it comes from few sites."""
    unsure_site: int | None = None
    """Set to the deepest site when no site has zero sequence, so that a delta winding may have turned the pattern."""


def fault_type(view: View, tree: Tree, own_side: Bools | None = None) -> Verdict | None:
    """None if no site that saw it has three phases. own_side marks the buses that a grid model puts on the
    fault's own side of any delta winding."""
    able = (view.moved | (view.deviation > view.threshold / 2)) & view.three_phase & ~np.isnan(view.ratios).any(axis=0)
    direct = able & ~view.line_to_line
    sites = np.flatnonzero(direct if direct.any() else able)
    sites = sites[np.argsort(-view.deviation[sites], kind="stable")[:_MOST_SITES]]
    if not view.moved[sites].any():
        return None
    with_angles = sites[np.isfinite(view.sequences[:, sites]).all(axis=0)]
    if len(with_angles) and view.deviation[with_angles[0]] > view.deviation[sites[0]] / 4:
        verdict = _by_sequences(view, with_angles, own_side)
    else:
        verdict = _by_magnitudes(view, sites[view.moved[sites]], tree)
    return verdict if direct.any() or verdict.fault_type == "3P" else Verdict("unbalanced", None, verdict.confidence)


def _by_sequences(view: View, sites: Ints, own_side: Bools | None) -> Verdict:
    zero, positive, negative = view.sequences[:, sites]
    strength = np.abs(positive) + np.abs(negative)
    weight = strength**2 + np.abs(zero) ** 2
    noise = _GROUND_NOISE * view.threshold[sites]
    grounded = np.abs(zero) > np.maximum(_GROUND_SHARE * strength / 2, noise)
    best = int(np.argmax(np.abs(zero) * grounded))
    if grounded.any() and abs(zero[best]) > 3 * strength[best]:  # no current flows: the neutral has shifted
        return Verdict("SLG", "ABC"[view.ratios[:, sites[best]].argmin()], _confidence(weight, grounded))
    unbalance = np.abs(negative) / np.abs(positive)
    if np.average(unbalance, weights=weight) < _BALANCED:
        return Verdict("3P", "ABC", _confidence(weight, unbalance < _BALANCED))

    sector = np.rint(np.angle(negative * positive.conj(), deg=True) / 60).astype(int) % 6
    two_phase = sector % 2 == 1
    letters = "ACB" if view.reversed_order else "ABC"

    def phases_at(site: int) -> str:
        odd = letters[(sector[site] - 3 * two_phase[site]) % 6 // 2]
        return "ABC".replace(odd, "") if two_phase[site] else odd

    if grounded.any():
        agreeing = (sector == sector[best])[grounded]
        return Verdict("LLG" if two_phase[best] else "SLG", phases_at(best), _confidence(weight[grounded], agreeing))
    name = "LLG" if np.average(unbalance, weights=weight) < _PARTLY_BALANCED else "LL"
    if own_side is not None and (near := own_side[sites]).any():
        site = int(np.argmax(strength * near))
        return Verdict(
            name if two_phase[site] else "SLG",
            phases_at(site),
            _confidence(weight[near], (sector == sector[site])[near]),
        )
    deepest, as_deep = int(strength.argmax()), strength >= _AS_DEEP * strength.max()
    if two_phase[as_deep].all() or (two_phase.sum() > 2 and two_phase.mean() >= _LEAST_AGREEMENT):
        site = int(np.argmax(strength * two_phase))
        return Verdict(name, phases_at(site), _confidence(weight, two_phase), int(sites[site]))
    # Behind the winding, one phase means two, though not which two.
    name = name if own_side is not None else "unbalanced"
    return Verdict(name, None, _confidence(weight, ~two_phase), int(sites[deepest]))


def _by_magnitudes(view: View, sites: Ints, tree: Tree) -> Verdict:
    ratios, weight = view.ratios[:, sites].T, view.deviation[sites] ** 2
    votes = tree.classify(features(ratios))
    shares = {str(name): weight[votes == name].sum() / weight.sum() for name in np.unique(votes)}
    name = max(shares, key=shares.__getitem__)
    as_deep = view.deviation[sites] >= _AS_DEEP * view.deviation[sites[0]]
    if name != "3P" and (shares[name] < _LEAST_AGREEMENT or len(set(votes[as_deep]) - {"3P"}) > 1):
        return Verdict("unbalanced", None, _confidence(weight, votes != "3P"))
    deepest = ratios[np.argmax(votes == name)]
    dipped = {"SLG": 1, "LL": 2, "LLG": 2, "3P": 3}.get(name, 0)
    phases = "".join(sorted("ABC"[phase] for phase in np.argsort(deepest)[:dipped])) or None
    # Only a ground path can raise the healthy phase.
    rises = name == "LL" and deepest.max() - 1 > max(_HEALTHY_RISE, 0.1 * (1 - deepest.min()))
    return Verdict("LLG" if rises else name, phases, _confidence(weight, votes == name))


def _confidence(weight: Floats, agreeing: Bools) -> float:
    return round(float(weight[agreeing].sum() / weight.sum() * (1 - 1 / (2 + 2 * agreeing.sum() ** 2))), 2)
