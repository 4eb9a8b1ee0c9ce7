"""Angle differences: between the areas, and across named pairs of buses, which may have limits."""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints, wrap_deg
from phasorwatch.stream.events import Event, Kind, Timeline
from phasorwatch.stream.settings import AnglePair, Settings

_LEAST_S = 2  # beyond a limit, so that a fault does not count
_BACK_SHARE, _BACK_S = 0.9, 3


def between_areas(angles_deg: Floats, labels: Ints) -> list[tuple[int, int, float]]:
    """For each pair of areas, how far the first one's circular mean leads the second's."""
    known = (labels >= 0) & ~np.isnan(angles_deg)
    areas, turns = np.unique(labels[known]), np.exp(1j * np.radians(angles_deg[known]))
    means = np.array([turns[labels[known] == area].sum() for area in areas])
    return [
        (int(areas[one]), int(areas[other]), float(np.angle(means[one] * means[other].conj(), deg=True)))
        for one, other in zip(*np.triu_indices(len(areas), 1), strict=True)
    ]


@dataclass
class Breach:
    """Times are frames."""

    pair: list[str]
    limit_deg: float
    onset: int
    end: int
    widest_deg: float = 0.0
    beyond_s: int = 0
    back_s: int = 0


class PairTracker:
    def __init__(self, timeline: Timeline, settings: Settings) -> None:
        self._timeline, index = timeline, timeline.layout.bus_index
        self._pairs = [pair for pair in settings.pairs if pair.one in index and pair.other in index]
        self._ends = np.array([(index[pair.one], index[pair.other]) for pair in self._pairs], np.intp).reshape(-1, 2)
        self.breaches: list[Breach] = []

    def differences(self, angles_deg: Floats) -> list[tuple[AnglePair, float]]:
        apart = wrap_deg(angles_deg[self._ends[:, 0]] - angles_deg[self._ends[:, 1]])
        return list(zip(self._pairs, apart.tolist(), strict=True))

    @property
    def idle(self) -> bool:
        return not (self._pairs or self.breaches)

    def follow(self, angles_deg: Floats, now: int) -> list[Event]:
        """Call each second. A breach whose limit a restart has changed or removed is over."""
        earlier, self.breaches = {(*each.pair, each.limit_deg): each for each in self.breaches}, []
        for pair, apart in self.differences(angles_deg):
            key = (pair.one, pair.other, pair.limit_deg or np.inf)
            beyond = abs(apart) > key[2]
            if (breach := earlier.get(key)) is None and beyond:
                breach = Breach([pair.one, pair.other], key[2], now - 1, now)
            if breach is None or (breach.beyond_s < _LEAST_S and abs(apart) <= key[2]):
                continue
            breach.beyond_s += beyond
            if abs(apart) > _BACK_SHARE * key[2]:
                breach.end, breach.back_s, breach.widest_deg = now, 0, max(breach.widest_deg, apart, key=abs)
            elif apart == apart:
                breach.back_s += 1
            if breach.back_s < _BACK_S:
                self.breaches.append(breach)
                earlier.pop(key, None)
        return self._events(list(earlier.values()), ongoing=False)

    def finish(self) -> list[Event]:
        breaches, self.breaches = self.breaches, []
        return self._events(breaches, ongoing=False)

    def open_events(self) -> list[Event]:
        return self._events(self.breaches, ongoing=True)

    def _events(self, breaches: list[Breach], ongoing: bool) -> list[Event]:
        return [
            self._timeline.event(
                Kind.ANGLE_LIMIT,
                "\0".join([Kind.ANGLE_LIMIT, *breach.pair]),
                breach.onset,
                breach.end if breach.back_s and not ongoing else None,
                ongoing=ongoing,
                bus=breach.pair[0],
                buses=tuple(breach.pair),
                details={"angle_deg": round(breach.widest_deg, 2), "limit_deg": breach.limit_deg},
            )
            for breach in breaches
            if breach.beyond_s >= _LEAST_S
        ]
