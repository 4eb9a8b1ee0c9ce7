"""Data frames, decoded many at a time: every field starts on a 16-bit word, so a run is one matrix."""

from collections.abc import Sequence

import numpy as np

from phasorwatch.producers.c37118.config import FLOAT_FREQUENCY, FLOAT_PHASORS, POLAR, Config
from phasorwatch.stream.alignment.feed import Samples
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.block import NS_PER_S

_BODY_WORD = 7
_ABSENT = 0x8000
_SYNC_LOST, _CONFIG_CHANGE = 1 << 13, 1 << 10
_POOR_STAT_TIME, _POOR_FRAME_TIME = 4, 6  # each code means that the error may be over 10 µs, or 0.2°


class Decoder:
    """A row of its output holds every phasor's magnitude, every phasor's angle in radians, each PMU's
    frequency in Hz, and each PMU's STAT word."""

    def __init__(self, config: Config) -> None:
        self.config = config
        first_words: list[int] = []
        formats, stat_words, frequency_words = [], [], []
        word = _BODY_WORD
        for pmu in config.pmus:
            step = 2 * pmu.words(FLOAT_PHASORS)
            first_words += range(word + 1, word + 1 + step * len(pmu.phasors), step)
            formats += [pmu.format] * len(pmu.phasors)
            stat_words.append(word)
            frequency_words.append(word + 1 + step * len(pmu.phasors))
            word += pmu.block_words
        phasors = [phasor for pmu in config.pmus for phasor in pmu.phasors]
        self.phasors = len(phasors)
        self._first, self._stat_words = np.array(first_words, np.int64), np.array(stat_words)
        self._is_float, self._is_polar = (np.array(formats, np.int64) & bit > 0 for bit in (FLOAT_PHASORS, POLAR))
        self._scale = np.array([phasor.scale for phasor in phasors], np.float32)
        self._offset_rad = np.array([phasor.offset_rad for phasor in phasors], np.float32)
        self._frequency_words = np.array(frequency_words)
        self._float_frequency = np.array([pmu.format & FLOAT_FREQUENCY > 0 for pmu in config.pmus])
        self._nominal_hz = np.array([pmu.nominal_hz for pmu in config.pmus], np.float32)

    def announces_change(self, frames: Sequence[bytes]) -> Ints:
        """For each frame, whether any PMU has its configuration-change bit set."""
        return np.asarray((self._words(frames)[:, self._stat_words] & _CONFIG_CHANGE).any(axis=1))

    def decode(self, frames: Sequence[bytes]) -> Samples:
        words, count, pmus = self._words(frames), self.phasors, len(self._stat_words)
        values = np.empty((len(words), 2 * count + 2 * pmus), np.float32)
        with np.errstate(all="ignore"):
            values[:, :count], values[:, count : 2 * count] = self._phasors(words)
            deviation = words[:, self._frequency_words]
            from_integer = np.where(deviation == _ABSENT, np.nan, self._nominal_hz + deviation.astype(np.int16) / 1000)
            values[:, 2 * count : -pmus] = np.where(
                self._float_frequency, _floats(words, self._frequency_words), from_integer
            )

        second, fraction = (words[:, at].astype(np.int64) << 16 | words[:, at + 1] for at in (3, 5))
        stat = words[:, self._stat_words]
        # A concentrator's own clock says nothing about its PMUs' angles.
        poor_clock = (stat >> 6 & 7 >= _POOR_STAT_TIME) | ((fraction >> 24 & 15 >= _POOR_FRAME_TIME) & (pmus == 1))[
            :, None
        ]
        values[:, -pmus:] = stat | poor_clock * _SYNC_LOST
        return Samples(second * NS_PER_S + (fraction & 0xFFFFFF) * NS_PER_S // self.config.time_base, values)

    def _words(self, frames: Sequence[bytes]) -> Ints:
        return np.frombuffer(b"".join(frames), ">u2").reshape(len(frames), -1).astype(np.uint16)

    def _phasors(self, words: Ints) -> tuple[Floats, Floats]:
        one, other = np.empty((2, len(words), self.phasors), np.float32)
        floats, integers = np.flatnonzero(self._is_float), np.flatnonzero(~self._is_float)
        one[:, floats], other[:, floats] = (
            _floats(words, self._first[floats]),
            _floats(words, self._first[floats] + 2),
        )
        first, second, polar = (
            words[:, self._first[integers]],
            words[:, self._first[integers] + 1],
            self._is_polar[integers],
        )
        absent = (second == _ABSENT) | ((first == _ABSENT) & ~polar)  # a polar magnitude is unsigned
        one[:, integers] = np.where(absent, np.nan, np.where(polar, first, first.astype(np.int16)))
        other[:, integers] = np.where(absent, np.nan, second.astype(np.int16) * np.where(polar, 1e-4, 1))
        rectangular = np.flatnonzero(~self._is_polar)
        real, imaginary = one[:, rectangular], other[:, rectangular]
        one[:, rectangular], other[:, rectangular] = np.hypot(real, imaginary), np.arctan2(imaginary, real)
        return one * self._scale, other - self._offset_rad


def _floats(words: Ints, first: Ints) -> Floats:
    high, low = words.take(first, axis=1).astype(np.uint32), words.take(first + 1, axis=1)
    return np.asarray(high << 16 | low).view(np.float32)
