"""A forecast as CSV files and as a picture."""

from pathlib import Path
from typing import Any

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.text import as_spreadsheet_text, printable
from phasorwatch.studies import plots
from phasorwatch.studies.meters.power_factor.models import BASELINES, LAST_WEEK
from phasorwatch.studies.meters.power_factor.result import PowerFactorForecast

_MOST_DRAWN, _LONGEST_NAME = 15, 30
_BLUE, _RED, _GREEN = plots.COLOURS[:3]


def write_forecast(result: PowerFactorForecast, path: Path) -> None:
    _write(result.table(), path)


def write_windows(result: PowerFactorForecast, path: Path) -> None:
    _write(result.windows(), path)


def _write(table: Any, path: Path) -> None:
    table.isetitem(0, table.iloc[:, 0].map(as_spreadsheet_text))
    table.rename(columns=as_spreadsheet_text).to_csv(path, index=False, float_format="%.8g")


def plot(result: PowerFactorForecast, path: Path) -> None:
    figure = plots.new_figure(12, 8)
    axes = figure.subplot_mosaic([["history", "history"], ["scores", "forecast"]], height_ratios=(2, 3))
    _draw_history(axes["history"], result)
    _draw_scores(axes["scores"], result)
    _draw_forecast(axes["forecast"], result)
    plots.save(figure, path)


def _draw_history(axis: Any, result: PowerFactorForecast) -> None:
    trial, starts, lowest = result.trial, result.history.week_starts, result.history.lowest_day
    if len(lowest) == 1:
        axis.plot(starts[:-1], lowest[0], color="grey", linewidth=1, label="the week's lowest day")
        axis.axhline(result.threshold, color="black", linestyle="--", linewidth=1, label="threshold")
        for said, name, style in (
            (trial.is_low, "forecast low", {"color": _RED, "marker": "v"}),
            (~trial.is_low, "forecast not low", {"color": _BLUE, "marker": "o"}),
        ):
            weeks = trial.scored.week[said]
            axis.scatter(starts[weeks], lowest[0, weeks], s=16, zorder=3, label=name, **style)
        axis.set_ylabel("power factor")
    else:
        past = result.history.past
        happened = _weekly_mean(past.week, past.is_low, lowest.shape[1])
        expected = _weekly_mean(trial.scored.week, trial.probability, lowest.shape[1])
        axis.plot(starts[:-1], happened, color="grey", marker=".", label="happened")
        axis.plot(starts[:-1], expected, color=_RED, marker=".", label="forecast")
        axis.set_ylabel(f"share of meters under {result.threshold:g}")
    axis.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False)
    axis.set_title("Past weeks", loc="left")


def _weekly_mean(week: Ints, values: Floats | Bools, weeks: int) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.bincount(week, values, weeks) / np.bincount(week, minlength=weeks))


def _draw_scores(axis: Any, result: PowerFactorForecast) -> None:
    scores = dict(result.trial.scores)
    if result.protocol == "forward":
        scores["chosen beforehand"] = result.trial.chosen_scores
    colours = ["grey" if name in BASELINES else _BLUE if name in result.trial.scores else _GREEN for name in scores]
    bars = axis.barh([name.replace("_", " ") for name in scores], [s.f1 or 0 for s in scores.values()], color=colours)
    for bar, each in zip(bars, scores.values(), strict=True):
        axis.text(1.02, bar.get_center()[1], "-" if each.f1 is None else f"{each.f1:.3f}", va="center")
    axis.axvline(scores[LAST_WEEK].f1 or 0, color="black", linestyle="--", linewidth=1)
    axis.set(xlim=(0, 1), xlabel="F1")
    axis.set_title("Forward in time" if result.protocol == "forward" else "The paper's shuffled folds", loc="left")
    axis.invert_yaxis()


def _draw_forecast(axis: Any, result: PowerFactorForecast) -> None:
    forecast, start = result.forecast, result.history.week_starts[-1].date()
    if len(forecast) > _MOST_DRAWN:
        axis.hist(list(forecast.values()), np.linspace(0, 1, 21), color=_RED, edgecolor="white")
        axis.set_ylabel("meters")
    else:
        names = sorted(forecast, key=lambda name: -forecast[name])
        bars = axis.barh(range(len(names)), [forecast[name] for name in names], color=_RED)
        axis.bar_label(bars, fmt="{:.2f}", padding=3)
        axis.set_yticks(range(len(names)), [plots.literal(printable(name)[:_LONGEST_NAME]) for name in names])
        axis.set_ylim(max(len(names), _MOST_DRAWN // 2), -1)
    axis.set(xlim=(0, 1.1), xlabel=f"probability of a day under {result.threshold:g}")
    axis.set_title(f"The week from {start}", loc="left")
