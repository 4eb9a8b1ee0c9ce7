"""The parts of the study that work from measurements: convergence, a smaller pool, and noise."""

from functools import cache

import numpy as np

from phasorwatch.producers.simulation.scenario import Scenario
from phasorwatch.producers.simulation.sensitivity import Sensitivity
from phasorwatch.producers.simulation.simulator import Simulator
from phasorwatch.stream.areas import kmeans
from phasorwatch.stream.areas.scores import r_pos
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.monitor import Monitor
from phasorwatch.studies.paper.cases import Case, Pair, Rows
from phasorwatch.studies.zones.equivalent import ZonalModel, net_error_percent
from phasorwatch.studies.zones.study import HELD_OUT

_POOL, _STRENGTH = 2000, 0.1
_RUNS, _COUNTS = 10, (10, 20, 30, 40, 50, 60, 80, 100, 120, 160, 200)


def convergence(case: Case) -> Rows:
    """The live monitor on the simulator's ordinary output. Each figure is the median of the runs."""
    grid = case.point.grid
    by_load = Sensitivity(grid).respond(np.eye(len(grid.loads)))[0][:, grid.node]
    by_load -= by_load.mean(axis=1, keepdims=True)

    @cache
    def own_partition(k: int) -> Ints:
        return kmeans.full_fit(by_load, k, case.seed, starts=100)[0]

    found: dict[int, list[list[float | None]]] = {count: [] for count in _COUNTS}
    for run in range(_RUNS):
        monitor = Monitor()
        for windows, block in enumerate(Simulator(grid, Scenario(seed=case.seed + run)).blocks(_COUNTS[-1]), 1):
            monitor.process(block)
            if windows in found and monitor.analysis and (areas := monitor.analysis.areas):
                found[windows].append([areas.r_pos, areas.r_pos_split, r_pos(areas.labels, own_partition(areas.k))])
    names = ("consecutive windows", "disjoint halves", "against the grid's own partition")
    return [
        {"observations": count, **dict(zip(names, np.median(np.array(runs, float), axis=0).tolist(), strict=True))}
        for count, runs in found.items()
    ]


def smaller_pool(case: Case) -> Rows:
    changes, flows = _pool(case)
    return [
        {"share of 2,000": share, **_from_measurements(case, changes[:count], flows[:count])}
        for share, count in ((share, round(share * _POOL)) for share in (0.5, 0.8, 1.0))
    ]


def noise(case: Case) -> Rows:
    """The paper does not say what its noise is 0.1 of, so here are three readings. Every injection and flow gets it."""
    changes, flows = _pool(case)
    measured = np.hstack([changes, flows])
    scales = {
        "no noise": 0.0,
        "each channel's standard deviation": measured.std(axis=0),
        "1 pu (100 MW)": 1.0,
        "each channel's value": np.abs(np.concatenate([case.point.injection, flows.mean(axis=0)])),
    }
    uniform = case.rng(4).uniform(0, _STRENGTH, measured.shape)
    return [
        {
            "uniform, up to 0.1 of": name,
            **_from_measurements(case, *np.hsplit(measured + scale * uniform, [-flows.shape[1]])),
        }
        for name, scale in scales.items()
    ]


def _pool(case: Case) -> tuple[Floats, Floats]:
    changes = case.point.changes(_POOL, case.rng(2))
    return changes, case.point.dc_flows(case.ties, changes)


def _from_measurements(case: Case, changes: Floats, flows: Floats) -> dict[str, float]:
    """Zones and factors with no model of the lines, tested on exact scenarios. Means over the pairs of tie-lines."""
    point, slack = case.point, case.point.grid.slack
    tests = point.changes(HELD_OUT, case.rng(3))
    true = point.dc_flows(case.ties, tests)
    injecting = np.flatnonzero(tests.any(axis=0))
    free = np.setdiff1d(injecting, slack)
    shift_factors = np.zeros((point.network.nodes, flows.shape[1]))
    shift_factors[free] = np.linalg.lstsq(changes[:, free] - changes[:, free].mean(axis=0), flows)[0]
    weights = np.bincount(point.network.node, point.weights).astype(float)[injecting]

    def figures(pair: Pair) -> list[float | None]:
        labels = np.zeros(point.network.nodes, np.int64)
        points = shift_factors[injecting][:, pair.columns].T.round(9)
        labels[injecting] = kmeans.full_fit(points, pair.weighted.k, case.seed, weights=weights)[0]
        model = ZonalModel.fitted(labels, changes * tests.any(axis=0), flows[:, pair.columns])
        predicted, actual = model.predict(tests), true[:, pair.columns]
        errors = [net_error_percent(predicted - bias, actual) for bias in (0, (predicted - actual).mean(axis=0))]
        return [*errors, r_pos(labels[injecting], pair.weighted.node_labels[injecting])]

    means = np.mean(np.array(list(map(figures, case.pairs)), float), axis=0).tolist()
    return dict(
        zip(("net flow error %", "less its constant part %", "r_pos against the model's zones"), means, strict=True)
    )
