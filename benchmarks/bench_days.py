"""Representative days beside tsam: errors, what is kept of peaks and totals, and time.

Both get the same DataFrame of whole days, and one function here scores both reconstructions. tsam runs with its
defaults (100 k-means starts), seeded so that the run repeats. --more adds other k, meters, ten years and 50 series.
"""

import argparse
import os
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tsam
from measure import CpuClock, best_of, report
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from phasorwatch.studies.meters.days.study import representative_days

DATA = Path(os.environ.get("RECORDINGS", Path(__file__).resolve().parents[2] / "shared" / "data"))
SEEDS = range(5)


def whole(table, step="h"):
    """tsam cuts days from the first row, so both get stamps that start at midnight."""
    return table.set_axis(pd.date_range("2019-01-01", periods=len(table), freq=step)).astype(float)


def read(name, step="h"):
    return whole(pd.read_csv(DATA / name, index_col=0).select_dtypes("number"), step)


def synthetic(years, series):
    """Seasons, weeks, daily shapes and shared weather that lasts for days."""
    from scipy.signal import lfilter

    random, hours = np.random.default_rng(1), np.arange(years * 8760)[:, None]
    weather = lfilter([0.15], [1, -0.98], random.normal(size=(len(hours), 5)), axis=0) @ random.normal(size=(5, series))
    waves = sum(np.sin(2 * np.pi * (hours / period + random.random(series))) for period in (12, 24, 168, 8760))
    levels = np.exp(0.2 * (waves + weather + 0.3 * random.normal(size=waves.shape)))
    return whole(pd.DataFrame(levels).add_prefix("s"))


def theirs(frame, k, seed=0, method="kmeans", representation=None, extremes=None):
    cluster = tsam.ClusterConfig(
        method=tsam.KMeans(random_state=seed) if method == "kmeans" else method, representation=representation
    )
    with warnings.catch_warnings(action="ignore"):
        return tsam.aggregate(frame, k, cluster=cluster, extremes=extremes)


def scores(frame, rebuilt):
    real, rebuilt = frame.to_numpy(), rebuilt[frame.columns].to_numpy()
    span = np.ptp(real, axis=0)
    return (
        np.sqrt(np.mean(((real - rebuilt) / span) ** 2)),
        np.sqrt(np.mean(((np.sort(real, axis=0) - np.sort(rebuilt, axis=0)) / span) ** 2)),
        100 * (rebuilt.max(axis=0) / real.max(axis=0)).min(),
        100 * np.abs(rebuilt.sum(axis=0) / real.sum(axis=0) - 1).max(),
    )


def table(frame, k):
    peaks = partial(tsam.ExtremeConfig, max_value=list(frame.columns))
    settings = {
        "k-means": {},
        "hierarchical": {"method": "hierarchical"},
        "k-means, distribution": {"representation": "distribution"},
        "k-means, distribution, min and max": {"representation": tsam.Distribution(preserve_minmax=True)},
        "k-means, global distribution, min and max": {"representation": tsam.Distribution("global", True)},
        "k-means, peak periods replace": {"extremes": peaks("replace")},
        "k-means, peak periods appended": {"extremes": peaks("append")},
    }
    ours = {
        "default": {},
        "duration": {"representation": "duration"},
        "real days": {"representation": "real"},
        "hierarchical": {"method": "hierarchical"},
        "gmm": {"method": "gmm"},
        "dbscan": {"method": "dbscan"},
        **({"peak days kept": {"extremes": ["max"]}} if frame.shape[1] < k else {}),
    }
    print(f"  {'':<48}{'days':>5}{'RMSE':>10}{'duration':>10}{'least peak %':>14}{'total off %':>13}")
    row = "  {:<48}{:>5}{:>10.5f}{:>10.5f}{:>14.1f}{:>13.4f}".format
    for name, setting in settings.items():
        result = theirs(frame, k, **setting)
        print(row(f"tsam {name}", result.n_clusters, *scores(frame, result.reconstructed)))
    for name, setting in ours.items():
        result = representative_days(frame, k, **setting)
        print(row(f"phasorwatch {name}", result.k, *scores(frame, result.reconstruct())))


def targets(frame, k, seeds):
    """Our worst seed against tsam's best. Times are for the call alone, alternating, after a first call of each."""
    cpu, wall, found = CpuClock(), {"tsam": [], "ours": []}, {"tsam": [], "ours": []}
    for seed in seeds:
        for name, work in (("tsam", theirs), ("ours", representative_days)):
            began = time.perf_counter()
            with cpu(name):
                result = work(frame, k, seed=seed)
            wall[name].append(time.perf_counter() - began)
            found[name].append(scores(frame, result.reconstructed if name == "tsam" else result.reconstruct()))
    shaped = [representative_days(frame, k, representation="duration", seed=seed).reconstruct() for seed in seeds]
    shaped, best = np.array([scores(frame, each) for each in shaped]), np.min(found["tsam"], axis=0)
    report("  default: RMSE over tsam k-means'", 100 * np.max(found["ours"], axis=0)[0] / best[0], "%", "at most 100")
    report("  duration: curve error over tsam k-means'", 100 * shaped[:, 1].max() / best[1], "%", "at most 50")
    report("  duration: least peak kept", shaped[:, 2].min(), "%", "100")
    report("  duration: worst total off by", shaped[:, 3].max(), "%", "0")
    ours, others = np.median(wall["ours"]), np.median(wall["tsam"])
    report(f"  default: {1e3 * ours:.0f} ms against {1e3 * others:.0f} ms, faster by", others / ours, "times", "2")
    report("  default: in CPU time, faster by", cpu.seconds["tsam"] / cpu.seconds["ours"], "times", "2")
    report("  default: time over a script with one start", ours / best_of(lambda: script(frame, k)), target="1")
    report("  that script's RMSE over ours", 100 * script(frame, k) / np.max(found["ours"], axis=0)[0], "%")


def script(frame, k):
    """Scaled days, one start of scikit-learn's k-means, and the rebuilt series' error."""
    scaled = (frame - frame.min()) / (frame.max() - frame.min())
    days = scaled.to_numpy().reshape(frame.index.normalize().nunique(), -1)
    fit = KMeans(k, random_state=0).fit(days)
    return np.sqrt(np.square(fit.cluster_centers_[fit.labels_] - days).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--more", action="store_true")
    more = parser.parse_args().more
    year, opsd = read("series/tsam/testdata.csv"), read("series/opsd-2019/time_series_60min_singleindex_filtered.csv")
    theirs(year, 2), representative_days(year, 2)
    print(f"tsam {tsam.__version__}")
    for name, frame in (("tsam year", year), ("OPSD Germany", opsd.iloc[:, :4]), ("OPSD, all columns", opsd)):
        print(f"{name}: {frame.shape[1]} series, 10 days")
        table(frame, 10)
        targets(frame, 10, SEEDS)
    if more:
        house = read("meters/ausgrid/data_2011-2012.csv", "30min")
        uci = pd.read_csv(DATA / "meters/uci/household_power_consumption_hourly.csv", index_col=0, parse_dates=True)
        for name, frame, k in (
            ("tsam year", year, 4),
            ("tsam year", year, 40),
            ("OPSD, all columns", opsd, 25),
            ("Ausgrid house", house, 10),
            ("UCI house", whole(uci.loc["2007":"2009"]), 10),
            ("synthetic, ten years", synthetic(10, 4), 10),
            ("synthetic, one year", synthetic(1, 50), 10),
        ):
            print(f"{name}: {frame.shape[1]} series, {k} days")
            targets(frame, k, SEEDS[:2])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
