"""`zones` beside a dense pseudo-inverse with a scikit-learn silhouette sweep, on the same tie-lines.

Small cases time the whole command, after imports. With --large, both start from the loaded case9241pegase, and the
dense one needs 4 GB and a few minutes. Ours also solves the AC power flow, and tries five more seeds.
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandapower
import pandapower.networks
from measure import report, resident_mb
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, davies_bouldin_score, silhouette_score

from phasorwatch import find_zones

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.commands import succeed


def side_by_side(what, own, theirs, repeats):
    """The best times of runs that take turns, so that a busy moment hits both."""
    times = np.empty((repeats + 1, 2))
    for row in times:
        for column, work in enumerate((own, theirs)):
            began = time.perf_counter()
            work()
            row[column] = time.perf_counter() - began
    own_s, their_s = times.min(axis=0)
    report(what, 1e3 * own_s, "ms")
    report("  the obvious script", 1e3 * their_s, "ms")
    report("  times as fast", their_s / own_s, target="at least 1")


def dense_zones(laplacian, ends, k=None, starts=1):
    """Each bus's zone, and its distances to the tie-lines. One start is scikit-learn's default; ours makes ten."""
    inverse = np.linalg.pinv(laplacian, 1e-12, hermitian=True)
    distance = inverse.diagonal()[ends][..., None] + inverse.diagonal() - 2 * inverse[ends]
    points = (distance[:, 0] - distance[:, 1]).T / 2
    candidates = [k] if k else range(2, min(10, len(np.unique(points.round(9), axis=0)), len(points) - 1) + 1)
    fits = [KMeans(each, n_init=starts, random_state=0).fit_predict(points) for each in candidates]
    return max(fits, key=lambda labels: silhouette_score(points, labels)), points


def dc_matrix(net):
    pandapower.rundcpp(net, numba=False)
    return net._ppc["internal"]["Bbus"].toarray().real


def zones_script(case, ends, k):
    """Zones, their scores, and the error of fitted shift factors on held-out scenarios."""
    net = getattr(pandapower.networks, case)()
    laplacian = dc_matrix(net)
    labels, points = dense_zones(laplacian, ends, k)
    changes = np.random.default_rng(0).normal(0, 0.1, (2000, len(labels))) * net.res_bus.p_mw.to_numpy()
    changes[:, net.ext_grid.bus[0]] -= changes.sum(axis=1)
    flows, totals = changes @ (points * laplacian[*ends.T]), changes @ np.eye(labels.max() + 1)[labels]
    errors = totals[1500:] @ np.linalg.lstsq(totals[:1500], flows[:1500])[0] - flows[1500:]
    return labels, davies_bouldin_score(points, labels), np.abs(errors.sum(axis=1)).mean()


def small():
    for case, ties, k in (("case9", "4-5,7-8", 3), ("case39", "25-26,17-18", 12), ("case300", "19-87,8-14", 30)):
        ends = find_zones(case, ties).zoning.ties.ends
        for options in ((), ("--k", k)):
            own = partial(succeed, "zones", case, "--tie-lines", ties, "--json", *options)
            what = f"zones {case} {' '.join(map(str, options))}"
            side_by_side(what, own, partial(zones_script, case, ends, k if options else None), 7)


def large(case):
    net = getattr(pandapower.networks, case)()
    loaded_mb, began = resident_mb(), time.perf_counter()
    zones = find_zones(net)
    zones.to_dict()
    ours_s = time.perf_counter() - began
    most_mb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3
    report("zones", ours_s, "s")
    report("most memory beyond the loaded case", most_mb - loaded_mb, "MB", "500")
    began = time.perf_counter()
    labels = dense_zones(dc_matrix(net), zones.zoning.ties.ends, starts=10)[0]
    report("times as fast as the dense script", (time.perf_counter() - began) / ours_s, target="5")
    report("adjusted Rand index between the two", adjusted_rand_score(labels, zones.zoning.labels))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", nargs="?", const="case9241pegase", metavar="CASE")
    if case := parser.parse_args().large:
        large(case)
    else:
        small()
