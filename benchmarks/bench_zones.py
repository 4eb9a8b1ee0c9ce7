"""Zones of case9241pegase, beside a dense pseudo-inverse with a scikit-learn silhouette sweep.

Both start from the loaded case and use the same tie-lines. Ours also solves the AC power flow, and fits and tests
the equivalent. The dense one needs 4 GB and a few minutes.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandapower
import pandapower.networks
from measure import report, resident_mb
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

from phasorwatch import find_zones


def dense_zones(net, ends):
    pandapower.rundcpp(net, numba=False)
    inverse = np.linalg.pinv(net._ppc["internal"]["Bbus"].toarray().real, hermitian=True)
    distance = inverse.diagonal()[ends][..., None] + inverse.diagonal() - 2 * inverse[ends]
    points = (distance[:, 0] - distance[:, 1]).T / 2
    fits = [KMeans(k, n_init=10, random_state=0).fit_predict(points) for k in range(2, 11)]
    return max(fits, key=lambda labels: silhouette_score(points, labels))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", default="case9241pegase")
    net = getattr(pandapower.networks, parser.parse_args().case)()
    loaded_mb, began = resident_mb(), time.perf_counter()
    zones = find_zones(net)
    zones.to_dict()
    ours_s = time.perf_counter() - began
    most_mb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3
    report("zones", ours_s, "s")
    report("most memory beyond the loaded case", most_mb - loaded_mb, "MB", "500")
    began = time.perf_counter()
    labels = dense_zones(net, zones.zoning.ties.ends)
    report("times as fast as the dense script", (time.perf_counter() - began) / ours_s, target="5")
    report("adjusted Rand index between the two", adjusted_rand_score(labels, zones.zoning.labels))


if __name__ == "__main__":
    main()
