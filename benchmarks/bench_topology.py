"""Edge F1 of `topology` on snapshots and on simulated PMUs, and its time beside non-negative least squares per bus."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import best_of, command, report
from scipy.optimize import nnls

from phasorwatch.studies.topology.identify import identify_topology, topology_of

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.signals import grid
from tests.support.snapshots import ac, dc, f1, found, lines_of

SEEDS = range(1, 6)
SHARES = (0.001, 0.003, 0.01, 0.03, 0.1)


def per_bus_nnls(angle_deg, injection_mw):
    """The obvious script: buses × buses of susceptances, each row from its own bus's balance."""
    angle, injection = np.radians(angle_deg - angle_deg.mean(axis=0)), (injection_mw - injection_mw.mean(axis=0)) / 100
    return np.array([nnls(angle[:, [bus]] - angle, injection[:, bus])[0] for bus in range(angle.shape[1])])


def best_f1(rows, case):
    """A line needs both its ends, and the cut-off is the one that does best against the truth."""
    buses, both = grid(case).buses, np.minimum(rows, rows.T)
    smaller = np.minimum.outer(*[rows.sum(axis=1)] * 2)
    chosen = (np.argwhere(np.triu(both > share * smaller, 1)) for share in SHARES)
    return max(f1([frozenset((buses[i], buses[j])) for i, j in pairs], lines_of(case)) for pairs in chosen)


def own_f1(topology, case):
    return f1(found({"edges": topology.edges}), lines_of(case))


def compare(what, case, samples, target=""):
    own = [own_f1(topology_of(*sample, grid(case).buses), case) for sample in samples]
    report(f"{case}, {what}: mean F1 of {len(own)}", np.mean(own))
    report("  the worst", min(own), target=target)
    report("  NNLS per bus on the first, at its best cut-off", best_f1(per_bus_nnls(*samples[0]), case))


def main():
    for case, count in (("case39", 120), ("case300", 1000)):
        samples = [dc(case, count, seed) for seed in SEEDS]
        compare(f"{count} DC snapshots", case, samples, "at least 0.97")
        own, theirs = (best_of(lambda f=f, s=samples[0]: f(*s), 3) for f in (topology_of, per_bus_nnls))
        report("  time", own, "s")
        report("  time of NNLS per bus", theirs, "s")
        report("  times as fast", theirs / own, target="at least 2")
        compare("junctions injecting nothing", case, [dc(case, count, seed, everywhere=False) for seed in SEEDS[:2]])
    for case in ("case57", "case118", "case_illinois200"):
        compare("120 DC snapshots", case, [dc(case, 120, seed) for seed in SEEDS[:3]])
    for case in ("case39", "case118"):
        compare("angle noise of 2 mrad", case, [dc(case, 120, seed, angle_noise_rad=2e-3) for seed in SEEDS[:3]])
    for case, count in (("case39", 120), ("case118", 300), ("case300", 1000)):
        compare(f"{count} AC snapshots", case, [ac(case, count, 1, spread_mw=0.2)])

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pmus.parquet"
        for case, seconds, seeds in (("case39", 60, 3), ("case39", 600, 3), ("case300", 60, 1), ("case300", 600, 1)):
            scores = []
            for seed in SEEDS[:seeds]:
                command("simulate", case, "--out", path, "--duration", seconds, "--seed", seed)
                scores.append(own_f1(identify_topology(path), case))
            report(f"{case}, {seconds} s of the simulator: mean F1 of {seeds}", np.mean(scores))
        seconds, memory_mb = command("topology", path, "--json")
        report("  the whole command", seconds, "s")
        report("  its memory", memory_mb, "MB")


if __name__ == "__main__":
    main()
