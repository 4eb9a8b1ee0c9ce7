"""phasorwatch meters households"""

from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

from phasorwatch.cli.meters import shared
from phasorwatch.cli.options import JSON, SEED, Command, Option, choice, flag, names, number
from phasorwatch.cli.progress import progress_bar
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.households import settings as known


def _features(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(choice(*known.FEATURES), names(text))))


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
                "max_groups",
                "most groups that the silhouette may choose",
                number(2, known.MAX_K, whole=True),
                known.Settings.max_groups,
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
                "linkage",
                f"group hierarchically, and not by k-means: {', '.join(known.LINKAGES)}",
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
        "reading": shared.READING,
    },
    shared.FILES,
)


def run(arguments: Namespace) -> None:
    # Options are refused before any file is read.
    settings = known.Settings(**{name: getattr(arguments, name) for name in known.Settings.__dataclass_fields__})
    shared.check_outputs(arguments, ("out", "profiles"))

    from phasorwatch.studies.meters.households import output
    from phasorwatch.studies.meters.households.study import study

    readings = shared.read(arguments)
    with progress_bar("Grouping") as advance:
        found = study(readings, settings, advance)
    shared.finish(arguments, found, _lines, out=output.write_members, profiles=output.write_profiles, plot=output.plot)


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
    return lines + shared.reasons("Left out", result["left_out"])
