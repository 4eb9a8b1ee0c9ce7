"""Where a fault was: the positive-sequence change across the PMUs is proportional to the faulted bus's
column of the impedance matrix.

A plain fit picks the candidates. They are then weighed by a likelihood that allows for noise, for source
impedances that the model has wrong, and for how deep the sag at the candidate itself would have to be.
"""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from phasorwatch.stream.arrays import Bools, Complexes, Floats, Ints
from phasorwatch.stream.faults.fusion import Verdict
from phasorwatch.stream.faults.view import View

_MOST_PMUS, _MOST_CANDIDATES, _LISTED = 40, 48, 4
_SOURCE_ERROR, _NETWORK_ERROR = 0.2, 0.01  # standard deviations, as shares
_NOISE_PER_THRESHOLD, _TURNING_ERROR_RAD = 0.12, 0.01
# The positive-sequence drop at a bolted fault, and the spread of its logarithm above and below that.
_BOLTED_DROP = {"3P": (1.0, 0.08), "LL": (0.5, 0.15), "LLG": (0.65, 0.2), "SLG": (0.3, 0.35)}
_V0_REACH = 0.3  # a site that shares this much of the drop usually sees the zero sequence too
_ANY_DROP, _RESISTIVE_SPREAD = (0.6, 0.4), 0.5


@dataclass(frozen=True, eq=False)
class GridModel:
    name: str
    buses: tuple[str, ...]
    node: Ints
    """Of each bus."""
    admittance: Any
    """Sparse, nodes × nodes: the positive-sequence network with its loads and sources."""
    sources: Complexes
    voltage: Complexes
    side: Ints
    """For each node: those with no delta winding between them have the same number."""
    positions: Floats
    """nodes × 2, for drawing."""

    def __repr__(self) -> str:
        return f"<Grid model {self.name} of {len(self.buses):,} buses>"

    @cached_property
    def _factors(self) -> Any:
        from scipy.sparse.linalg import splu

        return splu(self.admittance)

    def nodes_of(self, names: tuple[str, ...]) -> Ints:
        """-1 for a name that the model lacks. "Bus 16" is bus 16."""
        known = {bus.lower(): int(node) for bus, node in zip(self.buses, self.node, strict=True)}
        plain = (re.sub(r"^bus[\W_]*", "", name.lower()) for name in names)
        return np.array(
            [known.get(name.lower(), known.get(short, -1)) for name, short in zip(names, plain, strict=True)]
        )

    @lru_cache(maxsize=256)  # noqa: B019  (a model lives as long as its process)
    def has_any_of(self, names: tuple[str, ...]) -> bool:
        return bool((self.nodes_of(names) >= 0).any())

    def impedances(self, nodes: Ints, rows: bool = False) -> Complexes:
        """nodes × all nodes: their columns of the impedance matrix, or their rows."""
        units = np.zeros((len(self.voltage), len(nodes)), complex)
        units[nodes, np.arange(len(nodes))] = 1
        return np.asarray(self._factors.solve(units, "T" if rows else "N").T)

    def bus_at(self, node: int) -> str:
        return self.buses[int(np.argmax(self.node == node))]


def locate(view: View, model: GridModel, nodes: Ints, verdict: Verdict | None) -> list[tuple[int, float]]:
    """The likeliest nodes with their probabilities; none if fewer than two PMUs of the model have data."""
    phasor_change = np.where(view.clock_locked, view.sequences[1], np.nan)
    has_angle = np.isfinite(phasor_change)
    change = np.where(has_angle, phasor_change, view.ratios.mean(axis=0) - 1)
    pmus = np.flatnonzero((nodes >= 0) & np.isfinite(change))
    if len(pmus) < 2 or not view.moved[pmus].any():
        return []
    pmus = pmus[np.argsort(-np.abs(change[pmus]), kind="stable")[:_MOST_PMUS]]
    change, has_angle = change[pmus], has_angle[pmus]
    transfer = model.impedances(nodes[pmus], rows=True) / model.voltage[nodes[pmus], None]

    shape, seen = (transfer, change) if has_angle.all() else (np.abs(transfer), np.abs(change))
    fit = np.abs(shape.conj().T @ seen) ** 2 / (np.square(np.abs(shape)).sum(axis=0) + 1e-300)
    named = np.unique(model.node)
    candidates = named[np.argsort(-fit[named], kind="stable")[:_MOST_CANDIDATES]]
    columns = model.impedances(candidates)
    noise = _NOISE_PER_THRESHOLD * view.threshold[pmus]
    scores = np.empty(len(candidates))
    for at, (column, node) in enumerate(zip(columns, candidates, strict=True)):
        scores[at], drop = _fit(change, has_angle, noise, transfer, column, node, model)
        scores[at] += _plausibility(drop, node, view, model, nodes, verdict)
    probability = np.exp(scores - scores.max())
    probability /= probability.sum()
    # Of buses that the PMUs cannot tell apart, the one in their middle comes first.
    joined = model.admittance[:, candidates][candidates].toarray() != 0
    order = np.argsort(-(probability + joined @ probability), kind="stable")[:_LISTED]
    return [(int(candidates[at]), float(probability[at])) for at in order if at == order[0] or probability[at] >= 0.01]


def _plausibility(drop: float, node: int, view: View, model: GridModel, nodes: Ints, verdict: Verdict | None) -> float:
    """The log odds of a fault of this type dropping the positive sequence at its own node by so much."""
    name, odds = verdict.fault_type if verdict else "", 0.0
    if verdict and (site := verdict.unsure_site) is not None and nodes[site] >= 0:
        turned = model.side[nodes[site]] != model.side[node]
        name = "SLG" if (name == "unbalanced") != turned else "LL" if name == "unbalanced" else name
        if name == "SLG":  # no site saw its zero sequence, which is odd if one is near it
            near = (nodes >= 0) & (model.side[nodes] == model.side[node])
            odds = -2 * np.log1p(
                (np.nan_to_num(np.abs(view.sequences[1, near])).max(initial=0) / drop / _V0_REACH) ** 2
            )
    bolted, spread = _BOLTED_DROP.get(name, _ANY_DROP)
    excess = np.log(drop / bolted)
    return float(odds - 2.5 * np.log1p((excess / (spread if excess > 0 else _RESISTIVE_SPREAD)) ** 2 / 4))


def _fit(
    change: Complexes,
    has_angle: Bools,
    noise: Floats,
    transfer: Complexes,
    column: Complexes,
    node: int,
    model: GridModel,
) -> tuple[float, float]:
    """Generalised least squares in real and imaginary parts: the log likelihood, and the drop at the node itself."""

    def parts(values: Complexes) -> Floats:
        return np.concatenate([values.real, values.imag[has_angle]])

    per_drop = -model.voltage[node] / column[node]
    shape = transfer[:, node] * per_drop
    plain = np.vdot(shape, change) / np.vdot(shape, shape)
    # A source whose admittance is off by some share injects that share of its fault current.
    sources = np.flatnonzero(model.sources)
    errors = parts(transfer[:, sources] * (_SOURCE_ERROR * model.sources[sources] * column[sources] * per_drop * plain))
    turning = parts(1j * _TURNING_ERROR_RAD * (1 + change))
    own = noise**2 + np.square(_NETWORK_ERROR * np.abs(change))
    covariance = errors @ errors.T + np.outer(turning, turning) + np.diag(np.concatenate([own, own[has_angle]]))
    lower = np.linalg.cholesky(covariance)
    design = [parts(shape), *([parts(1j * shape)] if has_angle.any() else [])]
    whitened = np.linalg.solve(lower, np.column_stack([*design, parts(change)]))
    drop = np.linalg.lstsq(whitened[:, :-1], whitened[:, -1])[0]
    misfit = np.square(whitened[:, -1] - whitened[:, :-1] @ drop).sum()

    # Student's t, so that a real grid's larger errors flatten the odds and do not mislead.
    score = -(len(whitened) + 6) / 2 * np.log1p(misfit / 6) - np.log(np.diag(lower)).sum()
    return float(score), float(np.linalg.norm(drop)) + 1e-12
