"""phasorwatch inspect"""

import json
from argparse import Namespace
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from phasorwatch.cli import wiring
from phasorwatch.cli.logs import log
from phasorwatch.cli.progress import with_progress
from phasorwatch.producers.naming.conversion import NothingUnderstoodError
from phasorwatch.producers.recording import Recording
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing, printable
from phasorwatch.studies.inspection import describe, survey

_LIVE_S = 3.0
_MOST_LISTED = 40


def run(arguments: Namespace) -> None:
    if arguments.write_map and arguments.write_map.exists():
        raise InputError(f"{arguments.write_map} exists, and may hold your edits; name a new file")
    try:
        source = wiring.source(arguments)
    except NothingUnderstoodError as error:
        if not arguments.write_map:
            raise
        _write_map(arguments, [error.recording])
        return
    blocks = source.blocks(duration_s=arguments.duration or (_LIVE_S if source.is_live else None))
    report = survey(with_progress(blocks, lambda: source.progress, "reading"))
    report |= describe(source.understood) | {"notes": list(source.notes.lines.values())}
    if arguments.write_map:
        _write_map(
            arguments, [replace(recording, columns=conversion.columns) for recording, conversion in source.understood]
        )
    print(json.dumps(report) if arguments.json else "\n".join(_lines(report)))


def _write_map(arguments: Namespace, recordings: list[Recording]) -> None:
    Path(arguments.write_map).write_text(wiring.channel_map(arguments).to_toml(recordings), "utf-8")
    log.info("wrote %s; edit it, and pass it with --map", arguments.write_map)


def _lines(report: dict[str, Any]) -> list[str]:
    span = f"from {report['start']} to {report['end']}" if report["start"] else "of elapsed time"
    gaps = f"{report['gap_count']:,}, the longest {report['longest_gap_s']:.4g} s" if report["gap_count"] else "none"
    formats = ", ".join(dict.fromkeys(source["format"] for source in report["sources"]))
    lines = [
        f"Sources: {len(report['sources'])} ({formats})",
        f"Frames: {report['frames']:,} at {report['rate_fps']:g} frames/s, over {report['span_s']:,.3f} s {span}",
        f"Gaps: {gaps}",
        f"Buses: {report['buses']:,}",
    ]
    by_bus: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for channel in report["channels"]:
        by_bus[channel["bus"]].setdefault(channel["quantity"], channel)
    for bus, channels in list(by_bus.items())[:_MOST_LISTED]:
        lines.append(f"  {printable(bus)} (data in {report['coverage'].get(bus, 0):.1%} of the frames)")
        if len(by_bus) > 8:
            lines[-1] += f": {' '.join(channels)}"
            continue
        for quantity, channel in channels.items():
            level = "" if channel["level"] is None else f"{channel['level']:g} "
            in_pu = "" if channel["level_pu"] is None else f" = {channel['level_pu']:.2f} pu"
            lines.append(
                f"    {quantity:<8} {level + (channel['unit'] or '') + in_pu:<24} from {printable(channel['column'])}"
            )
    if len(by_bus) > _MOST_LISTED:
        lines.append(f"  and {len(by_bus) - _MOST_LISTED:,} more; --json lists all")
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    for column in report["ignored"]:
        reasons[column["reason"]][column["column"] or "(no name)"] = None
    lines += [f"Ignored, {reason}: {listing(list(columns))}" for reason, columns in reasons.items()]
    return lines + [f"Note: {printable(note)}" for note in report["notes"]]
