"""Edge F1 of `topology` on snapshots and on simulated PMUs, and its time beside non-negative least squares per bus.

Commands are timed in this process, after imports.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
from bench_zones import dense_zones, side_by_side
from measure import command, report
from scipy.optimize import nnls

from phasorwatch.studies.topology.identify import identify_topology, topology_of

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.commands import as_json, succeed
from tests.support.signals import grid
from tests.support.snapshots import ac, dc, f1, found, lines_of, table

SEEDS = range(1, 6)
SHARES = (0.001, 0.003, 0.01, 0.03, 0.1)


def per_bus_nnls(angle_deg, injection_mw):
    """The obvious script: buses × buses of susceptances, each row from its own bus's balance."""
    angle, injection = np.radians(angle_deg - angle_deg.mean(axis=0)), (injection_mw - injection_mw.mean(axis=0)) / 100
    return np.array([nnls(angle[:, [bus]] - angle, injection[:, bus])[0] for bus in range(angle.shape[1])])


def topology_script(path, ends):
    """The whole job: snapshots as they are, or PMU frames averaged over each second; the lines; and their zones."""
    if path.suffix == ".csv":
        frame = pd.read_csv(path)
        angle, injection = (frame.filter(like=name).to_numpy() for name in (".v_ang", ".p_mw"))
    else:
        columns = [name for name in pyarrow.parquet.read_schema(path).names if name.endswith((".va_ang", ".p_mw"))]
        frame = pd.read_parquet(path, columns=columns)
        angle, injection = (frame.filter(like=name).to_numpy() for name in (".va_ang", ".p_mw"))
        angle = (angle - angle[:, :1] + 180) % 360 - 180
        angle, injection = (
            each.reshape(-1, 30, each.shape[1]).mean(axis=1, dtype=float) for each in (angle, injection)
        )
    rows = per_bus_nnls(angle, injection)
    both = (rows + rows.T) / 2
    return rows, dense_zones(np.diag(both.sum(axis=1)) - both, ends)[0]


def time_command(what, case, path, repeats):
    """Ours finds its tie-lines, and the script is given them. Returns the script's susceptances."""
    ends = np.array(
        [list(map(grid(case).index, tie.split("-"))) for tie in as_json("topology", path)["zones"]["tie_lines"]]
    )
    script = partial(topology_script, path, ends)
    side_by_side(f"{case}, {what}: the command", partial(succeed, "topology", path, "--json"), script, repeats)
    return script()[0]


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


def accuracy():
    for case, count in (("case39", 120), ("case300", 1000)):
        samples = [dc(case, count, seed) for seed in SEEDS]
        compare(f"{count} DC snapshots", case, samples, "at least 0.97")
        compare("junctions injecting nothing", case, [dc(case, count, seed, everywhere=False) for seed in SEEDS[:2]])
    for case in ("case57", "case118", "case_illinois200"):
        compare("120 DC snapshots", case, [dc(case, 120, seed) for seed in SEEDS[:3]])
    for case in ("case39", "case118"):
        compare("angle noise of 2 mrad", case, [dc(case, 120, seed, angle_noise_rad=2e-3) for seed in SEEDS[:3]])
    for case, count in (("case39", 120), ("case118", 300), ("case300", 1000)):
        compare(f"{count} AC snapshots", case, [ac(case, count, 1, spread_mw=0.2)])


def snapshot_times(path):
    for case, count, repeats in (("case9", 120, 20), ("case39", 120, 20), ("case118", 120, 5), ("case300", 1000, 1)):
        sample = dc(case, count, 1)
        what = f"{count} DC snapshots"
        side_by_side(f"{case}, {what}: the fit", partial(topology_of, *sample), partial(per_bus_nnls, *sample), repeats)
        table(grid(case).buses, *sample).to_csv(path, index=False)
        time_command(what, case, path, repeats)


def streams(path):
    for case, seconds, seeds in (("case39", 60, 3), ("case39", 600, 3), ("case300", 60, 1), ("case300", 600, 1)):
        what, scores = f"{seconds} s of the simulator", []
        for seed in reversed(SEEDS[:seeds]):
            succeed("simulate", case, "--out", path, "--duration", seconds, "--seed", seed)
            scores.append(own_f1(identify_topology(path), case))
        report(f"{case}, {what}: mean F1 of {seeds}", np.mean(scores))
        rows = time_command(what, case, path, 2 * seeds - 1)
        report("  NNLS per bus on the first, at its best cut-off", best_f1(rows, case))
    report("  the command's memory", command("topology", path, "--json")[1], "MB")


if __name__ == "__main__":
    accuracy()
    with tempfile.TemporaryDirectory() as folder:
        snapshot_times(Path(folder) / "snapshots.csv")
        streams(Path(folder) / "pmus.parquet")
