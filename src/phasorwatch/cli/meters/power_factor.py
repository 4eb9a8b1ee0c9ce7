"""phasorwatch meters power-factor"""

from argparse import Namespace
from pathlib import Path
from typing import Any

from phasorwatch.cli.meters import shared
from phasorwatch.cli.options import JSON, SEED, Command, Option, choice, names, number
from phasorwatch.cli.progress import progress_bar
from phasorwatch.stream.text import listing, printable

_SIGNIFICANCE = 0.05  # the paper's

COMMAND = Command(
    "forecast which meters will have a day of low power factor",
    {
        "options": (
            Option("threshold", "a day with a power factor under this is low", number(0, 1), 0.98),
            Option(
                "day_rule",
                "a day's power factor: that of its energy, the mean of its intervals, or the lowest of them",
                choice("energy", "mean", "lowest"),
                "energy",
                "RULE",
            ),
            Option(
                "protocol",
                "score forward in time, or on the paper's shuffled folds with its 5×2cv t-test",
                choice("forward", "paper"),
                "forward",
                "forward|paper",
            ),
            Option(
                "search",
                "search a grid of settings, or take the paper's; by default grid when forward, else none",
                choice("grid", "none"),
                metavar="grid|none",
            ),
            Option("classifiers", "try only these, such as random_forest,logistic_regression", names, (), "A,B"),
            Option(
                "trees",
                "size of each ensemble; by default 50 in the forward search, else the paper's 1,000 and 2,000",
                number(1, 10_000, whole=True),
                metavar="N",
            ),
            SEED,
        ),
        "reading": (
            *shared.READING,
            Option("attributes", "table with a row for each meter, such as its floor area", Path, metavar="FILE"),
            Option("attribute_columns", "the attributes to use; by default all", names, (), "A,B"),
        ),
        "output": (
            JSON,
            Option("out", "write each meter's forecast", Path, metavar="FILE.csv"),
            Option("windows", "write each window's features and outcome", Path, metavar="FILE.csv"),
            Option("plot", "draw the past, the scores and the forecast, as .png, .svg or .pdf", Path, metavar="FILE"),
        ),
    },
    shared.FILES,
)


def run(arguments: Namespace) -> None:
    from phasorwatch.studies.meters.power_factor import output
    from phasorwatch.studies.meters.power_factor.study import forecast_power_factor

    shared.check_outputs(arguments, ("out", "windows"))
    readings = shared.read(arguments)
    with progress_bar("Trying models") as advance:
        result = forecast_power_factor(
            readings,
            arguments.threshold,
            columns=arguments.columns,
            attributes=arguments.attributes,
            attribute_columns=arguments.attribute_columns,
            day_rule=arguments.day_rule,
            protocol=arguments.protocol,
            search=arguments.search,
            classifiers=arguments.classifiers,
            trees=arguments.trees,
            seed=arguments.seed,
            on_progress=advance,
        )
    shared.finish(arguments, result, _lines, out=output.write_forecast, windows=output.write_windows, plot=output.plot)


def _lines(found: dict[str, Any]) -> list[str]:
    meters, scored, is_forward = found["meters"], found["scored"], found["protocol"] == "forward"
    first = next(iter(meters.values()))
    rows = found["models"] + [{**found["chosen"], "name": "chosen beforehand"}] * is_forward
    return [
        f"Meters: {len(meters):,}, {'such as ' * (len(meters) > 1)}real {listing(first['real'])} "
        f"with reactive {listing(first['reactive'])}",
        *([f"Attributes: {listing(found['attributes'])}"] if found["attributes"] else []),
        f"Of {found['windows']:,} weeks to learn from, {found['low_share']:.0%} had a day under {found['threshold']:g}",
        f"Scores {'forward in time' if is_forward else 'on shuffled folds'}, on {scored['windows']:,} weeks "
        f"that began from {scored['first_week']} to {scored['last_week']}:",
        f"  {'':<22}" + "".join(f"{head:>10}" for head in ("accuracy", "F1", "F2", "Brier")),
        *(
            f"  {row['name']:<22}"
            + "".join(f"{'-' if row[k] is None else f'{row[k]:.3f}':>10}" for k in ("accuracy", "f1", "f2", "brier"))
            for row in rows
        ),
        *([_verdict(found)] if is_forward else _t_test_lines(found)),
        *_forecast_lines(found),
    ]


def _verdict(found: dict[str, Any]) -> str:
    gain, rival = found["gain"], '"same as last week"'
    if gain is None:
        return f"No scored week had a low day, so the choice cannot be compared with {rival}"
    if gain["low"] is None:
        return f"Too few weeks were scored to say whether the choice beats {rival}: F1 {gain['f1']:+.3f}"
    outcome = "beats" if found["beats_last_week"] else "loses to" if gain["high"] < 0 else "is not shown to beat"
    interval = f"95% interval {gain['low']:+.3f} to {gain['high']:+.3f}"
    return f"The choice {outcome} {rival}: F1 {gain['f1']:+.3f} ({interval})"


def _t_test_lines(found: dict[str, Any]) -> list[str]:
    chosen, tests = found["chosen"]["name"], found["t_tests"]
    lines = [f"5×2cv paired t-test of {chosen}'s F1 (* is p < {_SIGNIFICANCE}; --json has all {len(tests)} pairs):"]
    for test in tests:
        if chosen in (test["first"], test["second"]):
            other, sign = (test["second"], 1) if chosen == test["first"] else (test["first"], -1)
            outcome = (
                "no variance between folds"
                if test["t"] is None
                else f"t {sign * test['t']:+6.2f}  p {test['p']:.3f}{' *' * (test['p'] < _SIGNIFICANCE)}"
            )
            lines.append(f"  against {other:<22}{outcome}")
    return [*lines, "Shuffled folds share weeks between training and test, so these are not the scores of a forecast"]


def _forecast_lines(found: dict[str, Any]) -> list[str]:
    ranked = sorted(found["forecast"].items(), key=lambda item: -item[1])
    width = max(map(len, found["meters"]))
    return [
        f"Probability of a low day in the week from {found['week_start']}, by {found['chosen']['name']}:",
        *shared.first_rows([f"  {printable(name):<{width}}  {probability:.2f}" for name, probability in ranked]),
        *shared.reasons("Not forecast", found["not_forecast"]),
    ]
