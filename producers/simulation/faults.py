"""Short circuits from the three sequence networks: one sparse solve each gives every node's voltage."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.stream.arrays import Complexes, Floats
from phasorwatch.stream.faults.location import GridModel

_A = np.exp(2j * np.pi / 3)
_TO_PHASES = np.array([[1, 1, 1], [1, _A**2, _A], [1, _A, _A**2]])
_RATING_MARGIN = 1.25  # a machine's rating over its output, since cases rarely state one
_TRANSFORMER_REACTANCE_PU = 0.12
_LEAKAGE_PU = 1e-4  # keeps the zero-sequence network of an ungrounded part solvable


@dataclass(frozen=True)
class Constants:
    """What a short circuit depends on and a power-flow case leaves out."""

    source_reactance_pu: float | Floats = 0.2
    """Subtransient, on each machine's own rating: one value, or one for each node."""
    line_zero_ratio: float = 3.0
    """Z0/Z1 of lines."""
    source_zero_ratio: float = 1.0
    """Z0/Z1 of the paths to ground at the sources."""
    source_negative_ratio: float = 1.0
    """Z2/Z1 of the sources: below 1 once a machine has passed from its subtransient to its transient reactance."""
    load_grounding: float = 0.0
    """The share of the load that hangs on transformers with a grounded wye and a delta, which drain V0."""
    delta_step_up: bool = True
    """Generator transformers are delta on the generator's side, and grounded wye on the grid's."""

    @classmethod
    def drawn(cls, nodes: int, rng: np.random.Generator) -> "Constants":
        """At random, from strongly to weakly grounded grids."""
        return cls(
            source_reactance_pu=rng.uniform(0.12, 0.35) * rng.uniform(0.8, 1.25, nodes),
            line_zero_ratio=rng.uniform(2, 3.5),
            source_zero_ratio=float(np.exp(rng.uniform(np.log(0.15), np.log(2)))),
            source_negative_ratio=rng.uniform(0.6, 1.05),
            load_grounding=rng.uniform(0, 1),
            delta_step_up=bool(rng.random() < 0.7),
        )


class SequenceNetworks:
    def __init__(self, grid: Grid, constants: Constants) -> None:
        self._voltage = grid.voltage
        sources = _source_admittance(grid, constants)
        delta_end = _delta_ends(grid, sources) & constants.delta_step_up
        positive = _positive_admittance(grid, constants)
        # Negative sequence turns the other way through a phase shift. A case that leaves the 30° of its
        # delta windings out still owes the 60° between the two sequences.
        two_port = grid.branch_admittance
        unshifted = np.abs(two_port[:, 0, 1] - two_port[:, 1, 0]) < 1e-6 * np.abs(two_port[:, 0, 1])
        turn = np.ones(len(sources), complex)
        turn[grid.branch_ends[delta_end & unshifted[:, None]]] = np.exp(1j * np.pi / 3)
        self.shifted = np.zeros(len(sources), bool)
        self.shifted[grid.branch_ends[delta_end]] = True
        negative = positive.T + sparse.diags(sources * (1 / constants.source_negative_ratio - 1))
        negative = sparse.diags(turn) @ negative @ sparse.diags(turn.conj())
        zero = _zero_admittance(grid, constants, sources, delta_end)
        self._factors = [splu(sparse.csc_matrix(network)) for network in (zero, positive, negative)]

    def voltage_change(self, node: int, fault_type: str, phases: str, impedance_ratio: float) -> Complexes:
        """The change of each phase voltage (3 × nodes) during a fault whose resistance is impedance_ratio
        times the positive-sequence impedance of the grid at that node."""
        unit = np.zeros(len(self._voltage), complex)
        unit[node] = 1
        columns = np.array([factors.solve(unit) for factors in self._factors])
        z0, z1, z2 = columns[:, node] + impedance_ratio * abs(columns[1, node])
        v = self._voltage[node]
        if fault_type == "SLG":
            currents = [v / (z0 + z1 + z2)] * 3
        elif fault_type == "LL":
            currents = [0, v / (z1 + z2), -v / (z1 + z2)]
        elif fault_type == "LLG":
            i1 = v / (z1 + z0 * z2 / (z0 + z2))
            currents = [-i1 * z2 / (z0 + z2), i1, -i1 * z0 / (z0 + z2)]
        else:
            currents = [0, v / z1, 0]
        change = _TO_PHASES @ (-columns * np.array(currents)[:, None])
        # The formulas are written for the phase that differs from the other two.
        odd = phases if fault_type == "SLG" else "".join(set("ABC") - set(phases)) or "A"
        shift = "ABC".index(odd)
        return np.asarray(np.roll(change, shift, axis=0) * _A**-shift)


def grid_model(grid: Grid, name: str, constants: Constants | None = None) -> GridModel:
    """What the monitor needs to locate faults."""
    constants = constants or Constants()
    sources = _source_admittance(grid, constants)
    shift_deg = np.angle(grid.branch_admittance[:, 0, 1] / grid.branch_admittance[:, 1, 0], deg=True) / 2
    plain = ~(_delta_ends(grid, sources).any(axis=1) | (np.abs(np.abs(shift_deg) - 30) < 1))
    links = sparse.coo_matrix((np.ones(plain.sum()), grid.branch_ends[plain].T), (len(sources),) * 2)
    side = connected_components(links, directed=False)[1]
    admittance = _positive_admittance(grid, constants)
    return GridModel(name, grid.buses, grid.node, admittance, sources, grid.voltage, side, grid.positions)


def _positive_admittance(grid: Grid, constants: Constants) -> Any:
    """Ybus with the loads and the sources as admittances to ground."""
    consumed = np.where(grid.demand.real > 0, grid.demand, 0)
    loads = consumed.conj() / np.abs(grid.voltage) ** 2
    return (grid.admittance + sparse.diags(loads + _source_admittance(grid, constants))).tocsc()


def _source_admittance(grid: Grid, constants: Constants) -> Complexes:
    sources = np.union1d(grid.slack, grid.regulated)
    output = np.abs(grid.injection + grid.demand)[sources]
    rating = np.zeros(len(grid.voltage))
    rating[sources] = _RATING_MARGIN * np.maximum(output, output.mean() / 4)  # an idle machine has a size too
    machines = rating / constants.source_reactance_pu
    return np.asarray(-1j * np.where(grid.infeed_mva > 0, grid.infeed_mva / grid.base_mva, machines))


def _delta_ends(grid: Grid, sources: Complexes) -> Any:
    """branches × 2: the generator's end of each transformer that is a generator's only connection."""
    degree = np.bincount(grid.branch_ends.ravel(), minlength=len(sources))
    return ((degree == 1) & (sources != 0))[grid.branch_ends] & grid.is_transformer[:, None]


def _zero_admittance(grid: Grid, constants: Constants, sources: Complexes, delta_end: Any) -> Any:
    ends, nodes = grid.branch_ends, len(sources)
    series = grid.branch_admittance[:, 0, 1] * grid.branch_admittance[:, 1, 0] / grid.branch_admittance[:, 0, 0]
    step_up = delta_end.any(axis=1)
    through = np.where(step_up, 0, series / np.where(grid.is_transformer, 1, constants.line_zero_ratio))
    incidence = sparse.csr_matrix(
        (np.tile([1, -1], len(ends)), (np.repeat(np.arange(len(ends)), 2), ends.ravel())), (len(ends), nodes)
    )
    grounding = sources.copy()
    grounding[ends[delta_end]] = 0  # a unit-connected generator is grounded through a high impedance
    branch, end = np.nonzero(delta_end)
    np.add.at(grounding, ends[branch, 1 - end], series[branch])
    grounding += constants.load_grounding * _RATING_MARGIN * np.abs(grid.demand) / (1j * _TRANSFORMER_REACTANCE_PU)
    shunts = sparse.diags(grounding / constants.source_zero_ratio + _LEAKAGE_PU)
    return incidence.T @ sparse.diags(through) @ incidence + shunts
