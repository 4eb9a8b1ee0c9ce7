"""Learns normal operation from an archive: the monitor's own detector, run over independent pieces of it.

The pieces depend on the files alone and their counts add exactly, so any number of workers, here or on a
Dask cluster, gives the same baseline.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from pyarrow import parquet

from phasorwatch.producers.archive import Archive
from phasorwatch.producers.files.formats import expand, naming
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.recording import Part
from phasorwatch.stream.baseline import MAGIC, Baseline
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.voltage.detector import Detector
from phasorwatch.studies.loading import load_baseline

_PIECE_CELLS = 50_000_000  # of a Parquet file; each piece costs a warm-up of two frames
_TOGETHER_NS = 5_000_000_000  # files that start this near to each other are one piece
_MOST_THREADS = 8  # each holds a chunk or two in memory


@dataclass(frozen=True)
class Piece:
    paths: tuple[Path, ...]
    row_groups: range | None = None


def learn_baseline(
    sources: str | Path | Sequence[str | Path],
    *,
    settings: Settings | None = None,
    channel_map: ChannelMap | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Baseline:
    """From recordings, and from earlier baselines, which are added in. A Dask cluster's workers need
    phasorwatch and the same paths."""
    sources, stated = [sources] if isinstance(sources, str | Path) else sources, channel_map or ChannelMap()
    earlier = [path for path, named in expand(sources).items() if named and _is_baseline(path)]
    recordings = [source for source in sources if Path(source) not in earlier]
    pieces = _pieces(recordings, stated) if recordings else []
    total = Baseline.merged([load_baseline(path) for path in earlier])
    learn = partial(_learn, stated=stated, settings=settings or Settings())
    for done, part in enumerate(_on_cluster(learn, pieces, scheduler) if scheduler else _here(learn, pieces), 1):
        total = Baseline.merged([total, part])
        on_progress(done / len(pieces))
    if not total.counts.any():
        raise InputError("there are no voltage magnitudes to learn from")
    return total


def _is_baseline(path: Path) -> bool:
    with naming(str(path)), path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _pieces(sources: Sequence[str | Path], stated: ChannelMap) -> list[Piece]:
    members = sorted(
        Archive(sources, stated, part=Part(magnitudes_only=True)).members, key=lambda member: member.start_ns
    )
    groups: list[list[Path]] = []
    began_ns, placed = 0, set()
    for member in (member for member in members if member.path not in placed):
        if not groups or member.start_ns - began_ns > _TOGETHER_NS:
            groups.append([])
            began_ns = member.start_ns
        groups[-1].append(member.path)
        placed.add(member.path)
    is_parquet = {member.path for member in members if member.recording.format == "Parquet"}
    return [
        Piece(tuple(path.resolve() for path in paths), row_groups)
        for paths in groups
        for row_groups in (_runs_of_row_groups(paths[0]) if len(paths) == 1 and paths[0] in is_parquet else [None])
    ]


def _runs_of_row_groups(path: Path) -> list[range | None]:
    metadata = parquet.read_metadata(path)
    groups = metadata.num_row_groups
    pieces = min(groups, -(-metadata.num_rows * metadata.num_columns // _PIECE_CELLS))
    return [range(groups * piece // pieces, groups * (piece + 1) // pieces) for piece in range(pieces)]


def _learn(piece: Piece, stated: ChannelMap, settings: Settings) -> Baseline:
    archive = Archive(piece.paths, stated, part=Part(True, piece.row_groups, is_piece=True))
    phasors = Phasors(archive.layout)
    detector, end = Detector(archive.layout, phasors, settings), None
    for block in archive.blocks():
        if end is not None and block.first_frame > end:
            detector.skip(block.first_frame - end)
        values, deviation, start = phasors.select(block.values), np.empty(block.flags.shape, np.float32), 0
        while start < len(block):
            start += len(detector.scan(values[start:], block.flags[start:], deviation[start:]))
            if detector.transient_is_complete:
                detector.end_transient()
        detector.review_floor(not detector.transient_frames)
        end = block.end_frame
    measuring = np.flatnonzero(phasors.has_magnitude)
    return Baseline(archive.layout.names(measuring), detector.counts(measuring))


def _here(learn: Callable[[Piece], Baseline], pieces: list[Piece]) -> Iterator[Baseline]:
    """Threads are enough: Arrow and the kernels release the interpreter's lock."""
    threads = min(_MOST_THREADS, os.cpu_count() or 1)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(pieces), 8 * threads):
            yield from pool.map(learn, pieces[start : start + 8 * threads])


def _on_cluster(learn: Callable[[Piece], Baseline], pieces: list[Piece], scheduler: str) -> Iterator[Baseline]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install phasorwatch with its dask extra") from error
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from error
    with client:
        futures = client.map(learn, pieces, pure=False)[::-1]
        while futures:
            yield futures.pop().result()
