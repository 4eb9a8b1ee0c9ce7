"""Finds a damped sinusoid in a few series: its frequency, its damping, and the stretch of time that it fills.

The spectrum proposes a frequency. A bank of envelopes then finds where the swing starts and ends, since a fit
across its start would call any ringdown growing. Least squares on that stretch gives the eigenvalue.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from phasorwatch.stream.arrays import Bools, Complexes, Floats, kernel
from phasorwatch.stream.robust import rank

LOWEST_HZ, HIGHEST_HZ = 0.1, 2.5
_LOWEST_COMMON_HZ, _NO_SAY = 0.2, 1e6  # below this the whole system's wander looks like a swing, and is ignored
_PADDED = 512
_PEAK_OVER_NOISE, _STIRRING_OVER_NOISE = 15.0, 11.0
_FINEST_NOISE_HZ = 2e-5  # noise-free data is not fitted to its rounding
_WIDEST_NOISE_RATIO = 100.0  # between components
_DECAYS_PER_S = np.array([-0.3, -0.15, -0.06, 0, 0.06, 0.12, 0.2, 0.35, 0.6, 1.0])
_CHANCE = 3.0  # so much significance a component has by chance, and its part in the shape is shrunk by it
_LONGEST_MEMORY = 0.5  # buses in step cannot wander apart, so more than this is a slow swing and no noise
_RISING_FROM_HZ = 1.0  # a PMU's own noise, once differenced, rises faster than a first-order process can
_SHORTEST_S = 4
_EDGE_COST = 0.03  # a start or an end within the window must explain this much more


@dataclass(frozen=True)
class Mode:
    """series ≈ Re(shape · exp(eigenvalue · seconds since start)), for the ticks from start to stop."""

    eigenvalue: complex
    shape: Complexes
    start: int
    stop: int
    significance: float
    """Its energy over that of the noise at its frequency."""
    rest: "Spectrum"
    """Of what it leaves."""

    @property
    def frequency_hz(self) -> float:
        return self.eigenvalue.imag / (2 * np.pi)

    @property
    def damping_ratio(self) -> float:
        return -self.eigenvalue.real / abs(self.eigenvalue)


class Spectrum:
    """Of series (ticks × components) that are zero where they are not valid. The last is common to all buses."""

    def __init__(self, series: Floats, valid: Bools, ticks_per_s: float) -> None:
        self._series, self._valid, self._per_s = series, valid, ticks_per_s
        self._band, self.hz, self._cosines = _bins(ticks_per_s)
        self.power, self.noise, self._clear, self._tallest = _weigh(
            np.fft.rfft(np.ascontiguousarray(series.T), _PADDED)[:, self._band],
            series,
            int(valid.sum()),
            self.hz,
            self._cosines,
        )
        """bins × components. White noise has its variance in every bin."""

    @property
    def total(self) -> Floats:
        return np.asarray((self.power * (self.noise < _NO_SAY)).sum(axis=1))

    @property
    def is_stirring(self) -> bool:
        """Whether something may soon be a peak."""
        return self._tallest > _STIRRING_OVER_NOISE

    def peaks_hz(self) -> list[float]:
        """Those that stand clear of the noise, the widest swing of angle first."""
        if self._tallest <= _PEAK_OVER_NOISE:
            return []
        clear = self._clear
        tops = 1 + np.flatnonzero((clear[1:-1] > clear[:-2]) & (clear[1:-1] >= clear[2:]))
        return list(self.hz[tops[np.argsort(-clear[tops] / self.hz[tops] ** 2)]].tolist())

    def bin_of(self, hz: float) -> int:
        return int(np.abs(self.hz - hz).argmin())

    def fit(self, hz: float) -> Mode | None:
        from scipy.optimize import leastsq

        scale = np.sqrt(self.noise[self.bin_of(hz)])
        start, stop, decay = self._stretch(self._series / scale, hz)
        # The stretch is known to a second, and a disturbance's first swing is not yet linear.
        edge = round(self._per_s / 2)
        ticks = start + edge + np.flatnonzero(self._valid[start + edge : stop - edge * (stop < len(self._valid))])
        if len(ticks) < _SHORTEST_S * self._per_s / 2:
            return None
        times_s = (ticks - start) / self._per_s
        taper = np.sin(np.pi * (ticks - ticks[0] + edge) / (ticks[-1] - ticks[0] + 2 * edge))[:, None] ** 0.5
        observed = taper * self._series[ticks] / scale
        trend = np.linalg.qr(taper * np.column_stack([np.ones(len(ticks)), times_s]))[0]
        observed -= trend @ (trend.T @ observed)

        def waves(guess: Floats) -> Floats:
            """ticks × 2, to be multiplied by a shape's real and imaginary part."""
            return np.asarray(np.exp(_eigenvalue(guess).conjugate() * times_s).view(float).reshape(-1, 2))

        def solve(guess: Floats) -> tuple[Floats, Floats]:
            tapered = taper * waves(guess)
            tapered -= trend @ (trend.T @ tapered)
            (a, b), (_, d) = (tapered.T @ tapered).tolist()
            amounts = np.array([[d, -b], [-b, a]]) @ (tapered.T @ observed) / (a * d - b * b + 1e-12 * a * a + 1e-300)
            return amounts, (observed - tapered @ amounts).ravel()

        start_from = (-decay, 2 * np.pi * hz)
        best, *_ = leastsq(lambda guess: solve(guess)[1], start_from, full_output=True, ftol=1e-5, maxfev=40)
        amounts, found_hz = solve(best)[0] * scale, best[1] / (2 * np.pi)
        if not self.hz[0] < found_hz < self.hz[-1]:
            return None
        swing, rest = waves(best) @ amounts, self._series.copy()
        rest[ticks] -= swing
        gain = np.square(self._series[ticks]).sum(axis=0) - np.square(rest[ticks]).sum(axis=0)
        calm = self._valid.copy()  # but for the swing's ends, which are no noise
        calm[max(0, start - 2 * edge) : ticks[0]] = calm[ticks[-1] + 1 : stop + 2 * edge] = False
        without = Spectrum(rest * calm[:, None], calm, self._per_s)
        # A weak component holds only its last seconds, so its noise is judged where the swing is too.
        louder = np.square(rest[ticks]).mean(axis=0) / (np.square(rest[calm]).mean(axis=0) + 1e-300)
        noise = without.noise[self.bin_of(found_hz)] * np.maximum(louder, 1)
        significance = np.maximum(gain / noise / 2, 1e-9)
        shape = (amounts[0] + 1j * amounts[1]) * np.maximum(1 - _CHANCE / significance, 0)
        return Mode(_eigenvalue(best), shape, start, stop, float(significance.sum()), without)

    def _stretch(self, series: Floats, hz: float) -> tuple[int, int, float]:
        """The first and last tick, and the decay, of the envelope that explains most."""
        block = round(self._per_s)
        still = series * np.exp(-2j * np.pi * hz / self._per_s * np.arange(len(series)))[:, None]
        sums = still.reshape(-1, block, series.shape[1]).sum(axis=1)
        counts = self._valid.reshape(-1, block).sum(axis=1)
        envelopes, squares, worth, choices = _envelopes(len(counts))
        explained = np.square(envelopes @ sums.view(float)).sum(axis=1) / (squares @ counts + 1e-9)
        start, stop, decay = choices[int((explained * worth).argmax())]
        return block * max(start, int((counts > 0).argmax())), block * stop, decay


def _eigenvalue(guess: Floats) -> complex:
    """Within what 20 s can hold without overflow."""
    return complex(min(max(guess[0], -5), 1), guess[1])


@kernel
def _weigh(
    spectra: Complexes, series: Floats, count: int, hz: Floats, cosines: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """The power, the noise, for each bin the power that stands clear of it, and their largest ratio.
    Noise is taken as a first-order
    process, whose level is the median of the spectrum with its slope removed."""
    (components, bins), tallest = spectra.shape, 0.0
    power, noise, clear = np.empty((bins, components)), np.empty((bins, components)), np.empty(bins)
    flat = np.empty((bins + 1) // 2, np.float32)  # padding makes every other bin nearly a repeat
    for c in range(components):
        lagged, square = 0.0, 1e-300 + series[0, c] ** 2
        for t in range(1, len(series)):
            lagged, square = lagged + series[t, c] * series[t - 1, c], square + series[t, c] ** 2
        memory = lagged / square if c == components - 1 else min(lagged / square, _LONGEST_MEMORY)
        for b in range(bins):
            power[b, c] = (spectra[c, b].real ** 2 + spectra[c, b].imag ** 2) / count
            noise[b, c] = 1 / (1 + memory**2 - 2 * memory * cosines[b] + 1e-9)
            flat[b // 2] = power[b, c] / noise[b, c]
        level = rank(flat, 0.5) / np.log(2)
        for b in range(bins):
            least = noise[b, 0] / _WIDEST_NOISE_RATIO if 0 < c < components - 1 else 0.0
            least = _NO_SAY if c == components - 1 and hz[b] < _LOWEST_COMMON_HZ else least
            rising = 1 + (memory < 0) * (hz[b] / _RISING_FROM_HZ) ** 2
            noise[b, c] = max(level * noise[b, c] * rising, least, _FINEST_NOISE_HZ**2)
            clear[b] = (clear[b] if c else 0.0) + power[b, c] * (power[b, c] > _PEAK_OVER_NOISE * noise[b, c])
            tallest = max(tallest, power[b, c] / noise[b, c])
    return power, noise, clear, tallest


@cache
def _bins(ticks_per_s: float) -> tuple[slice, Floats, Floats]:
    """A little more than the band, so that a mode at its edge is still a peak."""
    hz = np.fft.rfftfreq(_PADDED, 1 / ticks_per_s)
    band = slice(*hz.searchsorted([0.7 * LOWEST_HZ, min(1.04 * HIGHEST_HZ, 0.47 * ticks_per_s)]))
    return band, hz[band], np.cos(2 * np.pi * hz[band] / ticks_per_s)


@cache
def _envelopes(seconds: int) -> tuple[Floats, Floats, Floats, list[tuple[int, int, float]]]:
    stretches = [(start, stop) for start in range(seconds) for stop in range(start + _SHORTEST_S, seconds + 1)]
    choices = [(start, stop, float(decay)) for start, stop in stretches for decay in _DECAYS_PER_S]
    starts, stops, decays = np.array(choices).T[:, :, None]
    second = np.arange(seconds)
    envelopes = np.exp(-decays * (second - starts)) * (second >= starts) * (second < stops)
    worth = 1 - _EDGE_COST * ((starts > 0).astype(int) + (stops < seconds))[:, 0]
    return envelopes, envelopes**2, worth, choices
