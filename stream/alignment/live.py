"""Aligns live feeds on measurement time, waiting a bounded time for the slow ones.

The stream's time is the one that most PMUs agree on. A feed far from it is set aside, so one wrong
clock can neither make the others late nor hold them up. `now` is any steady clock, in seconds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from phasorwatch.stream.alignment.aligner import Aligner
from phasorwatch.stream.alignment.feed import Feed, Samples
from phasorwatch.stream.block import NS_PER_S, Block, Run

_MOST_SKEW_NS = 10 * NS_PER_S
_HEARD_S = 3.0  # a feed that has been silent for longer has no say in what the time is
_START_S = 2.0  # for the other sources to connect, so that the stream starts with all its buses
_MOVE_S = 2.0  # a new time must hold this long before the stream follows it
_MOST_FRAMES = 30


@dataclass
class _Heard:
    feed: Feed
    latest_ns: int
    at: float
    accepted_ns: int | None = None
    aside: bool = False
    late: int = 0
    late_to_tell: int = 100  # and again at each tenfold; a few are usual, as repeats
    holes_ns: tuple[int, ...] = ()
    """The last times before frames that are missing and may yet come."""


class LiveAligner:
    def __init__(self, sources: int, run: Run, wait_s: float, tell: Callable[[str], None]) -> None:
        self._sources, self._run, self._wait_s, self._tell = sources, run, wait_s, tell
        self._heard: dict[str, _Heard] = {}
        self._held: list[tuple[Feed, Samples, float]] = []
        self._aligner: Aligner | None = None
        self._newest_ns, self._newest_at = 0, 0.0
        self._disputed_since: float | None = None
        self._changed = False

    def add(self, feed: Feed, samples: Samples, now: float) -> None:
        """A feed with the name of an earlier one replaces it, as after a change of configuration."""
        known = self._heard.get(feed.name)
        self._changed |= known is None or known.feed is not feed
        self._heard[feed.name] = replace(
            known or _Heard(feed, 0, now), feed=feed, latest_ns=int(samples.times_ns[-1]), at=now
        )
        self._held.append((feed, samples, now))

    def blocks(self, now: float, wall_ns: int, ending: bool = False) -> Iterator[Block]:
        """Whatever is complete by now. wall_ns only breaks a tie between two clocks."""
        if self._aligner is None:
            gathering = len(self._heard) < self._sources and self._held and now - self._held[0][2] < _START_S
            if not self._held or (gathering and not ending):
                return
        yield from self._follow_majority(now, wall_ns)
        if self._changed or self._aligner is None:
            yield from self._rebuild()
        assert self._aligner is not None
        held, self._held = self._held, []
        for feed, samples, at in held:
            if feed is self._heard[feed.name].feed:
                self._admit(self._aligner, self._heard[feed.name], samples, at, wall_ns)
        waited_ns = self._newest_ns + round((now - self._newest_at - self._wait_s) * NS_PER_S)
        expected = [heard for heard in self._heard.values() if not heard.aside and now - heard.at < _HEARD_S]
        for heard in expected:
            heard.holes_ns = tuple(hole_ns for hole_ns in heard.holes_ns if hole_ns > waited_ns - NS_PER_S // 10)
        complete_ns = min((min((heard.accepted_ns or 0, *heard.holes_ns)) for heard in expected), default=0)
        yield from self._aligner.blocks(_MOST_FRAMES, None if ending else max(complete_ns, waited_ns), partial=True)

    def _admit(self, aligner: Aligner, heard: _Heard, samples: Samples, at: float, wall_ns: int) -> None:
        # Behind is judged from the newest data, and ahead from where it would be by now after an outage.
        elapsed_ns = max(0, round((at - self._newest_at) * NS_PER_S))
        own_span_ns = round(len(samples) / heard.feed.timing.rate_fps * NS_PER_S)
        ahead_ns = samples.times_ns - self._newest_ns
        near = (ahead_ns > -_MOST_SKEW_NS) & (ahead_ns < _MOST_SKEW_NS + elapsed_ns + own_span_ns)
        if heard.aside == near.any():
            heard.aside = not heard.aside
            off = f"is set aside: its clock is {ahead_ns[-1] / NS_PER_S:+,.0f} s from the stream's"
            self._tell(f"{heard.feed.name} {off if heard.aside else 'is in time again'}")
        if near.any():
            samples = samples[np.flatnonzero(near)]
            self._align(aligner, heard, samples)
            times_ns = np.unique(np.append(samples.times_ns, heard.accepted_ns or samples.times_ns[0]))
            times_ns = times_ns[times_ns >= (heard.accepted_ns or 0)]
            heard.holes_ns += tuple(
                times_ns[:-1][np.diff(times_ns) > 1.5 * NS_PER_S / heard.feed.timing.rate_fps].tolist()
            )
            heard.accepted_ns = int(times_ns[-1])
            recent = [
                each.accepted_ns or self._newest_ns
                for each in self._heard.values()
                if not each.aside and at - each.at <= self._wait_s
            ]
            if (newest_ns := _middle(recent, wall_ns)) > self._newest_ns:
                self._newest_ns, self._newest_at = newest_ns, at

    def _align(self, aligner: Aligner, heard: _Heard, samples: Samples) -> None:
        """A feed that is always late would otherwise look like one that sends nothing."""
        before = aligner.late[heard.feed]
        aligner.add(heard.feed, samples)
        heard.late += aligner.late[heard.feed] - before
        if heard.late >= heard.late_to_tell:
            heard.late_to_tell = 10 * heard.late
            behind = f"{(self._newest_ns - int(samples.times_ns[0])) / NS_PER_S:.1f} s behind the others"
            self._tell(
                f"{heard.feed.name}: {heard.late:,} frames came too late to be used, {behind}; "
                f"--wait-s is {self._wait_s:g}"
            )

    def _follow_majority(self, now: float, wall_ns: int) -> Iterator[Block]:
        voters = [heard for heard in self._heard.values() if now - heard.at < _HEARD_S or self._aligner is None]
        if self._aligner is not None and not any(heard.aside for heard in voters):
            self._disputed_since = None
            return

        def support(candidate: _Heard) -> tuple[int, int]:
            agreeing = sum(abs(heard.latest_ns - candidate.latest_ns) < _MOST_SKEW_NS for heard in voters)
            return agreeing, -(abs(candidate.latest_ns - wall_ns) // _MOST_SKEW_NS)

        winner = max(voters, key=support)
        if self._aligner is not None:
            if not winner.aside:
                self._disputed_since = None
                return
            self._disputed_since = now if self._disputed_since is None else self._disputed_since
            # A lone clock does not take over from a majority that is merely silent.
            outnumbered = 2 * support(winner)[0] <= len(self._heard) and support(winner)[1] < 0
            if now - self._disputed_since < _MOVE_S or outnumbered:
                return
            yield from self._aligner.blocks(_MOST_FRAMES)
            self._tell(f"the stream's time jumps by {(winner.latest_ns - self._newest_ns) / NS_PER_S:+,.0f} s")
            self._run = replace(self._run, id=f"{self._run.id.partition('@')[0]}@{winner.latest_ns}")
        self._aligner, self._disputed_since = None, None
        agreeing = [heard.latest_ns for heard in voters if abs(heard.latest_ns - winner.latest_ns) < _MOST_SKEW_NS]
        self._newest_ns, self._newest_at = _middle(agreeing, wall_ns), now
        for heard in self._heard.values():
            heard.accepted_ns, heard.holes_ns = None, ()

    def _rebuild(self) -> Iterator[Block]:
        old = self._aligner
        if old is not None:
            yield from old.blocks(_MOST_FRAMES)
        self._aligner = Aligner([self._heard[name].feed for name in sorted(self._heard)], self._run)
        if old is not None and old.next_frame is not None:
            self._aligner.next_frame = self._aligner.layout.frame_at(old.layout.time_ns(old.next_frame))
        self._changed = False


def _middle(times_ns: list[int], wall_ns: int) -> int:
    """The median, so that no one clock starts the others' wait. Times in the future count only if all are."""
    times_ns = sorted([time_ns for time_ns in times_ns if time_ns <= wall_ns + NS_PER_S // 2] or times_ns)
    return times_ns[len(times_ns) // 2] if times_ns else 0
