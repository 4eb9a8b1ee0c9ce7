"""Representative days as CSV files and plots."""

from pathlib import Path

import numpy as np
import pandas as pd

from phasorwatch.stream.text import as_spreadsheet_text, printable
from phasorwatch.studies import plots
from phasorwatch.studies.meters.days.result import RepresentativeDays

_MOST_SERIES = 8  # rows of one figure that can still be read
_MOST_IN_LEGEND = 30
_MOST_BACKGROUND_DAYS = 400
_LINES = ("-", "--", ":", "-.")


def write_profiles(result: RepresentativeDays, path: Path) -> None:
    """A row for each interval of each representative."""
    keys = result.days.loc[np.repeat(range(result.k), len(result.times))].reset_index()
    clock = (pd.Timestamp(0) + result.times).strftime("%H:%M:%S")
    keys["time"] = np.tile(clock, result.k)
    profiles = result.profiles.reset_index(drop=True).rename(columns=as_spreadsheet_text)
    pd.concat([keys, profiles], axis=1).to_csv(path, index=False)


def write_assignment(result: RepresentativeDays, path: Path) -> None:
    table = result.assignment.reset_index()
    table["representative_date"] = result.data.dates[result.sources[result.labels]]
    table.to_csv(path, index=False)


def plot_days(result: RepresentativeDays, path: Path) -> None:
    """For each series, the representatives over the real days, and the two duration curves."""
    names, weights = result.data.names, result.weights
    shown = min(len(names), _MOST_SERIES)
    figure = plots.new_figure(12, max(4.5, 0.8 + 2.2 * shown))
    hours = np.linspace(0, 24, len(result.times) + 1)
    middles = (hours[:-1] + hours[1:]) / 2
    background = result.data.values[:: -(-len(result.labels) // _MOST_BACKGROUND_DAYS)]
    rows = figure.subplots(shown, 2, squeeze=False, sharey="row", sharex="col")
    for series, (left, right) in enumerate(rows):
        left.plot(middles, background[:, series].T, color="0.88", linewidth=0.4)
        for day, date in enumerate(result.days["date"]):
            left.plot(
                middles,
                result.values[day, series],
                color=plots.style(day)["color"],
                linestyle=_LINES[day // len(plots.COLOURS) % len(_LINES)],
                linewidth=0.8 + 1.6 * weights[day] / weights.max(),
                marker="." if len(middles) == 1 else None,
                label=f"{date:%Y-%m-%d} × {weights[day]}" + ", extreme" * bool(result.extremes[day]),
            )
        left.set_title(plots.literal(printable(names[series])), loc="left", fontsize=10)
        real, rebuilt = result.duration_curves(series)
        percent = np.linspace(0, 100, len(real))
        right.plot(percent, real, color="0.65", linewidth=3, label="all days")
        right.plot(percent, rebuilt, color=plots.COLOURS[0], linewidth=1.2, label="representative days")
        error = result.errors["duration_rmse"].iloc[series]
        verdict = "constant" if np.isnan(error) else f"off by {error:.2%} of the range"
        right.set_title(f"Duration curve, {verdict}", loc="left", fontsize=10)
    rows[-1, 0].set(xlabel="hour of the day", xlim=(0, 24), xticks=range(0, 25, 3))
    rows[-1, 1].set(xlabel="share of the time, %")
    rows[0, 1].legend(frameon=False)
    if result.k <= _MOST_IN_LEGEND:
        handles = rows[0, 0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside lower center", ncols=6, frameon=False, fontsize=9)
    part = f"; the first {shown} of {len(names):,} series" * (shown < len(names))
    figure.suptitle(f"{result.k} days for {len(result.labels):,}: {result.method}, {result.representation}{part}")
    plots.save(figure, path)


def plot_elbow(result: RepresentativeDays, path: Path) -> None:
    figure = plots.new_figure(7, 4.2)
    axes = figure.subplots()
    axes.plot(list(result.elbow), list(result.elbow.values()), **plots.style(0), markersize=4, label="centroids")
    chosen = f"the result: {result.k} days, {result.representation}"
    axes.plot(result.k, result.rmse, color=plots.COLOURS[1], marker="D", markersize=8, linestyle="", label=chosen)
    axes.set(xlabel="representative days", ylabel="RMSE, as a share of the range", title=f"Elbow of {result.method}")
    axes.set_ylim(bottom=0)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend(frameon=False)
    plots.save(figure, path)
