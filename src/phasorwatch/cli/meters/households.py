"""phasorwatch meters households"""

import json
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

from phasorwatch.cli.meters import files
from phasorwatch.cli.options import JSON, SEED, TIMES, Command, Option, choice, flag, names, number
from phasorwatch.stream.text import listing, printable
from phasorwatch.studies.meters.households import settings as known


def _words(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names(text)))


def _features(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(choice(*known.FEATURES), _words(text))))


def _weights(text: str) -> tuple[float, ...]:
    return tuple(map(number(0), text.split(",")))


COMMAND = Command(
    "group households by their load profiles",
    {
        "options": (
            Option(
                "k",
                "number of groups; by default the silhouette decides",
                number(1, known.MAX_K, whole=True),
                metavar="N",
            ),
            Option(
                "max_k",
                "most groups that the silhouette may choose",
                number(2, known.MAX_K, whole=True),
                known.Settings.max_k,
                "N",
            ),
            Option("out", "write each household's group", Path, metavar="FILE.csv"),
            Option("profiles", "write each group's typical day", Path, metavar="FILE.csv"),
            Option("plot", "draw the typical days, and any dendrogram, as .png, .svg or .pdf", Path, metavar="FILE"),
            SEED,
            JSON,
        ),
        "method": (
            Option(
                "features",
                f"what is compared, by default the profile: {', '.join(known.FEATURES)}",
                _features,
                (),
                "A,B",
            ),
            Option("distance", ", ".join(known.DISTANCES), choice(*known.DISTANCES), known.Settings.distance, "NAME"),
            Option(
                "method",
                "kmeans or hierarchical; by default kmeans where it applies",
                choice(*known.METHODS),
                metavar="NAME",
            ),
            Option(
                "linkage",
                f"of the hierarchical method: {', '.join(known.LINKAGES)}",
                choice(*known.LINKAGES),
                metavar="NAME",
            ),
            Option(
                "weights",
                "of the weighted distance, for each kind of feature or each number; by default 1/variance",
                _weights,
                (),
                "X,Y",
            ),
            Option(
                "lags",
                "of the correlations, or the autoregression's order",
                number(0, known.MAX_LAGS, whole=True),
                metavar="N",
            ),
            Option("keep_size", "compare readings as they are, not over each household's mean", flag, False),
        ),
        "input": (Option("columns", "only these columns or meters", _words, (), "A,B"), *TIMES),
    },
    {"dest": "files", "nargs": "+", "metavar": "FILE", "help": "meter files or folders"},
)


def run(arguments: Namespace) -> None:
    from phasorwatch.cli.progress import progress_bar
    from phasorwatch.studies import plots

    # Options are refused before any file is read.
    settings = known.Settings(**{name: getattr(arguments, name) for name in known.Settings.__dataclass_fields__})
    plots.check_output(arguments.out, ".csv")
    plots.check_output(arguments.profiles, ".csv")
    plots.check_plot(arguments.plot)

    from phasorwatch.studies.meters.households.study import study

    readings = files.read(arguments)
    with progress_bar("Grouping") as advance:
        found = study(readings, settings, advance)
    if arguments.out:
        found.write_members(arguments.out)
    if arguments.profiles:
        found.write_profiles(arguments.profiles)
    if arguments.plot:
        from phasorwatch.studies.meters.households.plot import plot

        plot(found, arguments.plot)
    result = found.to_dict()
    print(json.dumps(result) if arguments.json else "\n".join(_lines(result)))


def _lines(result: dict[str, Any]) -> list[str]:
    members = defaultdict(list)
    for household, cluster in result["labels"].items():
        members[cluster].append(household)
    score = "" if result["silhouette"] is None else f", silhouette {result['silhouette']:.2f}"
    method = f"{result['linkage']} linkage" if result["linkage"] else "k-means++"
    lines = [
        f"{len(result['labels']):,} households in {result['k']} group{'s' * (result['k'] > 1)}{score}",
        f"Compared by {', '.join(result['features'])}; {result['distance']} distance; {method}",
    ]
    for each in result["clusters"]:
        peak = f", peak at {each['peak_time']} of {max(each['shape']):.1f} times the mean" * (len(each["shape"]) > 1)
        lines += [
            f"  cluster {each['cluster']}: {each['households']:,}, mean reading {each['mean_reading']:.3g}{peak}",
            f"    {listing(members[each['cluster']], 8)}",
        ]
    if result["short_histories"]:
        lines.append(f"Short histories, each put in the nearest group: {listing(result['short_histories'])}")
    if result["left_out"]:
        lines.append(f"Left out: {listing([f'{name} ({why})' for name, why in result['left_out'].items()])}")
    counts = [f"{name.replace('_', ' ')} {count:,}" for name, count in result["counts"].items() if count]
    return [
        *lines,
        f"Input: {', '.join(counts) or 'nothing missing or repeated'}",
        *(f"Note: {printable(note)}" for note in result["notes"]),
    ]
