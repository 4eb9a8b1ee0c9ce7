"""What a PMU and its link do to the truth: its filter, its ratio errors and noise, and its failures."""

import numpy as np

from phasorwatch.producers.simulation.scenario import Incident
from phasorwatch.stream.arrays import Complexes, Floats, Ints, wrap_deg
from phasorwatch.stream.block import PHASE_ANGLES, PHASE_MAGNITUDES, Flag, Layout

QUANTITIES = (*PHASE_MAGNITUDES, *PHASE_ANGLES, "freq", "p_mw", "q_mvar")
_MAGNITUDES, _ANGLES, _FREQUENCY, _P, _Q = slice(0, 3), slice(3, 6), 6, 7, 8
_RATIO_ERROR_PER_NOISE = 2.0  # fixed errors of the instrument transformers: 0.1% at the default noise
_FREQUENCY_HZ_PER_NOISE = 2.0  # 1 mHz at the default noise


def filtered_step(since_s: Floats, nominal_hz: float, rate_fps: float) -> Floats:
    """The response of the PMU's triangular window to a step: two cycles wide, or one frame if that is more."""
    x = np.clip(since_s / max(1 / nominal_hz, 0.5 / rate_fps), -1, 1)
    return np.asarray(0.5 + x - 0.5 * x * np.abs(x))


class Devices:
    def __init__(self, layout: Layout, noise: float, rng: np.random.Generator) -> None:
        self._layout, self._noise, self._rng = layout, noise, rng
        magnitude, angle = _RATIO_ERROR_PER_NOISE * noise * rng.standard_normal((2, 3, len(layout.buses)))
        self._ratio = np.exp(magnitude + 1j * angle)
        self._frozen: dict[Incident, Floats] = {}

    def measure(self, phasors: Complexes, frequency_hz: Floats, injection_mva: Complexes) -> Floats:
        """frames × QUANTITIES × buses, from frames × 3 × buses and two of frames × buses."""
        shape = (len(phasors), len(QUANTITIES), len(self._layout.buses))
        values = self._rng.standard_normal(shape, np.float32) * np.float32(self._noise)
        phasors = (phasors * self._ratio).astype(np.complex64)
        values[:, _MAGNITUDES] = np.abs(np.abs(phasors) + values[:, _MAGNITUDES])
        values[:, _ANGLES] = wrap_deg(np.degrees(np.angle(phasors) + values[:, _ANGLES]))
        values[:, _FREQUENCY] = frequency_hz + _FREQUENCY_HZ_PER_NOISE * values[:, _FREQUENCY]
        values[:, _P] = injection_mva.real * (1 + values[:, _P])
        values[:, _Q] = injection_mva.imag * (1 + values[:, _Q])
        return values

    def spoil(self, values: Floats, flags: Ints, first_frame: int, incidents: list[Incident]) -> None:
        """Apply the failures, in place. first_frame counts from the start of the simulation."""
        self._frozen = {incident: held for incident, held in self._frozen.items() if incident in incidents}
        rate_fps = self._layout.rate_fps
        for incident in incidents:
            start = round(incident.offset_s * rate_fps) - first_frame
            stop = start + self._layout.frames_in(incident.duration_s or 0)
            frames = np.arange(max(start, 0), min(stop, len(values)))
            if not len(frames):
                continue
            bus = self._layout.bus_index[incident.bus or ""]
            device = values[frames[0] : frames[-1] + 1, :, bus]
            size = incident.size or 0
            match incident.kind:
                case "dropout":
                    device[:] = np.nan
                case "zeros":
                    device[:] = 0
                case "frozen":
                    device[:] = self._frozen.setdefault(incident, device[0].copy())
                case "spike" | "fuse":
                    hit = ["ABC".index(phase) for phase in incident.phases or ""]
                    device[:, hit] *= size + (incident.kind == "spike")
                case "swap":
                    device[:, [1, 2, 4, 5]] = device[:, [2, 1, 5, 4]]
                case "clock_loss":
                    drift_deg = size * (frames - start)[:, None] / rate_fps
                    device[:, _ANGLES] = wrap_deg(device[:, _ANGLES] + drift_deg)
                    flags[frames, bus] |= np.uint8(Flag.CLOCK_UNLOCKED)
