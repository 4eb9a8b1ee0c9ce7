"""Normal operation at each site, as learned from an archive. Stored in format 1; baselines add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from phasorwatch.stream import container
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.errors import CorruptDataError, InputError
from phasorwatch.stream.voltage import histogram

MAGIC, VERSION = b"PWBL", 1
_TAIL_OVER_BULK = 4.0  # the tail starts this far above a typical site's 99th percentile
_LEAST_TAIL_FRAMES, _ODD_TAIL, _ODD_BULK = 10, 10.0, 5.0
_LEAST_SITES = 3


@dataclass(frozen=True, eq=False)
class Baseline:
    buses: tuple[str, ...]
    counts: Ints
    """bins × buses: see histogram.py."""
    name: str = ""

    def __repr__(self) -> str:
        return f"<Baseline of {len(self.buses):,} sites, from up to {self.frames.max(initial=0):,} frames each>"

    @classmethod
    def merged(cls, parts: Sequence["Baseline"]) -> "Baseline":
        """Exact, so the order and the grouping of the parts make no difference to the counts."""
        index = {bus: at for at, bus in enumerate(dict.fromkeys(bus for part in parts for bus in part.buses))}
        counts = histogram.empty(len(index))
        for part in parts:
            counts[:, [index[bus] for bus in part.buses]] += part.counts
        return cls(tuple(index), counts)

    @cached_property
    def frames(self) -> Ints:
        return np.asarray(self.counts.sum(axis=0))

    @cached_property
    def _shares(self) -> dict[str, Floats]:
        return dict(zip(self.buses, np.ascontiguousarray(histogram.shares(self.counts).T, np.float32), strict=True))

    def likelihood(self, bus: str, deviations: ArrayLike) -> Floats:
        """The share of the site's normal frames with at least each deviation. Beyond all that was seen, it is
        1/frames, which is then an upper bound."""
        if bus not in self._shares:
            raise InputError(f"the baseline has no bus {bus!r}")
        return histogram.look_up(self._shares[bus], deviations)

    def defective(self) -> dict[str, str]:
        """Sites that are unlike the others, with why. The grid's own disturbances are not in the counts."""
        seen = self.frames > 0
        if seen.sum() < _LEAST_SITES:
            return {}
        bulk = histogram.quantile(self.counts, 0.01)
        typical = float(np.median(bulk[seen]))
        tail_from = _TAIL_OVER_BULK * typical
        tail = self.counts[tail_from <= histogram.EDGES].sum(axis=0)
        usual_share = float(np.median(tail[seen] / self.frames[seen]))
        found = {}
        for bus, own_bulk, own_tail, frames in zip(self.buses, bulk, tail, self.frames, strict=True):
            if frames and own_bulk > _ODD_BULK * typical:
                found[bus] = f"its 99th percentile, {own_bulk:.2g}, is {own_bulk / typical:.0f} times a typical site's"
            elif own_tail >= max(_LEAST_TAIL_FRAMES, _ODD_TAIL * usual_share * frames):
                found[bus] = f"{own_tail / frames:.1e} of its frames pass {tail_from:.2g}; typical is {usual_share:.1e}"
        return found

    def to_bytes(self) -> bytes:
        return container.pack(MAGIC, VERSION, {"buses": self.buses, "counts": self.counts})

    @classmethod
    def from_bytes(cls, packed: bytes, name: str = "") -> "Baseline":
        _, tree = container.unpack(MAGIC, range(1, VERSION + 1), "baseline", packed)
        if tree["counts"].shape != (len(histogram.EDGES), len(tree["buses"])):
            raise CorruptDataError("the baseline's counts do not match its buses")
        return cls(tuple(tree["buses"]), tree["counts"], name)
