"""The AC power flow, linearised: a solve costs microseconds where a full power flow costs milliseconds."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.stream.arrays import Complexes, Floats


class Sensitivity:
    """How voltages and injections follow small changes of load. The slack bus takes up the difference."""

    def __init__(self, grid: Grid) -> None:
        nodes = np.arange(len(grid.voltage))
        self._free_angle = np.setdiff1d(nodes, grid.slack)
        self._free_magnitude = np.setdiff1d(self._free_angle, grid.regulated)
        self._loads = sparse.csr_matrix(
            (grid.loads, (grid.load_node, np.arange(len(grid.loads)))), shape=(len(nodes), len(grid.loads))
        )
        # Derivatives of S = V·conj(Y·V) by angle and by relative magnitude.
        own = sparse.diags(grid.injection)
        mutual = sparse.diags(grid.voltage) @ (grid.admittance @ sparse.diags(grid.voltage)).conj()
        by_angle, by_magnitude = (1j * (own - mutual)).tocsc(), (own + mutual).tocsc()
        self._by_state = sparse.hstack(
            [by_angle[:, self._free_angle], by_magnitude[:, self._free_magnitude]], format="csr"
        )
        jacobian = [self._by_state[self._free_angle].real, self._by_state[self._free_magnitude].imag]
        self._factors = splu(sparse.vstack(jacobian, format="csc"))

    def respond(self, load_change: Floats) -> tuple[Floats, Floats, Complexes]:
        """From relative load changes (cases × loads): the changes of angle in radians, of magnitude relative
        to its value, and of injection in per unit (each cases × nodes)."""
        drawn = self._loads @ load_change.T
        state = self._factors.solve(-np.vstack([drawn[self._free_angle].real, drawn[self._free_magnitude].imag]))
        angle, magnitude = np.zeros((2, *drawn.shape))
        angle[self._free_angle], magnitude[self._free_magnitude] = np.split(state, [len(self._free_angle)])
        return angle.T, magnitude.T, (self._by_state @ state).T
