"""Lets recorded or simulated blocks through at the speed at which they were measured, or a multiple of it."""

import time
from collections.abc import Iterable, Iterator

from phasorwatch.stream.block import Block

_BLOCK_WALL_S, _LONGEST_BLOCK_S = 0.1, 1.0
_LONGEST_GAP_WALL_S = 5.0  # a gap of days in an archive is not sat through
_NAP_S = 0.2


def block_seconds_at(speed: float) -> float:
    """Short blocks keep the delay low in real time, and long ones are cheaper flat out."""
    return min(_LONGEST_BLOCK_S, _BLOCK_WALL_S * max(speed, 1)) if speed else _LONGEST_BLOCK_S


def paced(blocks: Iterable[Block], speed: float, block_s: float | None = None) -> Iterator[Block | None]:
    """Speed 0 is flat out. While it waits it yields None, so that the caller stays responsive."""
    due, last_end_ns = time.monotonic(), None
    for whole in blocks:
        layout = whole.layout
        for block in whole.split(layout.frames_in(block_s or block_seconds_at(speed))):
            if speed:
                gap_s = 0 if last_end_ns is None else max(0, layout.time_ns(block.first_frame) - last_end_ns) / 1e9
                due = time.monotonic() if last_end_ns is None else due
                due += min(gap_s / speed, _LONGEST_GAP_WALL_S) + len(block) / layout.rate_fps / speed
                last_end_ns = layout.time_ns(block.end_frame)
                while (early_s := due - time.monotonic()) > 0:
                    time.sleep(min(early_s, _NAP_S))
                    if early_s > _NAP_S:
                        yield None
            yield block
