"""COMTRADE records (.cfg with .dat, or .cff), read by the comtrade package, as phasors."""

import math
import re
import struct
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import comtrade
import numpy as np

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

MAX_RECORD_BYTES = 256 << 20  # a record is held in memory whole
_MOST_SECONDS = 3600  # of waveforms
_SECTION = re.compile(rb"^-+ *file type:? +(\w+)[^\r\n]*\r?\n", re.IGNORECASE | re.MULTILINE)
_PARSE_ERRORS = (comtrade.ComtradeError, ValueError, IndexError, TypeError, OverflowError, struct.error)
_DEAD_SHARE = 0.02  # of the record's largest voltage in the same unit


def read_comtrade(path: Path, stated: ChannelMap, notes: Notes) -> Recording:
    record = _load(path, notes)
    channels, times_s = record.cfg.analog_channels, np.asarray(record.time, float)
    rising = np.diff(np.maximum.accumulate(times_s), prepend=-np.inf) > 0
    if rising.sum() < 2 or not channels:
        raise InputError("it has no analog samples with distinct times")
    times_s = times_s[rising]
    values = np.column_stack(
        [
            np.asarray(wave, float)[rising] * _to_primary(each)
            for wave, each in zip(record.analog, channels, strict=True)
        ]
    )
    start_ns = _start_ns(record.cfg, stated.time_zone)
    dated, start_ns = start_ns is not None, start_ns or 0
    station = record.station_name.strip() or path.stem
    voltages = [index for index, channel in enumerate(channels) if channel.uu.strip().lower() in ("v", "kv", "pu")]
    if not voltages:
        raise InputError(
            f"it has no voltage channel, only {', '.join(channel.name.strip() for channel in channels[:6])}"
        )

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
        names = [f"{_with_phase(channel)} [{channel.uu.strip()}]" for channel in channels]
        columns = _at_station(identify(names, "", lambda at: values[:1000, at]), station)
        nominal_hz, timing = (record.frequency or 60.0, Timing.of(samples.times_ns[:4000], dated, stated.rate_fps))
    return Recording(
        str(path), "COMTRADE", stated.apply(str(path), columns), timing, samples[:64],
        lambda: iter([Samples(samples.times_ns, samples.values.copy())]), len(samples), nominal_hz,
    )  # fmt: skip


def _load(path: Path, notes: Notes) -> Any:
    """The package pads a short data file with zeros, so it is told only of the samples that are there."""
    data_paths = [each for suffix in (".dat", ".DAT") if (each := path.with_suffix(suffix)).exists()]
    is_combined = path.suffix.lower() == ".cff"
    if not is_combined and not data_paths:
        raise InputError(f"its data file {path.with_suffix('.dat').name} is missing")
    if (path if is_combined else data_paths[0]).stat().st_size > MAX_RECORD_BYTES:
        raise InputError(f"a record's limit is {MAX_RECORD_BYTES >> 20} MB")
    if is_combined:
        parts = _SECTION.split(path.read_bytes(), maxsplit=4)
        sections = {name.upper(): body for name, body in zip(parts[1::2], parts[2::2], strict=True)}
        header, data = sections.get(b"CFG", b""), sections.get(b"DAT", b"")
    else:
        header, data = path.read_bytes(), data_paths[0].read_bytes()
    lines = header.decode("utf-8-sig", "replace").strip().splitlines()
    record = comtrade.Comtrade(use_numpy_arrays=True, use_double_precision=True, ignore_warnings=True)
    try:
        config = comtrade.Cfg(ignore_warnings=True)
        if len(lines) < 2 or sum(int(count) for count in re.findall(r"\d+", lines[1])[1:]) > len(lines):
            raise ValueError("it lists fewer channels than it declares")
        config.read("\n".join(lines))
        data, present = _whole_samples(data, config)
        if present < (declared := config.sample_rates[-1][1]):
            if not present:
                raise InputError("its data file has no whole sample; it is cut short")
            notes.add(str(path), "cut", f"it is cut short: {present:,} of its {declared:,} samples are there")
            last_rate = 3 + config.analog_count + config.status_count + config.nrates
            lines[last_rate] = f"{config.sample_rates[-1][0]},{present}"
        record.read("\n".join(lines), data)
    except InputError:
        raise
    except _PARSE_ERRORS as error:
        raise InputError(f"it is no valid COMTRADE record ({error})") from error
    return record


def _whole_samples(data: bytes, config: Any) -> tuple[bytes, int]:
    if config.ft.upper() != "ASCII":
        row = (
            8
            + config.analog_count * (2 if config.ft.upper() == "BINARY" else 4)
            + 2 * math.ceil(config.status_count / 16)
        )
        return data, len(data) // row
    rows = [row for row in data.replace(b"\x1a", b"").splitlines() if row.strip()]
    if rows and (rows[-1].count(b",") < 1 + config.analog_count + config.status_count or rows[-1].endswith(b",")):
        rows.pop()
    return b"\n".join(rows), len(rows)


def _to_primary(channel: Any) -> float:
    is_secondary = str(channel.pors).strip().lower() == "s" and channel.primary > 0 and channel.secondary > 0
    return (
        float(channel.primary / channel.secondary)
        if is_secondary and channel.uu.strip().lower() in ("v", "kv")
        else 1.0
    )


def _start_ns(config: Any, time_zone: str | None) -> int | None:
    start: datetime = config.start_timestamp
    if start.year < 100:
        start = start.replace(year=start.year + (2000 if start.year < 70 else 1900))
    if not 1970 < start.year < 2200:
        return None
    offset = start.replace(tzinfo=ZoneInfo(time_zone)).utcoffset() if time_zone else None
    if stated := re.fullmatch(r"([-+]?)(\d+)(?:h(\d+))?", str(config._time_code).strip() if config._time_code else ""):
        offset = int(f"{stated[1]}1") * timedelta(hours=int(stated[2]), minutes=int(stated[3] or 0))
    return (start - (offset or timedelta()) - datetime(1970, 1, 1)) // timedelta(microseconds=1) * 1000


def _with_phase(channel: Any) -> str:
    """The channel's name, with the phase field in it where the name does not show the phase."""
    name = re.sub(r"(?i)(?<![^\W_])([vu])l([abc])(?![^\W_])", r"\1\2", channel.name.strip())  # ULA is phase A of a line
    name = re.sub(r"(?i)(?<![^\W_])3?[vu](0|n|x|g)(?![^\W_])", "Vn", name)
    phase, said = channel.ph.strip().lower(), understand(name)
    if "phase" in said.facts or phase not in ("a", "b", "c", "ab", "bc", "ca", "n"):
        return name
    bus = re.sub(rf"(?i)(?<![^\W_]){phase}(?![^\W_])|{phase}(?=\s|$)", "", said.bus(), count=1)
    return f"{' '.join(bus.split())} V{phase}"


def _waveform_columns(
    channels: list[Any], voltages: list[int], waves: list[int], values: Floats, station: str
) -> list[Column]:
    names = [f"{_with_phase(channels[index])} {part}" for part in ("voltage mag", "voltage ang") for index in waves]
    peak = np.nanmax(values[:, : len(waves)], axis=0) / [_to_primary(channels[index]) for index in waves]
    units = np.array([channels[index].uu.strip().lower() for index in waves])
    found = identify(names, "", lambda at: values[:1000, at])
    live = {
        column.bus
        for column in found
        if (at := column.position) < len(waves) and peak[at] > _DEAD_SHARE * peak[units == units[at]].max()
    }
    columns = []
    for column in found:
        is_angle, at = divmod(column.position, len(waves))
        name = f"{channels[waves[at]].name.strip()} {'angle' if is_angle else 'magnitude'}"
        unit = "deg" if is_angle else {"v": "V", "kv": "kV", "pu": "pu"}[units[at]]
        dead = column.quantity and column.bus not in live
        columns.append(
            Column(name, column.position, ignored="it carries no voltage")
            if dead
            else replace(column, name=name, unit=unit)
        )
    others = [
        Column(
            channel.name.strip(),
            -1,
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
