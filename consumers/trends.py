"""Deviation and convergence over time, for the page and the report. A view: it is not saved, and its size is fixed."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from phasorwatch.stream.areas.tracker import Convergence
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.block import Layout

LEAST_DEVIATION, CODES_PER_DECADE = 1e-5, 50  # one byte spans 1e-5 to 1 in steps of 5%
_MOST_COLUMNS, _FEWEST_COLUMNS, _MOST_CELLS = 600, 60, 600_000
_LIVE_COLUMNS = 300


@dataclass(frozen=True, eq=False)
class Column:
    index: int
    """It starts at this multiple of the step."""
    codes: Ints
    """For each bus, its largest ΔV as one byte; 0 for no data."""
    convergence: Convergence | None = None


@dataclass(frozen=True, eq=False)
class History:
    token: str
    """It changes when the columns start afresh."""
    step_frames: int
    span: int
    """The most columns that it covers."""
    columns: tuple[Column, ...]
    """In order of time, without those in which no block came. The last is still growing."""


class Trends:
    """The last minutes in columns of a second, or with `whole` everything, in columns that widen as they fill up."""

    def __init__(self, layout: Layout, whole: bool) -> None:
        most = int(np.clip(_MOST_CELLS // len(layout.buses), _FEWEST_COLUMNS, _MOST_COLUMNS))
        self._whole, self._span = whole, most if whole else min(most, _LIVE_COLUMNS)
        self._step, self._token = 1 if whole else layout.frames_in(1.0), str(time.time_ns())
        self._columns: list[Column] = []
        self._first_frame: int | None = None
        self._index: int | None = None
        self._peak = np.full(len(layout.buses), np.nan, np.float32)
        self._convergence: Convergence | None = None

    def add(self, first_frame: int, deviation: Floats, convergence: Sequence[Convergence]) -> None:
        """deviation is frames × buses."""
        last_frame = first_frame + len(deviation) - 1
        start = self._first_frame = first_frame if self._first_frame is None else self._first_frame
        while self._whole and last_frame // self._step - start // self._step >= self._span:
            self._widen()
        step = self._step
        latest = {each.frame // step: each for each in convergence}
        for index in range(max(first_frame // step, last_frame // step - self._span + 1), last_frame // step + 1):
            if index != self._index:
                self._close(index)
            frames = deviation[max(0, index * step - first_frame) : (index + 1) * step - first_frame]
            np.fmax(self._peak, np.fmax.reduce(frames), out=self._peak)
            self._convergence = latest.get(index, self._convergence)

    def history(self) -> History:
        self._close(self._index)
        kept = (column for column in self._columns if column.index > self._columns[-1].index - self._span)
        return History(self._token, self._step, self._span, tuple(kept))

    def _close(self, following: int | None) -> None:
        """Puts what has been gathered into its column."""
        if self._index is not None:
            column = Column(self._index, _encode(self._peak), self._convergence)
            if self._columns and self._columns[-1].index == self._index:
                column = _merged(self._columns.pop(), column)
            self._columns.append(column)
            del self._columns[: -self._span]
        self._index, self._peak[:], self._convergence = following, np.nan, None

    def _widen(self) -> None:
        self._close(None)
        self._step *= 2
        pairs = itertools.groupby(self._columns, lambda column: column.index // 2)
        self._columns = [replace(_merged(*pair), index=index) for index, pair in pairs]


def _merged(earlier: Column, later: Column | None = None) -> Column:
    if later is None:
        return earlier
    return Column(later.index, np.maximum(earlier.codes, later.codes), later.convergence or earlier.convergence)


def _encode(deviation: Floats) -> Ints:
    levels = 1.5 + CODES_PER_DECADE * np.log10(np.maximum(deviation / LEAST_DEVIATION, 1))
    return np.asarray(np.fmax(np.minimum(levels, 255), 0), np.uint8)
