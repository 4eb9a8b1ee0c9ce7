"""Islanding: buses whose angles keep slipping one way against the rest, and whose frequency channels agree.

It looks at the last four half-seconds. A switching moves an angle in one of them, and a swing is turning back by
the last. One bus alone needs a larger difference and its frequency channel, or it could be a drifting clock.
"""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.events import Event, Kind, Timeline, significant
from phasorwatch.stream.robust import mean_of_known, median_of_known
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.wide.slips import HALVES, Slips
from phasorwatch.stream.wide.ticks import LEAST_FPS_FOR_ANGLES, Ticker, Ticks, tick_frames
from phasorwatch.stream.wide.traces import TRACE_S, extend, trace_block

_NOT_TURNING_BACK = 0.7  # the last half-second's slip, over the largest
_LEAST_AGREEMENT = 0.3  # of the slip, that a frequency channel must show too
_LONE_HZ = 0.1  # 1,700 ppm; a free-running clock is within 100
_REJOINED_SHARE, _REJOINED_S = 0.3, 5  # an island's frequency may cross the grid's on its way
_OUT_OF_STEP_DEG, _RETURNING_S, _WARY_S = 120, 2, 30  # short of that angle, one that comes back was a slow swing
_MOST_ISLANDS = 8


@dataclass
class Island:
    """Times are ticks."""

    number: int
    """Among those that opened in the same second."""
    onset: int
    end: int
    members: Bools
    along: Floats
    weight: Floats
    """For each bus, Σ its slip × the island's and Σ the island's squared: their ratio is 1 inside and 0 outside."""
    difference_hz: float
    largest_hz: float
    trace: Floats
    """ticks × 2: the island and the rest, in Hz off nominal."""
    slipped_deg: float
    calm_s: int = 0
    returning_s: int = 0

    @property
    def is_a_swing(self) -> bool:
        return self.returning_s >= _RETURNING_S


class IslandTracker:
    def __init__(self, timeline: Timeline, settings: Settings, ticker: Ticker) -> None:
        self._timeline, self._least_hz, self._ticker = timeline, settings.island_hz, ticker
        layout = timeline.layout
        self._tick, buses = tick_frames(layout), len(layout.buses)
        self._per_s = layout.rate_fps / self._tick
        self._able = len(ticker.measuring) > 1 and layout.rate_fps >= LEAST_FPS_FOR_ANGLES
        self.slips = Slips(buses, ticker.measuring)
        self.apart = np.zeros(buses, bool)
        self.islands: list[Island] = []
        self.swing_hz, self.swing_s = 0.0, 0
        """After a swing was taken for an island, the next must slip faster than this, for so long."""

    def follow(self, ticks: Ticks, swinging: bool) -> list[Event]:
        least_hz = max(self._least_hz, self.swing_hz * bool(self.swing_s))
        suspects = self.slips.add(ticks.motion, self.apart, least_hz, not self.islands) if self._able else -1
        self.swing_s -= suspects >= 0 and self.swing_s > 0 and not swinging
        if suspects < 0 or not (suspects or self.islands):
            return []
        slips = self.slips.relative
        if suspects and (slipping := self._slipping(slips, ticks)).any():
            self._open(slipping, mean_of_known(slips), ticks.first + len(ticks.motion))
        for island in self.islands:
            self._update(island, mean_of_known(slips[-2:]), ticks)
            if island.is_a_swing:
                self.swing_hz, self.swing_s = 2 * abs(island.largest_hz), _WARY_S
        rejoined = [island for island in self.islands if island.calm_s >= _REJOINED_S]
        self.islands = [island for island in self.islands if island.calm_s < _REJOINED_S and not island.is_a_swing]
        self.apart = np.any([np.zeros_like(self.apart), *(island.members for island in self.islands)], axis=0)
        return [self._event(island, ongoing=False) for island in rejoined]

    def finish(self) -> list[Event]:
        islands, self.islands, self.apart = self.islands, [], np.zeros_like(self.apart)
        return [self._event(island, ongoing=False) for island in islands]

    def open_events(self) -> list[Event]:
        return [self._event(island, ongoing=True) for island in self.islands]

    def _slipping(self, slips: Floats, ticks: Ticks) -> Bools:
        low, high, least = np.fmin.reduce(slips), np.fmax.reduce(slips), self.slips.least
        mean, last = mean_of_known(slips), np.where(np.isnan(slips[-1]), slips[-2], slips[-1])
        slipping = (np.maximum(low, -high) > least / 2) & (np.abs(mean) > least) & ~self.apart
        slipping &= (slips == slips).sum(axis=0) >= HALVES - 1
        slipping &= np.abs(last) >= _NOT_TURNING_BACK * np.maximum(high, -low) - 2 * np.sqrt(self.slips.mean_square)
        if not slipping.any():
            return np.asarray(slipping)
        channel = median_of_known(ticks.channel)
        agreement = (channel - median_of_known(channel[np.abs(mean) < least / 2])) / np.where(slipping, mean, 1)
        slipping &= ~(agreement < _LEAST_AGREEMENT)
        for group in _groups(np.flatnonzero(slipping), mean, self._least_hz):
            if len(group) == 1 and not (abs(mean[group[0]]) > _LONE_HZ and agreement[group[0]] > 0):
                slipping[group] = False
        return np.asarray(slipping)

    def _open(self, slipping: Bools, mean: Floats, now: int) -> None:
        onset = now - round(HALVES / 2 * self._per_s)
        for group in _groups(np.flatnonzero(slipping), mean, self._least_hz):
            difference_hz = float(mean[group].mean())
            near = (0.5 < difference_hz / (island.difference_hz or np.inf) < 1.5 for island in self.islands)
            if not any(near) and len(self.islands) < _MOST_ISLANDS:
                members = np.isin(np.arange(len(mean)), group)
                along, weight = np.nan_to_num(mean) * difference_hz, (mean == mean) * np.float32(difference_hz**2)
                trace = np.full((round(TRACE_S * self._per_s), 2), np.nan, np.float32)
                self.islands.append(
                    Island(
                        len(self.islands),
                        onset,
                        now,
                        members,
                        along,
                        weight,
                        difference_hz,
                        difference_hz,
                        trace,
                        360 * difference_hz,
                    )
                )
                self.apart = self.apart | members

    def _update(self, island: Island, latest: Floats, ticks: Ticks) -> None:
        motion = ticks.motion
        own, others = motion[:, island.members], motion[:, ~self.apart]
        extend(
            island.trace, ticks.first - island.onset, np.column_stack([mean_of_known(own, 1), mean_of_known(others, 1)])
        )
        difference_hz = float(median_of_known(latest[island.members]))
        if np.isnan(difference_hz):
            return
        steady = 0.5 < difference_hz / (island.difference_hz or np.inf) < 2  # unlike the jump when a breaker closes
        island.difference_hz = difference_hz
        if abs(island.slipped_deg) < _OUT_OF_STEP_DEG:
            island.slipped_deg += 360 * difference_hz
            island.returning_s = (island.returning_s + 1) * (difference_hz / island.largest_hz < -0.3)
        if abs(difference_hz) < _REJOINED_SHARE * self._least_hz:
            island.calm_s += 1
            return
        island.end, island.calm_s = ticks.first + len(motion), 0
        if steady:
            island.largest_hz = max(island.largest_hz, difference_hz, key=abs)
            island.along += np.nan_to_num(latest) * np.float32(difference_hz)
            island.weight += (latest == latest) * np.float32(difference_hz**2)
            members = np.abs(island.along - island.weight) < island.weight / 2
            island.members = members if members.any() else island.members

    def _event(self, island: Island, ongoing: bool) -> Event:
        layout, nominal_hz = self._timeline.layout, self._ticker.nominal_hz
        names, waveform = layout.names(np.flatnonzero(island.members)), None
        if nominal_hz and not ongoing:
            # Through a median of five, since the jump of angle when a breaker closes is no frequency.
            padded = np.pad(island.trace.T, ((0, 0), (2, 2)), "edge")
            smooth = median_of_known(np.moveaxis(np.lib.stride_tricks.sliding_window_view(padded, 5, axis=1), -1, 0))
            series = dict(zip(("island", "rest"), nominal_hz + smooth, strict=True))
            waveform = trace_block(layout, island.onset, "freq", series)
        end = island.end * self._tick if island.calm_s and not ongoing else None
        details = {"difference_hz": significant(island.largest_hz, 3), "sites": len(names)}
        return self._timeline.event(
            Kind.ISLANDING, f"{Kind.ISLANDING} {island.number}", island.onset * self._tick, end, ongoing=ongoing,
            bus=names[0], buses=names, details=details, waveform=waveform,
        )  # fmt: skip


def _groups(buses: Ints, hz: Floats, gap_hz: float) -> list[Ints]:
    """Split where their frequencies are further apart than the gap."""
    ranked = buses[np.argsort(hz[buses], kind="stable")]
    return np.split(ranked, np.flatnonzero(np.diff(hz[ranked]) > gap_hz) + 1) if len(buses) else []
