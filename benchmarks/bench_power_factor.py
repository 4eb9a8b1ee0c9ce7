"""Power-factor forecasts on the UCI house and on SimBench's load profiles, beside both baselines; and the time,
beside the script that one would write with pandas and scikit-learn.

Needs the recordings, and the simbench package for its data. The paper's protocol takes a few minutes a data set.
"""

import argparse
import importlib.util
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from measure import CpuClock, report, resident_mb
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from phasorwatch.studies.meters.power_factor.models import CLASSIFIERS
from phasorwatch.studies.meters.power_factor.study import SEARCH_TREES, forecast_power_factor
from phasorwatch.studies.meters.reading import read_meters

RECORDINGS = Path(os.environ.get("RECORDINGS", Path(__file__).resolve().parents[2] / "shared" / "data"))
THRESHOLD = 0.98


def uci():
    return read_meters([RECORDINGS / "meters/uci"], columns=["Global_active_power", "Global_reactive_power"]).frame


def simbench():
    """Its profiles are relative, so each is scaled by the first load that uses it in the complete grid."""
    folder = Path(importlib.util.find_spec("simbench").origin).parent / "networks/1-complete_data-mixed-all-0-sw"
    profiles = read_meters([folder / "LoadProfile.csv"]).frame
    loads = pd.read_csv(folder / "Load.csv", sep=";").drop_duplicates("profile").set_index("profile")
    return pd.DataFrame(
        {
            f"{name}.{unit}": profiles[f"{name}_{profile}"] * load[size]
            for name, load in loads.iterrows()
            for unit, profile, size in (("p_mw", "pload", "pLoad"), ("q_mvar", "qload", "qLoad"))
        }
    )


def fleet(meters):
    """A year of half-hours whose reactive share wanders from week to week. For timing only."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2025-01-01", periods=364 * 48, freq="30min")
    values = np.empty((2 * meters, len(times)), np.float32)
    for meter in range(meters):
        share = rng.uniform(0.1, 0.3) * np.exp(np.cumsum(rng.normal(0, 0.1, 52))).repeat(7 * 48)
        values[2 * meter] = rng.uniform(0.2, 2, len(times))
        values[2 * meter + 1] = values[2 * meter] * share * rng.uniform(0.5, 1.5, len(times))
    return pd.DataFrame(values.T, times, [f"m{meter}.{unit}" for meter in range(meters) for unit in ("kW", "kvar")])


def plain_script(frame):
    """The same features, ten classifiers, grids and tree counts, and six forward splits. It reports
    the score that it chose by: holding the choice out as well would take another search a block."""
    rows = []
    for real, reactive in zip(frame.columns[::2], frame.columns[1::2], strict=True):
        p, q = frame[real].abs(), frame[reactive].abs()
        factor, day_p, day_q = p / np.hypot(p, q), p.resample("D").sum(), q.resample("D").sum()
        low_days = (day_p / np.hypot(day_p, day_q) < THRESHOLD).resample("W").sum()
        weeks = [week.dropna() for _, week in factor.resample("W")]
        for at in range(3, len(weeks)):
            days, three = low_days.iloc[at - 3 : at].to_numpy(), pd.concat(weeks[at - 3 : at])
            row = [low_days.index[at], low_days.iloc[at] > 0, *(low_days.index[at].month == np.arange(1, 13))]
            row += [days.any(), *(days >= 1), *(days >= 2), *(days >= 3)]
            row += [(week < THRESHOLD).mean() for week in weeks[at - 3 : at]]
            for part in (three, weeks[at - 1]):
                row += [part.mean(), part.std(), part.min(), part.max(), *part.quantile([0.25, 0.75, 0.5])]
            rows.append(row)
    table = pd.DataFrame(rows).dropna().sort_values(0)
    inputs, truth, searches = table.iloc[:, 2:].to_numpy(float), table[1].to_numpy(bool), []
    for classifier in CLASSIFIERS.values():
        size = {"n_estimators": SEARCH_TREES} if "n_estimators" in classifier.published else {}
        pipeline = make_pipeline(StandardScaler(), classifier.estimator(**classifier.published | size))
        step = pipeline.steps[-1][0]
        grid = [{f"{step}__{key}": [value] for key, value in change.items()} for change in classifier.grid]
        with warnings.catch_warnings(action="ignore"):
            searches.append(GridSearchCV(pipeline, grid, scoring="f1", cv=TimeSeriesSplit(6)).fit(inputs, truth))
    return max(searches, key=lambda search: search.best_score_)


def show(name, result):
    found = result.to_dict()
    print(
        f"\n{name}, {found['protocol']}: {len(found['meters'])} meters, {found['windows']} windows, "
        f"{found['low_share']:.0%} low, {found['scored']['windows']} scored; chose {found['chosen']['name']}"
    )
    table = result.models.drop(columns="settings")
    if found["protocol"] == "forward":
        table.loc["chosen beforehand"] = [found["chosen"][score] for score in table.columns]
    print(table.round(3).to_string())
    if found["gain"]:
        print("gain in F1 over same as last week:", found["gain"], flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["scores", "fleet"], help="scores, paper or fleet")
    parser.add_argument("--meters", type=int, default=2000, help="size of the fleet")
    parser.add_argument("--trees", type=int, help="size of the ensembles under the paper's protocol")
    arguments = parser.parse_args()
    for name, load in (("UCI house", uci), ("SimBench", simbench)):
        if "scores" in arguments.parts:
            frame, clock = load(), CpuClock()
            with clock("ours"):
                result = forecast_power_factor(frame, THRESHOLD)
            with clock("plain"):
                plain_script(frame)
            show(name, result)
            report("forecast_power_factor", clock.seconds["ours"], "CPU s")
            report("pandas and GridSearchCV", clock.seconds["plain"], "CPU s")
        if "paper" in arguments.parts:
            show(name, forecast_power_factor(load(), THRESHOLD, protocol="paper", trees=arguments.trees))
    if "fleet" in arguments.parts:
        frame = fleet(arguments.meters)
        loaded_mb, began = resident_mb(), time.process_time()
        forecast_power_factor(frame, THRESHOLD)
        report(f"\n{arguments.meters:,} meters × a year of half-hours", time.process_time() - began, "CPU s")
        most_mb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3
        report("most memory beyond the caller's frame", most_mb - loaded_mb, "MB")


if __name__ == "__main__":
    main()
