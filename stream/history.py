"""The most recent frames, kept by reference, for describing a disturbance once it is over."""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints


@dataclass(frozen=True)
class Frames:
    first: int
    values: Floats
    """frames × planes × buses, as Phasors.select gives them."""
    status: Ints
    """frames × buses."""

    @property
    def end(self) -> int:
        return self.first + len(self.values)


class History:
    def __init__(self) -> None:
        self.pieces: list[Frames] = []

    def add(self, piece: Frames, keep_from: int) -> None:
        if keep_from >= piece.first or (self.pieces and self.pieces[-1].end != piece.first):
            self.pieces.clear()
        self.pieces.append(piece)
        while self.pieces[0].end <= keep_from:
            del self.pieces[0]
        if (spare := keep_from - (oldest := self.pieces[0]).first) > 0:
            self.pieces[0] = Frames(keep_from, oldest.values[spare:], oldest.status[spare:])

    def between(self, first: int, end: int, planes: Ints, buses: Ints | None = None) -> Frames:
        """A copy of some planes, for some buses or all, as far as those frames are still there."""
        first = max(first, self.pieces[0].first)
        parts = [(piece, slice(max(0, first - piece.first), max(0, end - piece.first))) for piece in self.pieces]
        parts = [part for part in parts if part[0].end > first and part[0].first < end] or [(self.pieces[0], slice(0))]
        if buses is None:
            values, status = (
                [piece.values[rows][:, planes] for piece, rows in parts],
                [piece.status[rows] for piece, rows in parts],
            )
        else:
            values = [piece.values[rows, planes[:, None], buses] for piece, rows in parts]
            status = [piece.status[rows, buses] for piece, rows in parts]
        return Frames(first, np.concatenate(values), np.concatenate(status))
