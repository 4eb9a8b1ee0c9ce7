"""phasorwatch events"""

import csv
import itertools
import json
import sys
from argparse import Namespace
from typing import Any

from phasorwatch.consumers.queries import Filter, read_event, read_events, read_latest
from phasorwatch.consumers.wording import event_line
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import as_spreadsheet_text

_COLUMNS = (
    "id stream kind start offset_s duration_s ongoing bus buses deviation min_voltage_ratio max_voltage_ratio "
    "likelihood fault_type phases confidence ratio_a ratio_b ratio_c location areas cause "
    "extreme_hz rocof_hz_s frequency_hz damping_ratio amplitude_deg difference_hz angle_deg"
).split()


def run(arguments: Namespace) -> None:
    if arguments.state is None or (arguments.json and arguments.csv):
        raise InputError("events needs --state DIR, and at most one of --json and --csv")
    if arguments.waveform:
        _write_waveform(arguments)
        return
    if arguments.kind:
        from phasorwatch.stream.events import Kind

        if unknown := {kind.lower() for kind in arguments.kind} - set(Kind):
            raise InputError(f"unknown kind {min(unknown)!r}; use one of {', '.join(Kind)}")
    folder, chosen = arguments.state, Filter(arguments.stream, [kind.lower() for kind in arguments.kind])
    events = iter(read_latest(folder, chosen, arguments.last)[0]) if arguments.last else read_events(folder, chosen)
    events = itertools.chain(list(itertools.islice(events, 1)), events)  # any error comes before any output
    if arguments.json:
        print("[", end="")
        sys.stdout.writelines(f"{',' * bool(count)}\n{json.dumps(event)}" for count, event in enumerate(events))
        print("\n]")
    elif arguments.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(itertools.chain([_COLUMNS], map(_row, events)))
    else:
        sys.stdout.writelines(f"{event_line(event)}\n" for event in events)


def _write_waveform(arguments: Namespace) -> None:
    from phasorwatch.producers.files.native import write_table
    from phasorwatch.stream.codec import decode

    if arguments.out is None:
        raise InputError("--waveform needs --out FILE.csv or FILE.parquet")
    event, waveform = read_event(arguments.state, arguments.waveform) or (None, None)
    if waveform is None:
        why = "it has none, is still open, or is past their retention" if event else "there is no such event"
        raise InputError(f"no waveforms for {arguments.waveform!r}: {why}")
    block = decode(waveform)
    write_table([block], arguments.out, with_flags=bool(block.flags.any()))


def _row(event: dict[str, Any]) -> list[Any]:
    event.update(zip(("ratio_a", "ratio_b", "ratio_c"), event.get("ratios") or (), strict=False))
    for name in ("buses", "areas"):
        event[name] = ";".join(map(as_spreadsheet_text, map(str, event.get(name, ()))))
    return [as_spreadsheet_text(cell) if type(cell) is str else cell for cell in map(event.get, _COLUMNS)]
