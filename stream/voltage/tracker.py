"""From the detector's transients to one event for each disturbance.

A transient that ends back at the old level is a sag or swell. One that ends at a new level waits: it is
a long sag if the level comes back, and a step if it stays. Meanwhile the detector works from the new
level, so another fault is an event of its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.block import Block, Flag
from phasorwatch.stream.events import Event, Kind, Timeline, significant
from phasorwatch.stream.faults.diagnosis import Diagnosis
from phasorwatch.stream.faults.view import View
from phasorwatch.stream.history import Frames, History
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.voltage import histogram, kernel, status
from phasorwatch.stream.voltage.detector import Detector
from phasorwatch.stream.voltage.disturbance import (
    NORMAL_BAND,
    Disturbance,
    deviation_of,
    has_returned,
    is_plain_step,
    usable,
)

_LEAD_FRAMES = 3  # a frame from before the onset, and a first frame that the second confirmed
_AFTERMATH_S = 3.0  # more than half the period of the slowest power swing
WAVEFORM_BUSES = 12  # the worst of an event
_NO_FINDINGS: dict[str, Any] = {
    "fault_type": None,
    "phases": None,
    "confidence": None,
    "ratios": None,
    "candidates": [],
}
_MOST_WAITING = 32  # bounds memory; the oldest is then called early


class VoltageTracker:
    def __init__(
        self,
        timeline: Timeline,
        phasors: Phasors,
        settings: Settings,
        detector: Detector,
        diagnosis: Diagnosis,
        on_collapse: Callable[[Ints], None],
    ) -> None:
        self._timeline, self._phasors, self._settings = timeline, phasors, settings
        self._detector, self._diagnosis, self._on_collapse = detector, diagnosis, on_collapse
        self.history = History()
        self.current: Disturbance | None = None
        """The transient under way, as it looked at its onset."""
        self.announced = False
        self.continues = False
        """The transient under way is a later part of the last disturbance in waiting."""
        self.waiting: list[Disturbance] = []
        self.aftermath_end = 0
        self.aftermath_buses: Ints = np.empty(0, np.int64)

    @property
    def undisturbed(self) -> bool:
        return self.current is None and not self.waiting

    def follow(self, frames: Frames) -> list[Event]:
        """Take what the detector has just scanned."""
        detector = self._detector
        self.history.add(frames, frames.end - detector.transient_frames - self._diagnosis.lead_frames - 1)
        if detector.transient_frames and self.current is None:
            self._begin(frames.end)
        elif self.current and detector.transient_is_complete:
            return self._conclude(self.current, frames.end)
        return []

    def review(self, now: int, ending: bool = False) -> list[Event]:
        """Decide the disturbances that wait at a new level. When the data ends, decide all."""
        events = self._conclude(self.current, now, ending=True) if ending and self.current else []
        if self.current is not None:
            return events
        still_waiting = []
        for position, disturbance in enumerate(self.waiting):
            forced = ending or len(self.waiting) - position > _MOST_WAITING
            if event := self._decide(disturbance, now, forced):
                events.append(event)
            else:
                still_waiting.append(disturbance)
        self.waiting = still_waiting
        return events

    def open_events(self) -> list[Event]:
        disturbances = [*self.waiting, *([self.current] if self.current and self.announced else [])]
        return [self._event(each, each.passing_kind(), None, ongoing=True) for each in disturbances]

    def _begin(self, now: int) -> None:
        frames, buses = self._transient(now)
        suspects = frames.status[-2:][0] & status.SUSPECT != 0
        confirmed = (suspects & (frames.status[-1] & status.AFTER_SPIKE == 0)).any()
        self.current = look = Disturbance.at(now - 1 - int(confirmed), self._trusted(self._detector.steady))
        collapsed = look.take_in(frames, buses, self._detector.floor, self._detector.threshold)
        self.announced = bool(look.deviation.any()) and not (
            self._waiting_for(look) or self._is_aftermath(look, frames, buses)
        )
        if self.announced:
            self._rate(look)
            if np.count_nonzero(look.deviation) == 1:
                look.cause = self._diagnosis.instrument_fault(self._view(look, frames, collapsed), lasting=False)

    def _conclude(self, first_look: Disturbance, now: int, ending: bool = False) -> list[Event]:
        detector = self._detector
        frames, buses = self._transient(now)
        disturbance = Disturbance.at(first_look.onset, first_look.steady)
        limits = (detector.floor, detector.threshold)
        if self.announced and detector.settled and (blown := disturbance.split_off_fuse(frames, buses, *limits)):
            self.waiting.append(blown)
        collapsed = disturbance.take_in(frames, buses, *limits)
        self._on_collapse(collapsed)
        if not first_look.deviation.any() and disturbance.profile is not None:  # it began with a masked channel's move
            begins = int(np.argmax(disturbance.profile > min(disturbance.profile.max() / 2, NORMAL_BAND / 4)))
            disturbance.onset = max(disturbance.onset, frames.first + begins)
        over = detector.settled or ending
        earlier = self._continued_by(disturbance, over)
        own_event = self.announced or (
            disturbance.deviation.any() and not self._is_aftermath(disturbance, frames, buses)
        )
        last_move = now - int(detector.clock[kernel.CALM_FRAMES])
        self.aftermath_end, self.announced, self.continues = last_move, False, False
        self.current = None if over else Disturbance.at(now, self._trusted(detector.level))
        detector.end_transient()
        for fuse in (each for each in self.waiting if each.cause):
            fuse.end = max(fuse.end, first_look.onset)  # should it prove mended, this is when
        if earlier:
            self.waiting = [each for each in self.waiting if each is not earlier]
            earlier.take_in(frames, buses, *limits)
            disturbance = earlier
        elif not own_event:
            return []
        returned = over and self._has_returned(disturbance)
        if not earlier:
            self._diagnose(disturbance, frames, collapsed, lasting=not returned)
        disturbance.last_move, self.aftermath_buses = last_move, disturbance.buses
        self._rate(disturbance)
        if returned:
            seen_back = usable(frames)[max(0, disturbance.end - frames.first) :].any()  # or its data stopped first
            return [self._event(disturbance, disturbance.passing_kind(), disturbance.end if seen_back else None)]
        self.waiting.append(disturbance)
        self.continues = not over
        return []

    def _continued_by(self, disturbance: Disturbance, over: bool) -> Disturbance | None:
        """The disturbance in waiting of which this transient is a further part, if any."""
        if self.continues:
            return self.waiting[-1]
        if self.announced or not disturbance.deviation.any() or (over and self._has_returned(disturbance)):
            return None
        return self._waiting_for(disturbance)

    def _has_returned(self, disturbance: Disturbance) -> bool:
        remainder = disturbance.remainder(self._detector.level, self._detector.floor)
        return remainder is None or has_returned(*remainder)

    def _trusted(self, steady: Floats) -> Floats:
        """Without the channels whose instrument is at fault, so that its mending is part of no other event."""
        for fuse in (each for each in self.waiting if each.cause and each.is_dip):
            buses = fuse.buses[:1]
            off = np.abs(fuse.change(steady[:, buses], buses, self._detector.floor)) >= NORMAL_BAND / 2
            steady[:, buses] = np.where(off, np.nan, steady[:, buses])
        return steady

    def _decide(self, disturbance: Disturbance, now: int, forced: bool) -> Event | None:
        remainder = disturbance.remainder(self._detector.level, self._detector.floor)
        if remainder and has_returned(*remainder):  # an instrument was mended, or it came back gradually
            return self._event(disturbance, disturbance.passing_kind(), disturbance.end if disturbance.cause else now)
        level_s = (now - disturbance.last_move) / self._timeline.layout.rate_fps
        shallow = remainder is not None and remainder[0] < NORMAL_BAND
        if disturbance.cause == "blown_fuse" and disturbance.is_dip:  # that is no new level, however long it lasts
            return self._event(disturbance, Kind.MEASUREMENT_ERROR, None) if forced else None
        if not forced and level_s < (self._settings.step_s if shallow else self._settings.long_sag_s):
            return None
        if disturbance.cause:
            return self._event(disturbance, Kind.MEASUREMENT_ERROR, None)
        if remainder and not is_plain_step(*remainder):
            return self._event(disturbance, disturbance.passing_kind(), disturbance.deep_end)
        stayed = remainder is not None and level_s >= self._settings.step_s
        return self._event(disturbance, Kind.STEP if stayed else disturbance.passing_kind(), None)

    def _transient(self, now: int) -> tuple[Frames, Ints]:
        """The magnitudes, through the transient, of the buses that moved or read zero."""
        length = self._detector.transient_frames
        first = now - length - _LEAD_FRAMES + 1
        marks = [piece.status[max(0, first - piece.first) :] for piece in self.history.pieces if piece.end > first]
        zeros = np.bitwise_or.reduce(np.concatenate(marks), axis=0) & status.ZERO != 0
        # In a later part of a long transient, the last move may lie in the part before.
        reach = max(length, int(self._detector.clock[kernel.CALM_FRAMES]) + 1)
        buses = np.flatnonzero(self._detector.moved_within(reach) | zeros)
        return self.history.between(first, now, self._phasors.magnitude_planes, buses), buses

    def _view(self, disturbance: Disturbance, frames: Frames, collapsed: Ints) -> View:
        detector = self._detector
        return self._diagnosis.view(
            disturbance, frames.first, self.history, detector.threshold, detector.floor, collapsed
        )

    def _diagnose(self, disturbance: Disturbance, frames: Frames, collapsed: Ints, lasting: bool) -> None:
        """While the frames round its first transient are at hand."""
        view, buses = self._view(disturbance, frames, collapsed), disturbance.buses
        disturbance.cause = self._diagnosis.instrument_fault(view, lasting)
        if disturbance.passing_kind() == Kind.SAG:
            disturbance.findings = self._diagnosis.fault(view, int(buses[0]))
        disturbance.waveform_buses = buses[:WAVEFORM_BUSES]
        first = disturbance.onset - self._diagnosis.lead_frames
        disturbance.waveform = self.history.between(first, frames.end, self._phasors.planes, disturbance.waveform_buses)

    def _waiting_for(self, disturbance: Disturbance) -> Disturbance | None:
        """The latest disturbance in waiting that this one may undo or carry on: at its buses, and no deeper."""
        worst, depth = disturbance.buses[0], disturbance.depth.max()
        for each in reversed(self.waiting):
            # A return from a deep sag is a large rise from where it was.
            may_undo = 1 - disturbance.low.min() < depth or depth <= max(2 * each.depth.max(), NORMAL_BAND / 2)
            if each.deviation[worst] and may_undo and not each.cause:
                return each
        return None

    def _is_aftermath(self, disturbance: Disturbance, frames: Frames, buses: Ints) -> bool:
        """Power swings and regulators move voltages gently for some seconds after a disturbance."""
        soon = disturbance.onset - self.aftermath_end <= self._timeline.layout.frames_in(_AFTERMATH_S)
        if not (soon and disturbance.depth.max() < NORMAL_BAND):
            return False
        change = np.where(usable(frames), disturbance.change(frames.values, buses, self._detector.floor), np.nan)
        abrupt = deviation_of(np.nan_to_num(np.diff(change, axis=0))) > self._detector.threshold[buses] / 2
        return bool(np.isin(disturbance.buses[:1], self.aftermath_buses).any() and not abrupt.any())

    def _rate(self, disturbance: Disturbance) -> None:
        bus = disturbance.deviation.argmax()
        counts = self._detector.counts(int(bus))
        rating = histogram.likelihood(counts, float(disturbance.deviation[bus]))
        disturbance.likelihood, disturbance.likelihood_is_bound = rating

    def _event(self, disturbance: Disturbance, kind: Kind, end: int | None, ongoing: bool = False) -> Event:
        names = self._timeline.layout.names(disturbance.buses)
        found = {**_NO_FINDINGS, **(disturbance.findings if kind == Kind.SAG else {})}
        return self._timeline.event(
            kind,
            "voltage",
            disturbance.onset,
            end,
            ongoing=ongoing,
            bus=names[0],
            buses=names,
            deviation=significant(disturbance.deviation.max()),
            min_voltage_ratio=round(float(disturbance.low.min()), 4),
            max_voltage_ratio=round(float(disturbance.high.max()), 4),
            likelihood=disturbance.likelihood and significant(disturbance.likelihood, 3),
            fault_type=found.pop("fault_type"),
            phases=found.pop("phases"),
            location=found["candidates"][0]["bus"] if found["candidates"] else names[0],
            details={
                "likelihood_is_bound": disturbance.likelihood_is_bound,
                "sites": len(names),
                **found,
                **({"cause": disturbance.cause} if disturbance.cause else {}),
            },
            waveform=None if ongoing else self._waveform(disturbance),
        )

    def _waveform(self, disturbance: Disturbance) -> Block | None:
        frames, buses = disturbance.waveform, disturbance.waveform_buses
        if frames is None or buses is None:
            return None
        flags = (frames.status & status.FLAGGED != 0) * Flag.INVALID.value
        flags |= (frames.status & status.CLOCK_UNLOCKED != 0) * Flag.CLOCK_UNLOCKED.value
        return self._phasors.block_of(frames.values, buses, frames.first, flags)
