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
        if self.pieces and self.pieces[-1].end != piece.first:
            self.pieces.clear()
        self.pieces.append(piece)
        while self.pieces[0].end <= keep_from:
            del self.pieces[0]
        if (spare := keep_from - (oldest := self.pieces[0]).first) > 0:
            self.pieces[0] = Frames(keep_from, oldest.values[spare:], oldest.status[spare:])

    def since(self, first: int, planes: Ints, buses: Ints) -> Frames:
        """A copy of some planes and buses, from that frame on."""
        pieces = [(piece, max(0, first - piece.first)) for piece in self.pieces if piece.end > first]
        values = [piece.values[start:, planes[:, None], buses] for piece, start in pieces]
        status = [piece.status[start:, buses] for piece, start in pieces]
        return Frames(max(first, pieces[0][0].first), np.concatenate(values), np.concatenate(status))
