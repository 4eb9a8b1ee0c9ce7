"""Independent power-flow snapshots from pandapower, with the lines that are behind them."""

import copy
import functools
import warnings
from collections import Counter

import numpy as np
import pandapower
import pandas as pd
from pandapower.pypower import idx_brch
from pandapower.pypower.makeBdc import makeBdc

from tests.support.signals import grid


@functools.cache
def lines_of(case):
    """Each pair of bus names with its DC susceptance on 100 MVA, parallel lines added up."""
    of, lines = grid(case), Counter()
    name = dict(zip(of.node.tolist(), of.buses, strict=True))
    branch = of.net._ppc["internal"]["branch"].real
    for (i, j), x, tap in zip(of.branch_ends, branch[:, idx_brch.BR_X], branch[:, idx_brch.TAP], strict=True):
        lines[frozenset((name[i], name[j]))] += of.base_mva / 100 / (x * tap)
    return dict(lines)


def dc(case, count, seed=0, noise=0.1, angle_noise_rad=0.0, everywhere=True):
    """Angles in degrees against the slack bus and injections in MW, observations × buses.

    Injections have a variance of 1 per unit, and uniform errors from 0 to noise per unit.
    """
    of, rng = grid(case), np.random.default_rng(seed)
    solved = of.net._ppc["internal"]
    matrix = makeBdc(solved["bus"], solved["branch"])[0].toarray().real * of.base_mva / 100
    injection = rng.standard_normal((count, len(matrix))) * (everywhere | (np.abs(of.injection.real) > 1e-6))
    free = np.setdiff1d(np.arange(len(matrix)), of.slack)
    angle = np.zeros_like(injection)
    angle[:, free] = np.linalg.solve(matrix[np.ix_(free, free)], injection[:, free].T).T
    injection[:, of.slack[0]] = -injection[:, free].sum(axis=1)
    injection += rng.uniform(0, noise, injection.shape)
    angle += angle_noise_rad * rng.standard_normal(angle.shape)
    return np.degrees(angle[:, of.node]), 100 * injection[:, of.node]


def ac(case, count, seed=0, spread_mw=1.0, noise=0.1):
    """The same from full AC power flows, with a further load of power factor 0.95 varying at every bus."""
    net, rng, rows = copy.deepcopy(grid(case).net), np.random.default_rng(seed), []
    added = pandapower.create_loads(net, net.bus.index, 0.0)
    with warnings.catch_warnings(action="ignore"):
        pandapower.runpp(net, numba=False)
        for change in spread_mw * rng.standard_normal((count, len(added))):
            net.load.loc[added, ["p_mw", "q_mvar"]] = change[:, None] * [1, 0.33]
            pandapower.runpp(net, numba=False, recycle={"bus_pq": True, "trafo": False, "gen": False})
            rows.append(net.res_bus[["va_degree", "p_mw"]].to_numpy())
    angle, load = np.transpose(rows, (2, 0, 1))
    return angle, spread_mw * rng.uniform(0, noise, load.shape) - load


def table(buses, angle_deg, injection_mw, time=None):
    columns = {"time": np.arange(len(angle_deg)) if time is None else time}
    for bus, angle, injection in zip(buses, angle_deg.T, injection_mw.T, strict=True):
        columns |= {f"{bus}.v_ang": angle, f"{bus}.p_mw": injection}
    return pd.DataFrame(columns)


def found(result):
    return {frozenset((edge["from"], edge["to"])): edge["susceptance"] for edge in result["edges"]}


def f1(pairs, truth):
    return 2 * len(set(pairs) & set(truth)) / (len(pairs) + len(truth))
