"""phasorwatch meters days"""

from argparse import Namespace
from pathlib import Path
from typing import Any

from phasorwatch.cli.meters import shared
from phasorwatch.cli.options import JSON, SEED, Command, Option, choice, number
from phasorwatch.cli.progress import progress_bar
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing, printable

COMMAND = Command(
    "choose representative days of several series",
    {
        "options": (
            Option("k", "number of days, with the extreme ones; by default the elbow", number(1, 500, True), None, "N"),
            Option(
                "method",
                "kmeans, gmm (Gaussian mixture), dbscan or hierarchical",
                choice("kmeans", "gmm", "dbscan", "hierarchical"),
                "kmeans",
                "NAME",
            ),
            Option(
                "representation",
                "centroid, real (days as they were), or duration (keeps duration curves, peaks and totals)",
                choice("centroid", "real", "duration"),
                "centroid",
                "NAME",
            ),
            Option(
                "extreme",
                "keep a day as it was: max, min, max-total or min-total, of one series or of each; may be repeated",
                default=(),
                metavar="KIND[:SERIES]",
                many=True,
            ),
            Option(
                "scaling", "weigh series by range or standard deviation", choice("range", "standard"), "range", "BY"
            ),
            Option("eps", "DBSCAN's radius, as an RMS difference of scaled days; by default it is chosen", number(0)),
            Option("core_days", "days within the radius that make a DBSCAN core", number(1, 1000, whole=True), 5, "N"),
            SEED,
        ),
        "reading": (
            *shared.READING,
            Option("fill_hours", "longest gap to interpolate; days with longer ones are left out", number(0, 23), 2.0),
        ),
        "output": (
            JSON,
            Option("out", "write the days' profiles and weights", Path, metavar="FILE.csv"),
            Option("assignment", "write each date's representative", Path, metavar="FILE.csv"),
            Option("plot", "draw the days and duration curves, as .png, .svg or .pdf", Path, metavar="FILE"),
            Option("elbow", "draw the error against the number of days", Path, metavar="FILE"),
        ),
    },
    shared.FILES,
)


def run(arguments: Namespace) -> None:
    from phasorwatch.studies.meters.days import output
    from phasorwatch.studies.meters.days.study import representative_days

    shared.check_outputs(arguments, ("out", "assignment"), ("plot", "elbow"))
    if arguments.elbow and arguments.eps is not None:
        raise InputError("--eps fixes the number of days, so there is no elbow to draw")
    readings = shared.read(arguments)
    with progress_bar("Grouping days") as advance:
        result = representative_days(
            readings,
            arguments.k,
            method=arguments.method,
            representation=arguments.representation,
            extremes=arguments.extreme,
            scaling=arguments.scaling,
            fill_hours=arguments.fill_hours,
            min_coverage=0.0 if arguments.columns else 0.5,  # a series that was asked for is not dropped for its gaps
            eps=arguments.eps,
            core_days=arguments.core_days,
            elbow=arguments.elbow is not None,
            seed=arguments.seed,
            on_progress=advance,
        )
    shared.finish(
        arguments,
        result,
        lambda found: _lines(found, chosen=arguments.k is None),
        out=output.write_profiles,
        assignment=output.write_assignment,
        plot=output.plot_days,
        elbow=output.plot_elbow,
    )


def _lines(found: dict[str, Any], chosen: bool) -> list[str]:
    dates, days = list(found["assignment"]), found["days"]
    how = f", eps {found['eps']:.3g}" if found["eps"] is not None else ", k by the elbow" if chosen else ""
    return [
        f"{len(found['series']):,} series, {len(dates):,} whole days from {dates[0]} to {dates[-1]}, "
        f"{found['readings_per_day']} readings a day",
        f"Representative days: {found['k']} ({found['method']}, {found['representation']}{how})",
        *shared.first_rows([_day_line(index, day) for index, day in enumerate(days)]),
        f"RMSE as a share of the range: {found['rmse']:.4f}; of the duration curves: {found['duration_rmse']:.4f}",
        *_series_lines(found["series"]),
    ]


def _day_line(index: int, day: dict[str, Any]) -> str:
    return f"  {index:>3}  {day['date']}  weight {day['weight']:>4}  {listing(day['extreme'], 4)}".rstrip()


def _series_lines(series: dict[str, dict[str, Any]]) -> list[str]:
    width = max(len(name) for name in ("series", *series))
    lines = []
    for name, row in series.items():
        errors = ["-" if row[key] is None else f"{row[key]:.4f}" for key in ("rmse", "duration_rmse")]
        kept = [f"{row[f'represented_{key}'] / row[key]:.1%}" if row[key] > 0 else "-" for key in ("peak", "total")]
        lines.append(f"  {printable(name):<{width}}" + "".join(f"{cell:>12}" for cell in errors + kept))
    heads = "".join(f"{head:>12}" for head in ("RMSE", "duration", "peak kept", "total kept"))
    return [f"  {'series':<{width}}{heads}", *shared.first_rows(lines)]
