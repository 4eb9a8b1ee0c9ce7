"""phasorwatch topology"""

import json
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from phasorwatch.cli import wiring
from phasorwatch.cli.progress import progress_bar
from phasorwatch.stream.text import listing, printable
from phasorwatch.studies.topology.identify import identify_topology

_MOST_LISTED = 60


def run(arguments: Namespace) -> None:
    with progress_bar("reading") as advance:
        topology = identify_topology(
            arguments.sources,
            base_mva=arguments.base_mva,
            window_s=arguments.window_s,
            duration_s=arguments.duration,
            channel_map=wiring.channel_map(arguments),
            on_progress=advance,
        )
    report = topology.to_dict(arguments.tie_lines or (), arguments.k, arguments.seed)
    print(json.dumps(report) if arguments.json else "\n".join(map(printable, _lines(report))))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    edges, zones = report["edges"], report["zones"]
    yield (
        f"Lines: {len(edges):,} between {report['buses']:,} buses, "
        f"from {report['observations']:,} observations of {report['window_s']:.3g} s"
    )
    yield f"Susceptances, in per unit on {report['base_mva']:g} MVA:"
    names = [f"{edge['from']} - {edge['to']}" for edge in edges[:_MOST_LISTED]]
    for name, edge in zip(names, edges, strict=False):
        value = "unknown" if edge["susceptance"] is None else f"{edge['susceptance']:.4g}"
        error = "" if edge["standard_error"] is None else f" ± {edge['standard_error']:g}"
        yield f"  {name:<{max(map(len, names))}} {value:>10}{error}"
    if len(edges) > _MOST_LISTED:
        yield f"  and {len(edges) - _MOST_LISTED:,} more; --json lists all"
    if zones:
        score = "" if zones["silhouette"] is None else f", silhouette {zones['silhouette']:.2f}"
        yield f"Zones: {zones['k']}, by distance to the tie-lines {listing(zones['tie_lines'])}{score}"
        for zone in range(zones["k"]):
            yield f"  {zone}: {listing([bus for bus, label in zones['labels'].items() if label == zone])}"
    yield from (f"Note: {note}" for note in report["notes"])
