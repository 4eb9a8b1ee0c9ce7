"""Household clustering: planted types, the obvious script at several sizes, and a year of 5,000 households.

python benchmarks/bench_households.py [types] [script] [wide] [long]
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from measure import best_of, command, report
from pyarrow import csv
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

from phasorwatch.studies.meters.households.study import group_households
from phasorwatch.studies.meters.reading import read_meters

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.studies.test_households import POPULATIONS, planted

HOUSEHOLDS, DAYS, SEEDS = 5000, 365, 10


def obvious(frame: pd.DataFrame) -> np.ndarray:
    """Mean days over their own means, scikit-learn's k-means as it comes, and the best silhouette."""
    days = frame.groupby(frame.index.time).mean()
    rows = (days / days.mean()).T.fillna(1).to_numpy()
    fits = [KMeans(k, random_state=0).fit_predict(rows) for k in range(2, min(11, len(rows)))]
    return max(fits, key=lambda labels: silhouette_score(rows, labels))


def obvious_on_file(path: Path, layout: str) -> np.ndarray:
    if layout == "wide":
        return obvious(pd.read_csv(path, index_col=0, parse_dates=True))
    return obvious(pd.read_csv(path, parse_dates=["time"]).pivot(index="time", columns="meter", values="kwh"))


def write(path: Path, layout: str, households: int, days: int) -> None:
    """Readings to the watt-hour, one in a thousand missing."""
    parts = [
        planted("habits", min(250, households - start), days, seed=start, missing=0.001)[0].round(3)
        for start in range(0, households, 250)
    ]
    names, times = [f"MAC{at:06}" for at in range(households)], pa.array(parts[0].index, pa.timestamp("s"))
    series = (pa.array(part[name], from_pandas=True) for part in parts for name in part)

    def tables() -> Iterator[pa.Table]:
        if layout == "wide":
            yield pa.table([times, *series], names=["time", *names])
            return
        text = times.cast(pa.string())
        for name, values in zip(names, series, strict=True):
            yield pa.table({"meter": pa.repeat(name, len(times)), "time": text, "kwh": values})

    with path.open("wb") as file:
        for at, table in enumerate(tables()):
            csv.write_csv(table, file, csv.WriteOptions(include_header=at == 0, quoting_style="none"))


def types() -> None:
    for population in POPULATIONS:
        cases = [planted(population, (40, 150)[seed % 2], 28, seed) for seed in range(100, 100 + SEEDS)]
        for who, cluster in (("ours", lambda frame: group_households(frame).labels), ("script", obvious)):
            scores = [adjusted_rand_score(truth, cluster(frame)) for frame, truth in cases]
            report(
                f"{population}, {who}: lowest ARI (mean {np.mean(scores):.3f})",
                min(scores),
                "",
                "0.95" * (who == "ours"),
            )


def script(folder: Path) -> None:
    for layout in ("wide", "long"):
        for households, days in ((5, 2), (12, 7), (10, 365), (100, 28), (2000, 7), (300, 365)):
            path = folder / "small.csv"
            write(path, layout, households, days)
            ours = best_of(lambda path=path: group_households(read_meters([path])).to_dict(), 3)
            theirs = best_of(lambda path=path, layout=layout: obvious_on_file(path, layout), 3)
            report(
                f"{layout}, {households} × {days} days: {ours:.3f} s over the script's {theirs:.3f} s",
                ours / theirs,
                "×",
                "1",
            )


def year(folder: Path, layout: str) -> None:
    path = folder / "year.csv"
    write(path, layout, HOUSEHOLDS, DAYS)
    code = "import sys, time; from pyarrow import csv; t = time.perf_counter(); "
    code += "x = csv.read_csv(sys.argv[1]); print(time.perf_counter() - t)"
    arrow_s, ours = [], []
    for _ in range(2):
        arrow_s.append(float(subprocess.check_output([sys.executable, "-c", code, path])))
        ours.append(command("meters", "households", path))
    seconds = min(each[0] for each in ours)
    report(f"{layout}, {path.stat().st_size / 1e6:,.0f} MB: pyarrow.csv.read_csv alone", min(arrow_s), "s")
    report(f"{layout}: the whole command, {seconds:.1f} s, over that", seconds / min(arrow_s), "×", "3")
    report(f"{layout}: most memory", max(each[1] for each in ours), "MB", "2000")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for part in sys.argv[1:] or ("types", "script", "wide", "long"):
            if part == "types":
                types()
            elif part == "script":
                script(Path(name))
            else:
                year(Path(name), part)
