"""The grids that the study compares with, as pandapower builds them."""

import copy
import warnings

import pandapower
from pandapower.grid_equivalents import get_equivalent

from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.stream.arrays import Ints


def with_slack(grid: Grid, bus: str) -> Grid:
    """The same operating point, with another bus as the slack."""
    net, label = copy.deepcopy(grid.net), grid.labels[grid.index(bus)]
    for old, fed in zip(net.ext_grid.itertuples(), net.res_ext_grid.p_mw, strict=True):
        pandapower.create_gen(net, old.bus, fed, old.vm_pu)
    net.ext_grid.in_service = False
    pandapower.create_ext_grid(net, label, *net.res_bus.loc[label, ["vm_pu", "va_degree"]])
    return Grid.solve(net, f"the grid with bus {bus} as the slack", start="results")


def ward_equivalent(grid: Grid, inside: Ints, boundary: Ints) -> Grid:
    """These buses are kept, and all others become fixed injections and branches at the boundary."""
    with warnings.catch_warnings(action="ignore"):
        net = get_equivalent(grid.net, "ward", grid.labels[boundary].tolist(), grid.labels[inside].tolist())
    return Grid.solve(net, "the Ward equivalent")
