"""Holds samples until the caller says that their time is complete, then cuts them into blocks.

The stream runs at its fastest feed's rate, and a slower feed's sample holds for its own period. Only the
frames that are asked for are ever allocated, so a gap costs nothing.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.alignment.feed import FLAGS, Feed, Samples
from phasorwatch.stream.arrays import Floats, Ints, kernel
from phasorwatch.stream.block import Block, Layout, Run
from phasorwatch.stream.errors import InputError

_MOST_REPEATED_S = 3.0  # of consecutive frames with new values; a leap second repeats one
_TILE_ROWS = 256
_LONGEST_HOLD_S = 1.0  # of an uneven feed's row


@dataclass
class _Piece:
    feed: Feed
    first: Ints
    stop: Ints
    """For each row, the frames that it fills."""
    values: Floats


class _Placement:
    """Where each channel of a feed goes in a block."""

    def __init__(self, feed: Feed, layout: Layout, wrap_angles: bool) -> None:
        buses, plane = len(layout.buses), {name: index for index, name in enumerate(layout.quantities)}
        measured = [channel for channel in feed.channels if channel.quantity != FLAGS]
        measured.sort(key=lambda channel: plane[channel.quantity] * buses + layout.bus_index[channel.bus])
        self.columns = np.array([channel.column for channel in measured], np.int64)
        self.cells = np.array(
            [plane[each.quantity] * buses + layout.bus_index[each.bus] for each in measured], np.int64
        )
        self.scales = np.array([channel.scale for channel in measured], float)
        self.wraps = np.array([wrap_angles and channel.quantity.endswith("_ang") for channel in measured], bool)
        flags = [each for each in feed.channels if each.quantity == FLAGS and each.bus in layout.bus_index]
        self.flags = np.array([(each.column, layout.bus_index[each.bus]) for each in flags], np.int64).reshape(-1, 2)


class Aligner:
    def __init__(self, feeds: Sequence[Feed], run: Run, wrap_angles: bool = True) -> None:
        fastest = max(feeds, key=lambda feed: feed.timing.rate_fps)
        if undated := [feed for feed in feeds if feed.timing.dated != fastest.timing.dated]:
            raise InputError(
                f"of {fastest.name} and {undated[0].name}, one has dates and the other only elapsed time, "
                "so they cannot be aligned: analyse them separately"
            )
        self.layout = Layout.of(
            ((each.bus, each.quantity) for feed in feeds for each in feed.channels if each.quantity != FLAGS),
            fastest.timing.rate_fps,
            nominal_hz=next((feed.nominal_hz for feed in feeds if feed.nominal_hz), None),
            origin_ns=fastest.timing.phase_ns,
            dated=fastest.timing.dated,
            line_to_line=tuple(dict.fromkeys(bus for feed in feeds for bus in feed.line_to_line)),
        )
        self.run, self._wrap_angles = run, wrap_angles
        self.next_frame: int | None = None
        self.late: Counter[Feed] = Counter()
        self.repeated: Counter[Feed] = Counter()
        self.conflicting: Counter[Feed] = Counter()
        """Rows that came too late; came again; or contradicted a value that was already there."""
        self._pieces: list[_Piece] = []
        self._placements: dict[Feed, _Placement] = {}

    def add(self, feed: Feed, samples: Samples) -> None:
        """Rows may come in any order. Of two for one frame, the first counts."""
        if not len(samples):
            return
        if (np.diff(samples.times_ns) < 0).any():
            samples = samples[np.argsort(samples.times_ns, kind="stable")]
        first = self._frames(feed, samples.times_ns)
        share = self.layout.rate_fps / feed.timing.rate_fps
        keep = np.diff(first, prepend=first[0] - 1) > 0
        self.repeated[feed] += 0 if feed.timing.uneven else int((~keep).sum())
        if not keep.all() and not feed.timing.uneven:
            again = np.flatnonzero(~keep)
            changed = np.unique(
                first[again[(np.abs(samples.values[again] - samples.values[again - 1]) > 0).any(axis=1)]]
            )
            run = max(10, round(_MOST_REPEATED_S * feed.timing.rate_fps))
            if (changed[run:] - changed[:-run] <= 1.1 * run * share).any():  # its clock was set back
                self.late[feed] += len(changed)
        if self.next_frame is not None:
            self.late[feed] += int((keep & (first < self.next_frame)).sum())
            keep &= first >= self.next_frame
        if not keep.all():
            samples, first = samples[np.flatnonzero(keep)], first[keep]
        if not len(first):
            return
        hold = self.layout.frames_in(_LONGEST_HOLD_S) if feed.timing.uneven else int(np.ceil(share - 1e-6))
        stop = np.minimum(first + hold, np.append(first[1:], first[-1] + int(np.ceil(share - 1e-6))))
        self._pieces.append(_Piece(feed, first, stop, samples.values))

    def blocks(self, frames: int, until_ns: int | None = None, partial: bool = False) -> Iterator[Block]:
        """Blocks of so many frames, up to a time or of all that is held. Only at the end of what is held, or
        with partial, is one shorter. None starts with an empty frame."""
        while self._pieces:
            start = min(int(piece.first[0]) for piece in self._pieces)
            start = start if self.next_frame is None else max(start, self.next_frame)
            end = max(int(piece.stop[-1]) for piece in self._pieces)
            end = end if until_ns is None else min(end, self.layout.frame_at(until_ns) + 1)
            stop = min(start + frames, end)
            if stop <= start or (stop < start + frames and until_ns is not None and not partial):
                return
            yield self._cut(start, stop)

    def _frames(self, feed: Feed, times_ns: Ints) -> Ints:
        layout = self.layout
        # A feed that is out of step with the grid is moved onto it whole, or rounding would scatter its rows.
        shift_ns = 0
        if feed.timing.rate_fps == layout.rate_fps:
            shift_ns = feed.timing.phase_ns - layout.time_ns(layout.frame_at(feed.timing.phase_ns))
        base = layout.frame_at(int(times_ns[0]))
        since_ns = times_ns - (layout.time_ns(base) + shift_ns)
        return np.asarray(base + np.floor(since_ns / float(layout.period_ns) + 0.501).astype(np.int64))

    def _cut(self, start: int, stop: int) -> Block:
        layout = self.layout
        values = np.full((stop - start, len(layout.quantities) * len(layout.buses)), np.nan, np.float32)
        flags = np.zeros((stop - start, len(layout.buses)), np.uint8)
        for piece in self._pieces:
            if piece.first[0] >= stop:
                continue
            if (to := self._placements.get(piece.feed)) is None:
                to = self._placements[piece.feed] = _Placement(piece.feed, layout, self._wrap_angles)
            rows = int(piece.first.searchsorted(stop))
            self.conflicting[piece.feed] += _place(
                piece.values[:rows], piece.first[:rows] - start, piece.stop[:rows] - start,
                to.columns, to.cells, to.scales, to.wraps, to.flags, values, flags,
            )  # fmt: skip
            done = int(piece.stop.searchsorted(stop, side="right"))
            piece.first, piece.stop, piece.values = piece.first[done:], piece.stop[done:], piece.values[done:]
        self._pieces = [piece for piece in self._pieces if len(piece.first)]
        self.next_frame = stop
        return Block(layout, start, values.reshape(stop - start, -1, len(layout.buses)), flags, self.run)


@kernel
def _place(
    rows: Floats, first: Ints, stop: Ints, columns: Ints, cells: Ints, scales: Floats, wraps: Ints,
    flag_places: Ints, values: Floats, flags: Ints,
) -> int:  # fmt: skip
    """Fills cells that are still empty. Returns how many rows contradicted a cell that was not.

    Tables come column by column and blocks go frame by frame, so it works in tiles that stay in the cache.
    """
    contradicts = np.zeros(len(rows), np.bool_)
    sources, targets = np.empty(_TILE_ROWS, np.uint64), np.empty(_TILE_ROWS, np.uint64)
    for tile in range(0, len(rows), _TILE_ROWS):
        end = min(tile + _TILE_ROWS, len(rows))
        # A row that holds for several frames takes as many passes.
        longest = 0
        for r in range(tile, end):
            longest = max(longest, stop[r] - first[r])
        for held in range(longest):
            count = 0
            for r in range(tile, end):
                if 0 <= first[r] + held < min(stop[r], len(values)):
                    sources[count], targets[count] = r, first[r] + held
                    count += 1
            for c in range(len(columns)):
                column, cell, scale = np.uint64(columns[c]), np.uint64(cells[c]), scales[c]
                limit = 360.0 if wraps[c] else np.inf
                for n in range(count):
                    value, there = rows[sources[n], column] * scale, values[targets[n], cell]
                    if abs(value) > limit:  # before float32 loses the digits of an unwrapped angle
                        value -= 360 * np.rint(value / 360)
                    if there != there:
                        values[targets[n], cell] = value
                    elif held == 0 and abs(there - value) > 1e-5 * abs(value):
                        contradicts[sources[n]] = True
            for c in range(len(flag_places)):
                for n in range(count):
                    if 0 < rows[sources[n], flag_places[c, 0]] < 4:
                        flags[targets[n], flag_places[c, 1]] |= np.uint8(rows[sources[n], flag_places[c, 0]])
    return int(np.count_nonzero(contradicts))
