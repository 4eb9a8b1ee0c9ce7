"""phasorwatch analyze"""

import json
from argparse import Namespace
from collections import Counter
from functools import partial
from pathlib import PurePath
from typing import Any

from phasorwatch.cli import wiring
from phasorwatch.cli.progress import with_progress
from phasorwatch.consumers import wording
from phasorwatch.consumers.loop import Loop
from phasorwatch.consumers.trends import Trends
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing, printable
from phasorwatch.studies.plots import check_output

_MOST_LISTED = 50


def run(arguments: Namespace) -> None:
    check_output(arguments.report, ".html", ".htm")
    source = wiring.source(arguments)
    stop = wiring.Stop()
    loop = Loop(wiring.monitor_maker(arguments, keep_events=True), stop)
    loop.make_trends = partial(Trends, whole=True) if arguments.report else None
    blocks = with_progress(source.ticking_blocks(arguments.duration), lambda: source.progress, "analysing")
    if arguments.openmetrics:
        from phasorwatch.consumers.backfill import backfilling

        with arguments.openmetrics.open("w", encoding="utf-8", newline="") as file:
            loop.run(backfilling(loop, blocks, arguments.openmetrics_step_s, file))
    else:
        loop.run(blocks)
    if stop.is_set() and not source.is_live:
        raise KeyboardInterrupt
    watch = loop.watches.get(arguments.stream)
    if watch is None or not watch.monitor.frames:
        raise InputError(f"{', '.join(arguments.sources[:3])}: there is not one value in the data")
    watch.monitor.finish()
    summary = watch.monitor.summary()
    summary["notes"] += source.notes.lines.values()
    if arguments.report and (stream := watch.snapshot()):
        from phasorwatch.consumers.web.report import report

        title = listing([PurePath(source).name for source in arguments.sources], 3)
        arguments.report.write_text(report(title, stream, watch.monitor.events, summary["notes"]), "utf-8")
    print(json.dumps(summary) if arguments.json else "\n".join(_lines(summary)))


def _lines(summary: dict[str, Any]) -> list[str]:
    events = summary["events"]
    counts = ", ".join(f"{count:,} {kind}" for kind, count in Counter(event["kind"] for event in events).most_common())
    chosen = {id(event) for event in sorted(events, key=wording.by_severity)[:_MOST_LISTED]}
    buses = "bus" if summary["buses"] == 1 else "buses"
    lines = [
        f"{summary['frames']:,} frames of {summary['buses']:,} {buses} at {summary['rate_fps']:g} frames/s",
        f"Events: {counts or 'none'}",
        *(wording.event_line(event) for event in events if id(event) in chosen),
    ]
    if len(events) > _MOST_LISTED:
        lines.append(f"  and {len(events) - _MOST_LISTED:,} milder ones; --json lists all")
    if summary["clustering"] and summary["clustering"]["k"]:
        lines += wording.area_lines(summary["clustering"])
    return lines + [f"Note: {printable(note)}" for note in summary["notes"]]
