"""What a source hands to the aligner: a description of its channels, and then rows of samples."""

from dataclasses import dataclass

from phasorwatch.stream.alignment.timing import Timing
from phasorwatch.stream.arrays import Floats, Ints

FLAGS = "flags"  # a channel that holds a bus's Flag bits, beside those that hold its quantities


@dataclass(frozen=True)
class Samples:
    times_ns: Ints
    values: Floats
    """rows × columns."""

    def __len__(self) -> int:
        return len(self.times_ns)

    def __getitem__(self, rows: slice | Ints) -> "Samples":
        return Samples(self.times_ns[rows], self.values[rows])


@dataclass(frozen=True)
class Channel:
    bus: str
    quantity: str
    column: int
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Feed:
    name: str
    channels: tuple[Channel, ...]
    timing: Timing
    nominal_hz: float | None = None
    line_to_line: tuple[str, ...] = ()
