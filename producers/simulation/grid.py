"""A solved pandapower network as plain arrays. The only module that touches pandapower's internals."""

import copy
import inspect
import json
import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandapower
import pandapower.networks
from pandapower.pypower import idx_brch, idx_bus
from pandapower.pypower.makeBdc import calc_b_from_branch

from phasorwatch.stream.arrays import Bools, Complexes, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.placement import graph_positions

logging.getLogger("pandapower").setLevel(logging.ERROR)  # it warns about its own bundled cases


@dataclass(frozen=True, eq=False)
class Grid:
    """One operating point, in per unit. Buses joined by closed switches share a node."""

    net: Any
    buses: tuple[str, ...]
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
        """A pandapower case by name (case39, case300, …) or a network file (.json, .xlsx)."""
        with warnings.catch_warnings(action="ignore"):
            return cls.solve(_read_network(case), case)

    @classmethod
    def of(cls, case: str | Path | Any) -> "Grid":
        """The same, or a pandapower network in memory, which is left as it is."""
        return cls.solve(copy.deepcopy(case)) if isinstance(case, pandapower.pandapowerNet) else cls.load(str(case))

    @classmethod
    def solve(cls, net: Any, name: str = "the network", start: str = "auto") -> "Grid":
        try:
            with warnings.catch_warnings(action="ignore"):
                pandapower.runpp(net, numba=False, max_iteration=30, calculate_voltage_angles=True, init=start)
        except (pandapower.LoadflowNotConverged, UserWarning) as error:
            raise InputError(f"the power flow of {name} has no solution: {error}") from error
        solved, lookups = net._ppc["internal"], net._pd2ppc_lookups
        nodes, base_mva = len(solved["V"]), float(solved["baseMVA"])
        node_of = lookups["bus"]
        energised = net.bus[net.res_bus.vm_pu.notna()]
        loads = net.load[net.load.in_service & net.load.bus.isin(energised.index)]
        served = net.res_load.loc[loads.index]
        infeeds = net.ext_grid[net.ext_grid.in_service].reindex(columns=["bus", "s_sc_max_mva"]).fillna(0)

        ends = solved["branch"][:, [idx_brch.F_BUS, idx_brch.T_BUS]].real.astype(np.int64)
        rows = np.arange(len(ends))
        two_port = [[np.ravel(solved[side][rows, ends[:, end]]) for end in (0, 1)] for side in ("Yf", "Yt")]
        is_transformer = np.zeros(len(solved["branch_is"]), bool)
        for element in ("trafo", "trafo3w"):
            is_transformer[slice(*lookups["branch"].get(element, (0, 0)))] = True
        return cls(
            net=net,
            buses=tuple(_bus_names(net)[energised.index]),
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
            infeed_mva=np.bincount(node_of[infeeds.bus.to_numpy()], infeeds.s_sc_max_mva.to_numpy(float), nodes).astype(
                float
            ),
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
        """The case's own area of each bus, numbered from 0; -1 where it states none."""
        return np.asarray(self._bus_table.zone.factorize()[0])

    @property
    def positions(self) -> Floats:
        """nodes × 2, for drawing: the case's own if it places every bus."""
        nodes = len(self.voltage)
        try:
            stated = np.array([json.loads(geo)["coordinates"][:2] for geo in self._bus_table.geo], float)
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

    @property
    def _bus_table(self) -> Any:
        return self.net.bus[self.net.res_bus.vm_pu.notna()]

    def index(self, bus: str) -> int:
        if bus not in self.buses:
            raise InputError(f"the grid has no bus {bus!r}; its buses are {', '.join(self.buses[:6])}, …")
        return self.buses.index(bus)

    def without_line(self, one: str, other: str) -> "Grid":
        """The operating point after one line or transformer between the two buses has tripped."""
        net = copy.deepcopy(self.net)
        pair = {self._label(one), self._label(other)}
        for table, ends in ((net.line, ["from_bus", "to_bus"]), (net.trafo, ["hv_bus", "lv_bus"])):
            between = table.index[table.in_service & table[ends].isin(pair).all(axis=1)]
            if len(between):
                table.loc[between[0], "in_service"] = False
                tripped = Grid.solve(net, f"the grid without {one}-{other}")
                if tripped.buses != self.buses:
                    raise InputError(f"tripping {one}-{other} cuts buses off from the slack bus")
                return tripped
        raise InputError(f"no line or transformer in service joins buses {one} and {other}")

    def with_load(self, bus: str, p_mw: float, q_mvar: float) -> "Grid":
        """The operating point with a further load."""
        net = copy.deepcopy(self.net)
        pandapower.create_load(net, self._label(bus), p_mw, q_mvar)
        return Grid.solve(net, f"the grid with {p_mw:g} MW more at bus {bus}")

    def with_slack(self, bus: str) -> "Grid":
        """The same operating point, with another bus as the slack."""
        net, label = copy.deepcopy(self.net), self._label(bus)
        for old, fed in zip(net.ext_grid.itertuples(), net.res_ext_grid.p_mw, strict=True):
            pandapower.create_gen(net, old.bus, fed, old.vm_pu, in_service=old.in_service)
        net.gen.loc[net.gen.slack, "p_mw"] = net.res_gen.p_mw
        net.gen.slack, net.ext_grid.in_service = False, False
        pandapower.create_ext_grid(net, label, *net.res_bus.loc[label, ["vm_pu", "va_degree"]])
        return Grid.solve(net, f"the grid with bus {bus} as the slack", start="results")

    def ward_equivalent(self, inside: Ints, boundary: Ints) -> "Grid":
        """pandapower's: these buses are kept, and all others become fixed injections and branches at the boundary."""
        from pandapower.grid_equivalents import get_equivalent

        kept = [self._bus_table.index[buses].tolist() for buses in (boundary, inside)]
        with warnings.catch_warnings(action="ignore"):
            return Grid.solve(get_equivalent(self.net, "ward", *kept), "the Ward equivalent")

    def _label(self, bus: str) -> int:
        self.index(bus)
        names = _bus_names(self.net)
        return int(names.index[names == bus][0])


def write_network(net: Any, path: Path) -> None:
    path.write_text(pandapower.to_json(net), "utf-8")


def _bus_names(net: Any) -> Any:
    """The case's own names, or its indices where the names do not tell the buses apart."""
    names = net.bus.name
    usable = names.notna().all() and names.astype(str).is_unique
    return (names if usable else net.bus.index.to_series()).astype(str)


def _read_network(case: str) -> Any:
    path = Path(case)
    readers = {".json": pandapower.from_json, ".xlsx": pandapower.from_excel}
    if path.suffix.lower() in readers:
        if not path.is_file():
            raise InputError(f"{case}: no such file")
        try:
            net = readers[path.suffix.lower()](str(path))
        except Exception as error:  # pandapower lets its parsers' errors through, of any type
            raise InputError(f"{case} is not a pandapower network: {error}") from error
    else:
        makers = {name.lower(): make for name, make in inspect.getmembers(pandapower.networks, inspect.isfunction)}
        try:
            net = makers[case.lower().replace("ieee", "case", 1) if case.lower() not in makers else case.lower()]()
        except (KeyError, TypeError):
            net = None
    if not isinstance(net, pandapower.pandapowerNet) or net.bus.empty:
        raise InputError(
            f"unknown case {case!r}: give a pandapower case such as case14, case39, case118 or case300, "
            "or a pandapower .json or .xlsx file"
        )
    return net
