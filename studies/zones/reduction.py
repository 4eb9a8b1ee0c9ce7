"""The equivalents as pandapower networks.

Fitted shift factors are seldom those of any network with one bus for each zone. They are exactly those of this
one: keep the ties' own end buses, and let each zone's bus feed the full network in the pattern that was fitted.
Seen from these few ports the network has the impedances W·X·Wᵀ, and their inverse is a complete graph.
"""

from typing import Any

import numpy as np
import pandapower

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.zones.equivalent import ZonalModel, merged, zone_totals
from phasorwatch.studies.zones.scenarios import OperatingPoint
from phasorwatch.studies.zones.zoning import Zoning

MAX_BUSES = 400  # the branches grow with the square
_WIDEST_RAD = np.radians(30)
_NEGLIGIBLE = 1e-9  # of the strongest branch


def paper_network(point: OperatingPoint, zoning: Zoning) -> Any:
    network = merged(zoning)
    net = _zone_buses(point, zoning)
    _add_branches(net, network.ends, network.susceptance, ["merged"] * len(network.ends))
    return net


def fitted_network(point: OperatingPoint, zoning: Zoning, changes: Floats) -> Any:
    """changes are the scenarios that the factors were fitted on."""
    network, ties, k = point.network, zoning.ties, zoning.k
    terminals, first, tie_ends = np.unique(ties.ends, return_index=True, return_inverse=True)
    ports = k + len(terminals)
    if ports > MAX_BUSES:
        raise InputError(f"the reduced network would have {ports} buses, and the limit is {MAX_BUSES}")
    patterns = np.vstack([_zone_patterns(point, zoning, changes), np.zeros((len(terminals), network.nodes))])
    patterns[np.arange(k, ports), terminals] = 1
    impedances = network.angles(patterns - patterns[-1]) @ (patterns - patterns[-1]).T
    # A zone may feed nowhere but at the ties' ends. A typical line between them keeps its bus apart from those.
    feeder = np.median(1 / np.abs(network.susceptance))
    impedances[np.arange(k), np.arange(k)] += feeder
    inner = np.linalg.inv(impedances[:-1, :-1])
    susceptances = np.block([[inner, -inner.sum(axis=1)[:, None]], [-inner.sum(axis=0), inner.sum()]])

    # Fixed injections make up for what the patterns do not say: where the operating point's own power enters.
    one, other = k + tie_ends.reshape(-1, 2).T
    across = point.base_flows(ties) / ties.susceptance
    angles = _narrowed(patterns @ point.angles, one, other, across)
    shift_rad = angles[one] - angles[other] - across
    fixed = susceptances @ angles
    np.add.at(fixed, one, -ties.susceptance * shift_rad)
    np.add.at(fixed, other, ties.susceptance * shift_rad)
    fixed[:k] -= zone_totals(zoning.node_labels, point.injection)

    net = _zone_buses(point, zoning)
    names = [network.buses[bus] for bus in ties.buses.ravel()[first]]
    kept = pandapower.create_buses(
        net, len(terminals), net.bus.vn_kv[0], name=names, zone=zoning.node_labels[terminals]
    )
    pandapower.create_gens(net, kept, 0.0, name="voltage support")
    pandapower.create_sgens(net, net.bus.index, fixed * net.sn_mva, name="fixed")
    for name, start, end, susceptance, shift in zip(ties.names, one, other, ties.susceptance, shift_rad, strict=True):
        _add_tie(net, name, start, end, susceptance, shift)
        susceptances[[start, end], [end, start]] += susceptance
    ends = np.column_stack(np.triu_indices(ports, 1))
    strengths = -susceptances[ends[:, 0], ends[:, 1]]
    strong = np.abs(strengths) > _NEGLIGIBLE * np.abs(strengths).max()
    _add_branches(net, ends[strong], strengths[strong], ["equivalent"] * int(strong.sum()))
    return net


def _narrowed(angles: Floats, one: Ints, other: Ints, across: Floats) -> Floats:
    """The full network's angles, drawn together if a branch that spans them would have no AC solution.
    The angle across each tie stays as it is."""
    ports = np.eye(len(angles))
    flattest = np.linalg.lstsq(ports[one] - ports[other], across)[0]
    return np.asarray(flattest + (angles - flattest) * min(1, _WIDEST_RAD / (np.ptp(angles) or 1)))


def _zone_patterns(point: OperatingPoint, zoning: Zoning, changes: Floats) -> Floats:
    """zones × nodes: where one more per unit in a zone enters the full network. Each row sums to 1."""
    labels, slack = zoning.node_labels, point.grid.slack[0]
    members = labels == np.arange(zoning.k)[:, None]
    patterns = members / members.sum(axis=1, keepdims=True)
    # The fit knows only differences between the zones that vary, as their totals sum to zero.
    varying = np.flatnonzero(zone_totals(labels, changes).any(axis=0))
    if len(varying):
        fitted = ZonalModel.fitted(labels, changes, changes, np.zeros(len(labels))).factors
        patterns[varying] = fitted[varying] - fitted[labels[slack]]
        patterns[varying, slack] += 1
    return np.asarray(patterns)


def _zone_buses(point: OperatingPoint, zoning: Zoning) -> Any:
    """A generator for each zone carries its total injection, and holds the voltage so that an AC power flow solves."""
    grid, zones = point.grid, np.arange(zoning.k)
    net = pandapower.create_empty_network("equivalent", grid.nominal_hz, grid.base_mva)
    names = [f"zone {zone}" for zone in zones]
    pandapower.create_buses(net, zoning.k, float(grid.nominal_kv.max()), name=names, zone=zones)
    totals_mw = zone_totals(zoning.node_labels, point.injection) * grid.base_mva
    slack = zoning.node_labels[grid.slack[0]]
    pandapower.create_gens(net, zones, totals_mw, name=names)
    pandapower.create_ext_grid(net, slack)
    return net


def _add_branches(net: Any, ends: Any, susceptances: Floats, names: list[str]) -> None:
    reactances_ohm = net.bus.vn_kv[0] ** 2 / net.sn_mva / susceptances
    pandapower.create_lines_from_parameters(net, *ends.T, 1.0, 0.0, reactances_ohm, 0.0, np.inf, name=names)


def _add_tie(net: Any, name: str, start: int, end: int, susceptance: float, shift_rad: float) -> None:
    if abs(shift_rad) < 1e-9:
        _add_branches(net, np.array([[start, end]]), np.array([susceptance]), [name])
        return
    kv, shift = net.bus.vn_kv[0], np.degrees(shift_rad)
    pandapower.create_transformer_from_parameters(
        net, start, end, net.sn_mva, kv, kv, 0.0, 100 / susceptance, 0.0, 0.0, shift, name=name
    )
