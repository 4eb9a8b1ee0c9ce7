"""The two ways in: recordings, and arrays of observations."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from phasorwatch.producers.archive import Archive
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.stream.areas.kmeans import one_thread
from phasorwatch.stream.arrays import Bools
from phasorwatch.stream.block import Block
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.phasors import Phasors
from phasorwatch.studies.topology.lines import find_lines
from phasorwatch.studies.topology.observations import LEAST_BUSES, Gatherer, Observations
from phasorwatch.studies.topology.result import Topology
from phasorwatch.studies.topology.screening import Stretch, screen

MAX_BUSES = 2000  # the fit holds buses × buses matrices, and its time grows with the cube
_STRETCH_CELLS = 600_000  # frames × buses in memory at a time
_STRETCH_WINDOWS = 20  # at least, since each stretch spends one on its mean
_STRETCH_FRAMES = 1000  # at least, so that a large grid still has enough to choose a window from
_OFTEN = 0.02  # of the rows: more than stray values
_NOTABLY_FEWER = 0.9


def identify_topology(
    sources: str | Path | Sequence[str | Path],
    *,
    base_mva: float = 100.0,
    window_s: float | None = None,
    duration_s: float | None = None,
    channel_map: ChannelMap | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Topology:
    """The lines behind files, folders or globs of angles and injections. By default the window is chosen."""
    archive = Archive([sources] if isinstance(sources, str | Path) else sources, channel_map or ChannelMap())
    layout = archive.layout
    has_angle, metered = Phasors(layout).has_angle, layout.has("p_mw")
    _check(has_angle, metered, base_mva)
    if window_s is not None and not 0 < window_s < np.inf:
        raise InputError(f"window_s must be above 0, not {window_s}")
    buses, on_circle = np.flatnonzero(has_angle), not _has_whole_turns(archive)
    gatherer = Gatherer(layout.rate_fps, base_mva, None if window_s is None else layout.frames_in(window_s))
    frames = max(_STRETCH_CELLS // len(buses), _STRETCH_FRAMES, _STRETCH_WINDOWS * (gatherer.window_frames or 0))
    for blocks in _stretches(archive.blocks(duration_s=duration_s, wrap_angles=on_circle), frames):
        if not gatherer.started:  # an empty column measures nothing
            metered = np.any([np.isfinite(block.quantity("p_mw")).any(axis=0) for block in blocks], axis=0)
        if metered.any():
            gatherer.add(screen(blocks, buses, metered, on_circle))
        on_progress(archive.progress)
    _check(has_angle, metered, base_mva)
    observations = gatherer.result()
    topology = _topology(replace(observations, buses=buses[observations.buses]), layout.buses, metered, base_mva)
    window_s = round((gatherer.window_frames or 1) / layout.rate_fps, 6)
    return replace(topology, window_s=window_s, remarks=(*archive.notes.lines.values(), *topology.remarks))


def topology_of(
    angle_deg: ArrayLike, injection_mw: ArrayLike, buses: Sequence[str] | None = None, base_mva: float = 100.0
) -> Topology:
    """The lines behind observations × buses of unwrapped angles, against any reference, and net injections.

    NaN is missing, and a column of NaN injections is a bus that measures none.

    >>> flows = np.random.default_rng(0).normal(size=(40, 2))  # per unit, on the lines 0-1 and 1-2
    >>> angle_rad = np.column_stack([flows[:, 0] / 10, 0 * flows[:, 0], -flows[:, 1] / 25])
    >>> found = topology_of(np.degrees(angle_rad), 100 * flows @ [[1, -1, 0], [0, 1, -1]])
    >>> [(edge["from"], edge["to"], round(edge["susceptance"], 1)) for edge in found.edges]
    [('0', '1', 10.0), ('1', '2', 25.0)]
    """
    angle, injection = np.asarray(angle_deg, float), np.asarray(injection_mw, float)
    if angle.ndim != 2 or angle.shape != injection.shape:
        raise InputError(
            f"angles and injections must both be observations × buses, not {angle.shape} and {injection.shape}"
        )
    names = tuple(map(str, range(angle.shape[1]) if buses is None else buses))
    if not len(set(names)) == len(names) == angle.shape[1]:
        raise InputError(f"{angle.shape[1]} columns need as many different bus names")
    if not len(angle):
        raise InputError("too few observations: there are none")
    metered = np.isfinite(injection).any(axis=0)
    _check(np.isfinite(angle).any(axis=0), metered, base_mva)
    injection = np.where(metered, injection, 0)
    good = np.isfinite(angle) & np.isfinite(injection)
    gatherer = Gatherer(1.0, base_mva, 1)
    gatherer.add(Stretch(np.arange(len(angle)), np.where(good, angle, np.nan), np.where(good, injection, np.nan)))
    return _topology(gatherer.result(), names, metered, base_mva)


def _check(has_angle: Bools, metered: Bools, base_mva: float) -> None:
    if not 0 < base_mva < np.inf:
        raise InputError(f"base_mva must be above 0, not {base_mva}")
    if not has_angle.any():
        raise InputError("there are no voltage angles: topology needs columns such as BUS1.v_ang")
    if not (has_angle & metered).any():
        raise InputError("there are no injections at the buses with angles: topology needs columns such as BUS1.p_mw")
    if has_angle.sum() < LEAST_BUSES:
        raise InputError(f"too few buses: only one has an angle, and a line needs {LEAST_BUSES}")
    if has_angle.sum() > MAX_BUSES:
        raise InputError(f"{has_angle.sum():,} buses have angles, and the limit is {MAX_BUSES:,}: take one region")


def _topology(observations: Observations, names: tuple[str, ...], metered: Bools, base_mva: float) -> Topology:
    buses, count, offered = observations.buses, observations.count, observations.offered
    with one_thread():
        lines = find_lines(observations, metered[buses])
    remarks = []
    if count < _NOTABLY_FEWER * offered:
        remarks.append(
            f"{offered - count:,} of {offered:,} observations were not used, for want of good data at some bus."
        )
    if observations.jumps:
        remarks.append(
            f"The angles jump to a new level {observations.jumps:,} time(s). If lines were switched, "
            "the result mixes the networks before and after."
        )
    return Topology(
        tuple(names[bus] for bus in buses),
        lines,
        metered[buses],
        base_mva,
        count,
        left_out=tuple(names[bus] for bus in np.delete(np.arange(len(names)), buses)),
        remarks=tuple(remarks),
    )


def _stretches(blocks: Iterable[Block], frames: int) -> Iterator[list[Block]]:
    """A last, short stretch goes with the one before it."""
    full: list[Block] = []
    filling: list[Block] = []
    held = 0
    for block in blocks:
        filling.append(block)
        held += len(block)
        if held >= frames:
            if full:
                yield full
            full, filling, held = filling, [], 0
    if full or filling:
        yield full + filling


def _has_whole_turns(archive: Archive) -> bool:
    """A DC power flow knows no circle, and its snapshots may differ by whole turns."""
    for recording, conversion in archive.understood:
        angles = [channel for channel in conversion.feed.channels if channel.quantity.endswith("_ang")]
        head = recording.head.values[:, [each.column for each in angles]] * [each.scale for each in angles]
        head = head[np.isfinite(head).all(axis=1)]
        wide = len(head) > 1 and angles and np.ptp(head, axis=0).max() > 361
        if wide and (np.ptp(np.diff(head, axis=0), axis=1) > 180).mean() > _OFTEN:
            return True
    return False
