"""The parts of the study that need only the grid's model: slack bus, flows, spread and scores."""

from typing import Any

import numpy as np

from phasorwatch.stream.areas import scores
from phasorwatch.stream.arrays import Floats
from phasorwatch.studies.paper.cases import Case, Pair, Rows
from phasorwatch.studies.paper.variants import ward_equivalent, with_slack
from phasorwatch.studies.zones.equivalent import net_error_percent
from phasorwatch.studies.zones.scenarios import OperatingPoint
from phasorwatch.studies.zones.study import Trial
from phasorwatch.studies.zones.ties import Ties
from phasorwatch.studies.zones.zoning import Zoning


def areas(case: Case) -> Rows:
    net, area = case.point.grid.net, case.ties.areas
    # pandapower keeps a case's negative loads as static generators.
    drawn_mw = np.bincount(area[net.load.bus], net.load.p_mw) - np.bincount(area[net.sgen.bus], net.sgen.p_mw, 2)
    return [{"buses": int(size), "load MW": load} for size, load in zip(np.bincount(area), drawn_mw, strict=True)]


def slack_independence(case: Case) -> Rows:
    """Every bus in turn is the slack of the same operating point. The pairs of tie-lines take turns."""
    same = {"paper's": 0, "weighted": 0}
    buses = case.point.grid.buses
    for turn, bus in enumerate(buses):
        point, pair = OperatingPoint(with_slack(case.point.grid, bus)), case.pairs[turn % len(case.pairs)]
        ties = Ties.of(point.network, pair.ties.names)
        for kind, zoning, weights in (("paper's", pair.paper, None), ("weighted", pair.weighted, point.weights)):
            same[kind] += np.array_equal(Zoning.fit(ties, zoning.k, case.seed, weights).labels, zoning.labels)
    return [{"zones": kind, "slack buses tried": len(buses), "identical": count} for kind, count in same.items()]


def dc_flows(case: Case) -> Rows:
    whole, rows = Trial.dc(case.point, case.ties, case.seed), []
    for pair in case.pairs:
        trial, base_mva = pair.part_of(whole), case.point.grid.base_mva
        merged = trial.model(pair.paper, "paper")
        rows.append(
            {
                "tie-lines": pair.name,
                "k by silhouette": pair.paper.k,
                "net flow MW": float(case.point.base_flows(pair.ties).sum() * base_mva),
                "in the paper's equivalent MW": float(merged.base.sum() * base_mva),
                "guessing %": trial.guess_error_percent,
                "paper's equivalent %": trial.error_percent(merged),
                "fitted, same zones %": trial.error_percent(trial.model(pair.paper, "fitted")),
                f"fitted, {pair.weighted.k} zones %": trial.error_percent(trial.model(pair.weighted, "fitted")),
            }
        )
    return [*rows, _mean_row(rows, "mean")]


def ac_flows(case: Case) -> Rows:
    whole, rows = Trial.ac(case.point, case.ties, case.seed), []
    ward_buses, wards = _ward_flows(case, whole.changes[whole.fitting :])
    for pair in case.pairs:
        trial = pair.part_of(whole)
        row = {
            "tie-lines": pair.name,
            "guessing %": trial.guess_error_percent,
            "paper's equivalent %": trial.error_percent(trial.model(pair.paper, "paper")),
            f"fitted, {pair.weighted.k} zones %": trial.error_percent(trial.model(pair.weighted, "fitted")),
        }
        for name, flows in zip((f"Ward, {ward_buses} buses %", "Ward, told the outside's total %"), wards, strict=True):
            solved = ~np.isnan(flows[:, 0])
            row[name] = net_error_percent(flows[solved][:, pair.columns], trial.held_out[solved])
        rows.append(row)
    return [*rows, _mean_row(rows, f"mean, {len(whole.held_out)} scenarios that solve")]


def _ward_flows(case: Case, changes: Floats) -> tuple[int, list[Floats]]:
    """The slack's area is kept whole. A Ward equivalent freezes the other area; in the second result its
    boundary buses share that area's total change equally."""
    grid, area = case.point.grid, case.ties.areas
    inside = area == area[np.flatnonzero(grid.node == grid.slack[0])[0]]
    boundary = case.ties.buses[~inside[case.ties.buses]]
    ward = OperatingPoint(ward_equivalent(grid, np.flatnonzero(inside), boundary))
    ties = Ties.of(ward.network, case.ties.names)
    whole_bus = np.array([grid.index(bus) for bus in ward.grid.buses])
    frozen, told = np.zeros((2, len(changes), ward.network.nodes))
    frozen[:, ward.grid.node] = changes[:, grid.node[whole_bus]] * inside[whole_bus]
    told[:, ward.grid.node[~inside[whole_bus]]] = changes[:, grid.node[~inside]].sum(axis=1)[:, None] / len(boundary)
    return len(whole_bus), [ward.ac_flows(ties, each) for each in (frozen, frozen + told)]


def spreads(case: Case) -> Rows:
    rng = case.rng(1)

    def row(pair: Pair) -> dict[str, float | str]:
        shuffled = Zoning(pair.ties, rng.permutation(pair.paper.labels), case.seed, None)
        return {
            "tie-lines": pair.name,
            "mean spread pu": float(pair.paper.spreads.mean()),
            "mean zone": float(_spread_of(pair.paper).mean()),
            "widest zone": float(_spread_of(pair.paper).max()),
            "random zones of those sizes": float(_spread_of(shuffled).mean()),
        }

    return list(map(row, case.pairs))


def three_scores(case: Case) -> Rows:
    names, published = ("silhouette", "Davies-Bouldin", "variation of information"), case.published
    figures = {
        pair.name: (
            pair.paper.silhouette,
            scores.davies_bouldin(pair.paper.points, pair.paper.labels),
            pair.paper.variation_of_information,
        )
        for pair in case.pairs
    }
    figures["published"] = (published.silhouette, published.davies_bouldin, published.variation_of_information)
    rows: Rows = [{"tie-lines": name, **dict(zip(names, each, strict=True))} for name, each in figures.items()]
    return [*rows[:-1], _mean_row(rows[:-1], "mean"), rows[-1]]


def _mean_row(rows: Rows, label: str) -> dict[str, Any]:
    """The first column is the label, and the others are averaged."""
    first, *others = rows[0]
    return {first: label, **{key: float(np.mean([row[key] for row in rows])) for key in others}}


def _spread_of(zoning: Zoning) -> Floats:
    """Each zone's, as a share of the spread of all buses."""
    return np.asarray(zoning.spreads / np.sqrt(zoning.points.var(axis=1).sum()))
