"""The waveforms of a wide-area event: a few named series at the rate of the ticks."""

from collections.abc import Mapping

import numpy as np

from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.block import Block, Layout
from phasorwatch.stream.wide.ticks import tick_frames

TRACE_S = 60  # the start of a longer event


def trace_block(layout: Layout, first_tick: int, quantity: str, series: Mapping[str, Floats]) -> Block:
    rate_fps = layout.rate_fps / tick_frames(layout)
    own = Layout.of([(name, quantity) for name in series], rate_fps, origin_ns=layout.origin_ns, dated=layout.dated)
    values = np.column_stack(list(series.values()))[:, None]
    known = np.flatnonzero(~np.isnan(values).all(axis=(1, 2)))
    start, stop = (int(known[0]), int(known[-1]) + 1) if len(known) else (0, 1)
    return Block(own, first_tick + start, values[start:stop], np.zeros((stop - start, len(series)), np.uint8))


def extend(trace: Floats, position: int, news: Floats) -> None:
    """Writes news at this position along the first axis, as far as there is room."""
    room = trace[max(position, 0) : max(position + len(news), 0)]
    room[:] = news[max(-position, 0) :][: len(room)]
