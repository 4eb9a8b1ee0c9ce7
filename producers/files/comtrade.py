"""A COMTRADE record's voltages as phasors: estimated from its waveforms, or the recorder's own."""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from phasorwatch.producers.files.comtrade_record import Analog, Header, load
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.naming.identify import identify
from phasorwatch.producers.naming.vocabulary import understand
from phasorwatch.producers.recording import Column, Notes, Recording
from phasorwatch.stream import waveforms
from phasorwatch.stream.alignment.feed import Samples
from phasorwatch.stream.alignment.timing import Timing
from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.block import NS_PER_S
from phasorwatch.stream.errors import InputError

_MOST_SECONDS = 3600  # of waveforms
_DEAD_SHARE = 0.02  # of the record's largest voltage in the same unit
_VOLTAGE_UNITS = {"v": "V", "volt": "V", "volts": "V", "kv": "kV", "pu": "pu"}
_NOT_ESTIMATED = -1  # the position of a channel that has no phasor


def read_comtrade(path: Path, stated: ChannelMap, notes: Notes) -> Recording:
    header, times_s, values = load(path, notes)
    channels, station = header.analogs, header.station or path.stem
    values *= [_to_primary(channel) for channel in channels]
    start_ns = _start_ns(header, stated.time_zone)
    dated, start_ns = start_ns is not None, start_ns or 0
    voltages = [index for index, channel in enumerate(channels) if channel.unit.lower() in _VOLTAGE_UNITS]
    if not voltages:
        raise InputError(f"it has no voltage channel, only {', '.join(channel.name for channel in channels[:6])}")

    since_second_s = times_s + start_ns % NS_PER_S / NS_PER_S
    nominal_hz, alternating = waveforms.power_frequency(since_second_s, values[:, voltages])
    sampled_fast = np.diff(times_s).min() * nominal_hz <= 1.01 / waveforms.LEAST_SAMPLES_PER_CYCLE
    if sampled_fast and (alternating.any() or times_s[-1] - times_s[0] < 0.05):
        if times_s[-1] - times_s[0] > _MOST_SECONDS:
            raise InputError(f"its waveforms span more than the limit of {_MOST_SECONDS} s")
        nominal_hz = stated.nominal_hz or nominal_hz
        waves = [index for index, alternates in zip(voltages, alternating, strict=True) if alternates]
        frame_times_s, phasors = waveforms.estimate(since_second_s, values[:, waves or voltages], nominal_hz)
        if not len(frame_times_s):
            cut = " (it is cut short)" if (str(path), "cut") in notes.lines else ""
            raise InputError(f"it lasts {1e3 * (times_s[-1] - times_s[0]):.1f} ms{cut}; a phasor needs two cycles")
        if np.isnan(phasors).all():
            raise InputError("samples are missing all through it; a phasor needs two cycles without a gap")
        phasors *= np.exp([-2j * np.pi * nominal_hz * channels[index].skew_s for index in waves or voltages])
        if np.isnan(phasors[-1]).all():
            notes.add(str(path), "sparse", "its later part has too few samples a cycle for phasors, and was left out")
        kept = np.flatnonzero(~np.isnan(phasors).all(axis=1))
        times_ns = start_ns // NS_PER_S * NS_PER_S + np.rint(frame_times_s * NS_PER_S).astype(np.int64)
        samples = Samples(times_ns, np.hstack([np.abs(phasors), np.angle(phasors, deg=True)]))[kept]
        columns = _waveform_columns(channels, voltages, waves, samples.values, station)
        timing = Timing(waveforms.FRAMES_PER_CYCLE * nominal_hz, dated)
    elif not (
        np.percentile(np.nan_to_num(values[:, voltages]), 40, axis=0)
        > 0.2 * np.nanmax(np.abs(values[:, voltages]), axis=0)
    ).any():
        raise InputError("its voltage channels hold neither a 50 or 60 Hz waveform nor RMS values: is the line dead?")
    else:  # a recorder's own RMS values and angles
        samples = Samples(start_ns + np.rint(times_s * NS_PER_S).astype(np.int64), values)
        names = [f"{_with_phase(channel)} [{channel.unit}]" for channel in channels]
        columns = _at_station(identify(names, "", lambda at: values[:1000, at]), station)
        nominal_hz, timing = (header.nominal_hz or 60.0, Timing.of(samples.times_ns[:4000], dated, stated.rate_fps))
    columns = stated.apply(str(path), columns)
    if lacking := [column.name for column in columns if column.quantity and column.position == _NOT_ESTIMATED]:
        raise InputError(f"the channel map uses {lacking[0]!r}, but only waveforms in V, kV or pu give phasors")
    return Recording(
        str(path), "COMTRADE", columns, timing, samples[:64],
        lambda: iter([Samples(samples.times_ns, samples.values.copy())]), len(samples), nominal_hz,
    )  # fmt: skip


def _to_primary(channel: Analog) -> float:
    return channel.to_primary if _VOLTAGE_UNITS.get(channel.unit.lower()) in ("V", "kV") else 1.0


def _start_ns(header: Header, time_zone: str | None) -> int | None:
    if header.start is None:
        return None
    offset = header.utc_offset
    if offset is None and time_zone:
        offset = ZoneInfo(time_zone).utcoffset(header.start)
    return (header.start - (offset or timedelta()) - datetime(1970, 1, 1)) // timedelta(microseconds=1) * 1000


def _with_phase(channel: Analog) -> str:
    """The channel's name, with the phase field in it where the name does not show the phase."""
    name = re.sub(r"(?i)(?<![^\W_])([vu])l([abc])(?![^\W_])", r"\1\2", channel.name)  # ULA is phase A of a line
    name = re.sub(r"(?i)(?<![^\W_])3?[vu](0|n|x|g)(?![^\W_])", "Vn", name)
    phase, said = channel.phase.lower(), understand(name)
    if "phase" in said.facts or phase not in ("a", "b", "c", "ab", "bc", "ca", "n"):
        return name
    bus = re.sub(rf"(?i)(?<![^\W_]){phase}(?![^\W_])|{phase}(?=\s|$)", "", said.bus(), count=1)
    return f"{' '.join(bus.split())} V{phase}"


def _waveform_columns(
    channels: list[Analog], voltages: list[int], waves: list[int], values: Floats, station: str
) -> list[Column]:
    names = [f"{_with_phase(channels[index])} {part}" for part in ("voltage mag", "voltage ang") for index in waves]
    peak = np.nanmax(values[:, : len(waves)], axis=0) / [_to_primary(channels[index]) for index in waves]
    units = np.array([_VOLTAGE_UNITS[channels[index].unit.lower()] for index in waves])
    found = identify(names, "", lambda at: values[:1000, at])
    live = {
        column.bus
        for column in found
        if (at := column.position) < len(waves) and peak[at] > _DEAD_SHARE * peak[units == units[at]].max()
    }
    columns = []
    for column in found:
        is_angle, at = divmod(column.position, len(waves))
        name = f"{channels[waves[at]].name} {'angle' if is_angle else 'magnitude'}"
        unit = "deg" if is_angle else str(units[at])
        dead = column.quantity and column.bus not in live
        columns.append(
            Column(name, column.position, ignored="it carries no voltage")
            if dead
            else replace(column, name=name, unit=unit)
        )
    others = [
        Column(
            channel.name,
            _NOT_ESTIMATED,
            ignored="no waveform at the power frequency" if index in voltages else "not a voltage",
        )
        for index, channel in enumerate(channels)
        if index not in waves
    ]
    return _at_station(columns, station) + others


def _at_station(columns: list[Column], station: str) -> list[Column]:
    """Channel names are only unique within their recorder."""
    alone = len({column.bus for column in columns if column.quantity}) == 1
    return [
        replace(
            column, bus=station if alone or column.named_by_file else f"{station} {column.bus}", named_by_file=False
        )
        if column.quantity
        else column
        for column in columns
    ]
