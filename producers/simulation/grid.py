"""A solved pandapower network as plain arrays. The only module that touches pandapower's internals."""

import copy
import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandapower
from pandapower.pypower import idx_brch, idx_bus
from pandapower.pypower.makeBdc import calc_b_from_branch

from phasorwatch.producers.simulation.cases import read_network
from phasorwatch.stream.arrays import Bools, Complexes, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.placement import graph_positions


@dataclass(frozen=True, eq=False)
class Grid:
    """One operating point, in per unit. Buses joined by closed switches share a node."""

    net: Any
    buses: tuple[str, ...]
    labels: Ints
    """Each bus's index in the tables of net."""
    node: Ints
    """The node of each bus."""
    nominal_kv: Floats
    """Line to line, for each bus."""
    nominal_hz: float
    base_mva: float
    admittance: Any
    """Sparse, nodes × nodes."""
    voltage: Complexes
    demand: Complexes
    """For each node."""
    loads: Complexes
    """For each load of the case."""
    load_node: Ints
    slack: Ints
    regulated: Ints
    """Nodes whose generator holds the voltage, the slack apart."""
    infeed_mva: Floats
    """For each node, the short-circuit power of an external grid where the case states it, else 0."""
    branch_ends: Ints
    """branches × 2 nodes."""
    branch_admittance: Complexes
    """branches × 2 × 2."""
    is_transformer: Bools
    branch_susceptance: Floats
    branch_shift_rad: Floats
    shunt_conductance: Floats
    """These three make the DC model. The last is for each node."""

    @classmethod
    def load(cls, case: str) -> "Grid":
        return cls.solve(read_network(case), case)

    @classmethod
    def of(cls, case: str | Path | Any) -> "Grid":
        """A case's name, a file, or a pandapower network in memory, which is left as it is."""
        return cls.solve(copy.deepcopy(case)) if isinstance(case, pandapower.pandapowerNet) else cls.load(str(case))

    @classmethod
    def solve(cls, net: Any, name: str = "the network", start: str = "auto") -> "Grid":
        """The net keeps the results."""
        _run_power_flow(net, name, start)
        solved, lookups = net._ppc["internal"], net._pd2ppc_lookups
        nodes, base_mva = len(solved["V"]), float(solved["baseMVA"])
        node_of = lookups["bus"]
        energised = net.bus[net.res_bus.vm_pu.notna()]
        loads = net.load[net.load.in_service & net.load.bus.isin(energised.index)]
        served = net.res_load.loc[loads.index]
        infeeds = net.ext_grid[net.ext_grid.in_service & net.ext_grid.bus.isin(energised.index)]
        infeeds = infeeds.reindex(columns=["bus", "s_sc_max_mva"]).fillna(0)
        infeed_mva = np.bincount(node_of[infeeds.bus.to_numpy()], infeeds.s_sc_max_mva.to_numpy(float), nodes)

        ends = solved["branch"][:, [idx_brch.F_BUS, idx_brch.T_BUS]].real.astype(np.int64)
        rows = np.arange(len(ends))
        two_port = [[np.ravel(solved[side][rows, ends[:, end]]) for end in (0, 1)] for side in ("Yf", "Yt")]
        is_transformer = np.zeros(len(solved["branch_is"]), bool)
        for element in ("trafo", "trafo3w"):
            is_transformer[slice(*lookups["branch"].get(element, (0, 0)))] = True
        return cls(
            net=net,
            buses=tuple(_bus_names(net)[energised.index]),
            labels=energised.index.to_numpy(),
            node=node_of[energised.index],
            nominal_kv=energised.vn_kv.to_numpy(),
            nominal_hz=float(net.f_hz),
            base_mva=base_mva,
            admittance=solved["Ybus"].tocsc(),
            voltage=solved["V"],
            demand=(solved["bus"][:, idx_bus.PD] + 1j * solved["bus"][:, idx_bus.QD]) / base_mva,
            loads=(served.p_mw + 1j * served.q_mvar).to_numpy() / base_mva,
            load_node=node_of[loads.bus.to_numpy()],
            slack=solved["ref"],
            regulated=solved["pv"],
            infeed_mva=infeed_mva.astype(float),
            branch_ends=ends,
            branch_admittance=np.moveaxis(np.array(two_port), -1, 0),
            is_transformer=is_transformer[solved["branch_is"]],
            branch_susceptance=calc_b_from_branch(solved["branch"], len(ends)).real,
            branch_shift_rad=np.radians(solved["branch"][:, idx_brch.SHIFT].real),
            shunt_conductance=solved["bus"][:, idx_bus.GS] / base_mva,
        )

    @property
    def injection(self) -> Complexes:
        """Net power into the network at each node."""
        return np.asarray(self.voltage * np.conj(self.admittance @ self.voltage))

    @property
    def unsupplied(self) -> tuple[str, ...]:
        """Buses that are in service and have no path to a slack bus."""
        return tuple(_bus_names(self.net)[self.net.bus.in_service & self.net.res_bus.vm_pu.isna()])

    @property
    def areas(self) -> Ints:
        """The case's own area of each bus, numbered from 0 in their order; -1 where it states none."""
        return np.asarray(self.net.bus.zone[self.labels].factorize(sort=True)[0])

    @property
    def converters(self) -> list[str]:
        """The kinds of power electronics in service that join nodes, and are not among the branches."""
        return [kind for kind in ("tcsc", "ssc", "vsc") if self.net[kind].in_service.any()]

    @property
    def positions(self) -> Floats:
        """nodes × 2, for drawing: the case's own if it places every bus."""
        nodes = len(self.voltage)
        try:
            stated = np.array([json.loads(geo)["coordinates"][:2] for geo in self.net.bus.geo[self.labels]], float)
        except (TypeError, ValueError, KeyError):
            stated = np.zeros((1, 2))
        if not np.ptp(stated, axis=0).max() > 0:
            return graph_positions(self.branch_ends, nodes)
        positions = np.full((nodes, 2), np.nan)
        positions[self.node] = stated
        for one, other in (self.branch_ends.T, self.branch_ends.T[::-1]):  # a star point lies on a neighbour
            hidden = np.isnan(positions[one, 0]) & ~np.isnan(positions[other, 0])
            positions[one[hidden]] = positions[other[hidden]]
        return np.where(np.isnan(positions), stated.mean(axis=0), positions)

    def index(self, bus: str) -> int:
        if bus not in self.buses:
            raise InputError(f"the grid has no bus {bus!r}; its buses are {', '.join(self.buses[:6])}, …")
        return self.buses.index(bus)

    def without_line(self, one: str, other: str) -> "Grid":
        """The operating point after one circuit of a line or transformer between the two buses has tripped."""
        net = copy.deepcopy(self.net)
        pair = self.labels[[self.index(one), self.index(other)]]
        for table, kind, ends in ((net.line, "l", ["from_bus", "to_bus"]), (net.trafo, "t", ["hv_bus", "lv_bus"])):
            switched_off = table.index.isin(net.switch.element[(net.switch.et == kind) & ~net.switch.closed])
            between = table.index[table.in_service & ~switched_off & table[ends].isin(pair).all(axis=1)]
            if len(between):
                circuits = table.parallel[between[0]]
                table.loc[between[0], ["parallel", "in_service"]] = max(circuits - 1, 1), bool(circuits > 1)
                tripped = Grid.solve(net, f"the grid without {one}-{other}")
                if tripped.buses != self.buses:
                    raise InputError(f"tripping {one}-{other} cuts buses off from the slack bus")
                return tripped
        raise InputError(f"no line or transformer in service joins buses {one} and {other}")

    def with_load(self, bus: str, p_mw: float, q_mvar: float) -> "Grid":
        """The operating point with a further load."""
        net = copy.deepcopy(self.net)
        pandapower.create_load(net, self.labels[self.index(bus)], p_mw, q_mvar)
        return Grid.solve(net, f"the grid with {p_mw:g} MW more at bus {bus}")


def _run_power_flow(net: Any, name: str, start: str) -> None:
    net.user_pf_options.pop("algorithm", None)  # it would overrule ours, and only Newton's leaves its solution in _ppc
    try:
        with warnings.catch_warnings(action="ignore"):
            pandapower.runpp(net, numba=False, max_iteration=30, calculate_voltage_angles=True, init=start)
    except (pandapower.LoadflowNotConverged, UserWarning) as error:
        raise InputError(f"the power flow of {name} has no solution: {error}") from error
    except FloatingPointError as error:
        raise InputError(f"a line or transformer of {name} has a zero or missing reactance ({error})") from error
    except IndexError as error:
        raise InputError(f"an element of {name} is at a bus that does not exist ({error})") from error
    if "V" not in net._ppc["internal"]:
        raise InputError(f"{name} has no power flow to solve: every bus that is supplied is a slack bus")


def _bus_names(net: Any) -> Any:
    """The case's own names, or its indices where the names do not tell the buses apart."""
    names = net.bus.name
    usable = names.notna().all() and names.astype(str).is_unique
    return (names if usable else net.bus.index.to_series()).astype(str)
