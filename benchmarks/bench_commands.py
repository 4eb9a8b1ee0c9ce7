"""Each command beside the obvious pandas or scikit-learn script for its job, start-up aside; and start-up itself.

zones, topology and meters have benchmarks of their own.
"""

import contextlib
import gc
import io
import json
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandapower
import pandapower.networks
import pandas as pd
from measure import best_of, report
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from streams import seconds_of

sys.path.insert(0, str(Path(__file__).parents[1]))
from bench_page import fill

from phasorwatch.cli.main import main as phasorwatch
from phasorwatch.producers.files.native import write_table
from tests.support.services import recordings

SIZES = ((1, 60), (1, 7200), (39, 60), (39, 1800), (300, 300), (2000, 60))  # buses and seconds, at 30 frames/s


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        assert phasorwatch([*map(str, arguments), "--log-level", "error"]) == 0


def load(path):
    return pd.read_csv(path, parse_dates=["time"]) if path.suffix == ".csv" else pd.read_parquet(path)


def deviation(table):
    magnitudes = table.filter(like="_mag")
    squares = (1 - magnitudes / magnitudes.rolling(20).median().shift()) ** 2
    return np.sqrt(squares.to_numpy().reshape(len(table), -1, 3).sum(axis=2)) / 3


def analyze_script(path):
    """Sags against a rolling median, and one clustering of the whole file with k by silhouette."""
    table = load(path)
    onsets = np.flatnonzero(np.diff((deviation(table) > 0.005).any(axis=1).astype(int)) > 0)
    angles = np.unwrap(table.filter(like="va_ang").to_numpy(), period=360, axis=0)
    moves = np.diff(angles.reshape(-1, 30, angles.shape[1]).mean(axis=1), axis=0)
    points = (moves - moves.mean(axis=1, keepdims=True)).T
    fits = [KMeans(k, n_init=10, random_state=0).fit_predict(points) for k in range(2, min(11, len(points)))]
    return onsets, max(fits, key=lambda labels: silhouette_score(points, labels), default=None)


def inspect_script(path):
    table = load(path)
    return table.time.diff().describe(), table.isna().sum(), table.median(numeric_only=True)


def baseline_script(path):
    from matplotlib.figure import Figure

    counts = [np.histogram(each, np.geomspace(1e-5, 2, 145))[0] for each in deviation(load(path)).T]
    figure = Figure()
    figure.subplots().loglog(np.sum(counts, axis=0) + 1)
    figure.savefig(path.with_suffix(".png"))


def events_script(folder):
    with contextlib.closing(sqlite3.connect(folder / "phasorwatch.sqlite")) as db:
        texts = pd.read_sql("SELECT json FROM events ORDER BY onset_ns", db).json
    return pd.DataFrame(map(json.loads, texts)).to_csv()


def simulate_script(case, seconds):
    """One power flow a second, which is a thirtieth of the job."""
    net = getattr(pandapower.networks, case)()
    for _ in range(seconds):
        net.load.scaling = np.random.default_rng().normal(1, 0.01, len(net.load))
        pandapower.runpp(net)


def compare(what, arguments, script, *given):
    ours_s, script_s = best_of(lambda: command(*arguments), 3), best_of(lambda: script(*given), 3)
    report(f"{what}: {ours_s:.3f} s; over the script", ours_s / script_s, target="1")


def start_up():
    def seconds(*arguments):
        return best_of(lambda: subprocess.run(arguments, check=True, capture_output=True), 7)

    program, event = Path(sys.executable).with_name("phasorwatch"), min(recordings("pmu/lbnl").glob("2*"))
    report("--help", seconds(program, "--help"), "s", "0.2")
    analyze_s, imports_s = (
        seconds(program, "analyze", event),
        seconds(sys.executable, "-c", "import numpy, pyarrow, numba"),
    )
    report(f"analyze on one LBNL event: {analyze_s:.2f} s; over the imports", analyze_s / imports_s, target="3")


def main():
    gc.set_threshold(100_000)  # as the command does in a process of its own
    start_up()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for buses, seconds in SIZES:
            for path in (folder / "a.csv", folder / "a.parquet"):
                write_table(seconds_of(buses, 30, seconds), path)
                size = f"{buses:,} × {seconds:,} s of {path.suffix[1:]}"
                compare(f"analyze, {size}", ["analyze", path], analyze_script, path)
                compare(f"inspect, {size}", ["inspect", path], inspect_script, path)
                out = ("--out", folder / "b.pwb")
                compare(f"baseline, {size}", ["baseline", path, *out], baseline_script, path)
        for count in (100, 100_000):
            fill(state := folder / str(count), count)
            compare(f"events, {count:,}", ["events", "--state", state, "--csv"], events_script, state)
        for case in ("case39", "case300"):
            arguments = ("simulate", case, "--duration", 60, "--out", folder / "s.parquet")
            compare(f"simulate {case}", arguments, simulate_script, case, 60)


if __name__ == "__main__":
    main()
