"""Any number of files as one stream: those that overlap in time side by side, the others one after another."""

import hashlib
import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from phasorwatch.producers.files.formats import expand, naming, open_file, open_frame
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.naming.conversion import Conversion
from phasorwatch.producers.recording import Notes, Part, Recording
from phasorwatch.stream.alignment.aligner import Aligner
from phasorwatch.stream.alignment.feed import Samples
from phasorwatch.stream.block import NS_PER_S, Block, Run
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing

_DISORDER_NS = 5 * NS_PER_S  # rows may be this far out of order between two chunks of a file
_BLOCK_CELLS, _MOST_FRAMES = 500_000, 4096
_READ_AHEAD_CELLS = 2_000_000  # a smaller file is one chunk, and not worth a thread
_MOST_CONFLICTS = 3  # consecutive files may share a boundary row
_FAR_NS = 300 * NS_PER_S
_YEAR_1990_NS = 631_152_000 * NS_PER_S


@dataclass(eq=False)
class Member:
    path: Path
    recording: Recording
    conversion: Conversion

    @property
    def start_ns(self) -> int:
        return int(self.recording.head.times_ns.min())

    @cached_property
    def end_ns(self) -> int:
        """Costs a pass through the file."""
        return max(int(samples.times_ns.max()) for samples in self.samples())

    @cached_property
    def buses(self) -> frozenset[str]:
        return frozenset(channel.bus for channel in self.conversion.feed.channels)

    def samples(self) -> Iterator[Samples]:
        chunks = self.recording.read()
        if self.recording.rows * self.recording.head.values.shape[1] > _READ_AHEAD_CELLS:
            chunks = _ahead(chunks)
        with naming(self.recording.name):
            yield from (self.conversion.apply(samples) for samples in chunks if len(samples))


def _ahead(chunks: Iterator[Samples]) -> Iterator[Samples]:
    """Reads the next chunk on another core while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, chunks, None)
        while (samples := coming.result()) is not None:
            coming = reader.submit(next, chunks, None)
            yield samples


class Archive:
    is_live = False

    def __init__(
        self, sources: Sequence[Any], stated: ChannelMap, stream: str = "grid", part: Part | None = None
    ) -> None:
        """sources are paths, globs or DataFrames."""
        self._stated, self._part, self.notes = stated, part or Part(), Notes()
        self.members: list[Member] = []
        files, refusals = expand([each for each in sources if isinstance(each, str | Path)]), []
        for frame in (each for each in sources if not isinstance(each, str | Path)):
            self.members.append(self._member(Path(), open_frame(frame, stated, self.notes, self._part)))
        for path, named in files.items():
            try:
                self._open(path)
            except InputError as error:
                if named:
                    raise
                refusals.append((str(path), error))
        if not self.members:
            raise refusals[-1][1] if refusals else InputError("no files were given")
        for name, refusal in refusals:
            self.notes.add(name, "skipped", f"skipped: {str(refusal).removeprefix(name + ': ')}")
        self._join_parts()
        if not self._part.is_piece and (unmatched := stated.unmatched([each.recording for each in self.members])):
            self.notes.add("the channel map", "unmatched", f"nothing fits its {listing(unmatched)}")
        self._set_aside_wrong_clocks()
        identity = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        self.run = Run(stream, hashlib.sha256(repr((identity, stated)).encode()).hexdigest()[:16])
        self.layout = self._aligner().layout
        self._rows, self._rows_read = sum(member.recording.rows for member in self.members), 0

    @property
    def progress(self) -> float:
        """Roughly, from 0 to 1."""
        return min(1.0, self._rows_read / max(1, self._rows))

    @property
    def understood(self) -> list[tuple[Recording, Conversion]]:
        return [(member.recording, member.conversion) for member in self.members]

    def blocks(
        self, block_seconds: float | None = None, duration_s: float | None = None, wrap_angles: bool = True
    ) -> Iterator[Block]:
        """The last is marked final. Without a length, blocks are of a size that is quick to process."""
        layout, previous, end = self.layout, None, math.inf
        cut = min(max(1, _BLOCK_CELLS // layout.measured.size), _MOST_FRAMES)
        frames = min(layout.frames_in(block_seconds), 256 * cut) if block_seconds else cut
        merged = self._merge(self._aligner(wrap_angles), frames * max(1, cut // frames))
        for block in (piece for whole in merged for piece in whole.split(frames)):
            if previous is None and duration_s:
                end = block.first_frame + layout.frames_in(duration_s)
            if block.first_frame >= end:
                break
            if previous is not None:
                yield previous
            previous = block.slice(0, int(min(len(block), end - block.first_frame)))
        if previous is not None:
            yield replace(previous, final=True)

    def ticking_blocks(self, duration_s: float | None = None) -> Iterator[Block | None]:
        """The same as a live source's, though a file never keeps its reader waiting."""
        return self.blocks(duration_s=duration_s)

    def _aligner(self, wrap_angles: bool = True) -> Aligner:
        return Aligner([member.conversion.feed for member in self.members], self.run, wrap_angles)

    def _open(self, path: Path) -> None:
        recordings, refusals = open_file(path, self._stated, self.notes, self._part), []
        for recording in recordings:
            try:
                self.members.append(self._member(path, recording))
            except InputError as error:
                refusals.append(error)
        if len(refusals) == len(recordings):
            raise refusals[0]

    def _member(self, path: Path, recording: Recording) -> Member:
        return Member(path, recording, Conversion(recording, self._stated.nominal_kv, self._stated.nominal_hz))

    def _merge(self, aligner: Aligner, frames: int) -> Iterator[Block]:
        """Always reads on in the member that is furthest behind, so only a chunk of each is in memory."""
        behind = [
            (member.start_ns - _DISORDER_NS, index, member.samples()) for index, member in enumerate(self.members)
        ]
        heapq.heapify(behind)
        while behind:
            reached_ns, index, chunks = heapq.heappop(behind)
            feed = self.members[index].conversion.feed
            if (samples := next(chunks, None)) is not None:
                aligner.add(feed, samples)
                self._rows_read += len(samples)
                heapq.heappush(behind, (max(reached_ns, int(samples.times_ns[-1]) - _DISORDER_NS), index, chunks))
            if aligner.late[feed]:
                raise InputError(
                    f"{feed.name}: its time goes back; sort it by time, "
                    "or give --time-zone if it is in local time and the clocks changed"
                )
            for block in aligner.blocks(frames, behind[0][0] if behind else None):
                self._check_conflicts(aligner)
                yield block
        for feed, rows in (+aligner.repeated).items():
            self.notes.add(
                feed.name, "repeated", f"{rows:,} of its rows repeat a time stamp; the first of each was used"
            )

    def _check_conflicts(self, aligner: Aligner) -> None:
        for feed, rows in aligner.conflicting.items():
            if rows > _MOST_CONFLICTS:
                raise InputError(
                    f"{feed.name}: it has other values than another file for the same buses and times (such as "
                    f"{feed.channels[0].bus!r}); analyse the files separately, or rename the buses in a channel map"
                )

    def _join_parts(self) -> None:
        """part1.csv and part2.csv name their bus differently, but are one bus if each starts where the other ends."""
        alike = defaultdict(list)
        for index, member in enumerate(self.members):
            if len(member.buses) == 1 and any(column.named_by_file for column in member.recording.columns):
                alike[re.sub(r"\d+", "", min(member.buses))].append(index)
        for common, indices in alike.items():
            indices.sort(key=lambda index: self.members[index].start_ns)
            parts = [self.members[index] for index in indices]
            if len({part.buses for part in parts}) > 1 and all(
                later.start_ns > earlier.start_ns and -NS_PER_S < later.start_ns - earlier.end_ns < _FAR_NS
                for earlier, later in pairwise(parts)
            ):
                for index, part in zip(indices, parts, strict=True):
                    bus = common.strip(" _-.") or "PMU"
                    columns = [replace(each, bus=bus) if each.quantity else each for each in part.recording.columns]
                    self.members[index] = self._member(part.path, replace(part.recording, columns=columns))

    def _set_aside_wrong_clocks(self) -> None:
        """A PMU that shares no time with any other, while most do with each other, or that is in 1970."""
        devices: dict[frozenset[str], list[Member]] = defaultdict(list)
        for member in self.members:
            devices[member.buses].append(member)
        starts = {buses: min(member.start_ns for member in members) for buses, members in devices.items()}
        usual_ns = sorted(starts.values())[len(starts) // 2]
        usual = [buses for buses, start_ns in starts.items() if abs(start_ns - usual_ns) < _FAR_NS]
        for buses, members in devices.items():
            if buses in usual or any(buses & other for other in usual) or not members[0].recording.timing.dated:
                continue
            wrong = starts[buses] < _YEAR_1990_NS < usual_ns
            alone = sum(abs(start_ns - starts[buses]) < _FAR_NS for start_ns in starts.values()) == 1
            if not wrong and alone and 2 * len(usual) > len(devices):
                last = {each: max(devices[each], key=lambda member: member.start_ns) for each in (buses, *usual)}
                wrong = all(starts[buses] > last[other].end_ns or last[buses].end_ns < starts[other] for other in usual)
            for member in members if wrong else []:
                off = f"{(starts[buses] - usual_ns) / NS_PER_S:+,.0f} s"
                self.notes.add(member.recording.name, "clock", f"set aside: its clock is {off} from the other PMUs'")
                self.members.remove(member)
