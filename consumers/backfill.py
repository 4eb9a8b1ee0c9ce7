"""The same metrics as a scrape, with an archive's own time stamps, as OpenMetrics text for promtool to load."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TextIO

from prometheus_client.metrics_core import Metric
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.registry import Collector

from phasorwatch.consumers.loop import Loop
from phasorwatch.consumers.metrics import stream_metrics
from phasorwatch.consumers.snapshot import StreamSnapshot
from phasorwatch.stream.block import Block
from phasorwatch.stream.errors import InputError


class _Moment(Collector):
    """Times of arrival mean nothing in an archive, so they become times of measurement."""

    def __init__(self, stream: StreamSnapshot) -> None:
        self.time_s = round(stream.next_ns / 1e9, 3)
        last_events = {kind: (event.onset_ns / 1e9, event) for kind, (_, event) in stream.last_events.items()}
        self._stream = replace(stream, data_at=self.time_s, last_events=last_events)

    def collect(self) -> Iterator[Metric]:
        return stream_metrics([self._stream])


def backfilling(loop: Loop, blocks: Iterable[Block | None], step_s: float, file: TextIO) -> Iterator[Block | None]:
    """Passes the blocks on to the loop, cut at each step, and writes the file when they end."""
    # OpenMetrics wants each series in one piece. A temporary database sorts them without holding them in memory.
    with closing(sqlite3.connect("")) as spool:
        spool.execute("CREATE TABLE lines (family INTEGER, series TEXT, time REAL, value TEXT)")
        headers: dict[int, list[str]] = {}
        for whole in blocks:
            if whole is None:
                yield None
                continue
            if not whole.layout.dated:
                raise InputError("--openmetrics needs dates, and these files have only elapsed time")
            step, start = whole.layout.frames_in(step_s), 0
            while start < len(whole):
                block = whole.slice(start, start + step - (whole.first_frame + start) % step)
                start += len(block)
                yield block
                if (block.end_frame % step == 0 or block.final) and (
                    stream := loop.watches[block.run.stream].snapshot()
                ):
                    spool.executemany("INSERT INTO lines VALUES (?, ?, ?, ?)", _rows(_Moment(stream), headers))
        for family, series, time_s, value in spool.execute("SELECT * FROM lines ORDER BY family, series, time"):
            file.writelines(headers.pop(family, ()))
            file.write(f"{series} {value} {time_s:.3f}\n")
        file.write("# EOF\n")


def _rows(moment: _Moment, headers: dict[int, list[str]]) -> Iterator[tuple[int, str, float, str]]:
    family = 0
    for line in generate_latest(moment).decode().split("\n")[:-2]:  # type: ignore[no-untyped-call]
        if line.startswith("# HELP"):
            family += 1
            headers[family] = []
        if line.startswith("#"):
            headers[family].append(line + "\n")
        else:
            series, _, value = line.rpartition(" ")
            yield family, series, moment.time_s, value
