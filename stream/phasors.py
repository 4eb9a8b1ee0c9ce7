"""The voltage phasors of a block in one shape, whatever mix of buses the stream has."""

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.block import PHASE_ANGLES, PHASE_MAGNITUDES, Block, Layout


class Phasors:
    """Says in which planes of select(values) the magnitudes and angles are: three of each, or one.

    A stream whose buses are all alike is used as it is. In a mixed one, a bus's single phasor stands
    in for each phase that it lacks.
    """

    def __init__(self, layout: Layout) -> None:
        phases = 3 if any(name in layout.quantities for name in PHASE_MAGNITUDES + PHASE_ANGLES) else 1
        magnitudes = _sources(layout, PHASE_MAGNITUDES, "v_mag")[:phases]
        angles = _sources(layout, PHASE_ANGLES, "v_ang")[:phases]
        self.has_magnitude, self.has_angle = magnitudes[0] >= 0, angles[0] >= 0
        self.three_phase = np.all([layout.has(name) for name in PHASE_MAGNITUDES], axis=0)
        self._layout = layout
        self._sources = np.vstack([magnitudes, angles] if self.has_angle.any() else [magnitudes])
        self._any_plane = layout.measured.argmax(axis=0)
        self._alike = bool((self._sources == self._sources[:, :1]).all() and self.has_magnitude.all())
        planes = self._sources[:, 0].copy() if self._alike else np.arange(len(self._sources))
        self.magnitude_planes: Ints = planes[:phases]
        self.angle_planes: Ints = planes[phases:]
        self.planes: Ints = planes

    def select(self, values: Floats) -> Floats:
        if self._alike:
            return values
        buses = np.arange(values.shape[2])
        absent = self._sources < 0
        selected = np.ascontiguousarray(values[:, np.where(absent, self._any_plane, self._sources), buses])
        # A bus with no magnitude gets a constant one that is missing when its data is, so that its gaps show.
        magnitudes, angles = np.split(selected, [len(self.magnitude_planes)], axis=1)
        magnitudes[..., ~self.has_magnitude] = np.where(np.isfinite(magnitudes[..., ~self.has_magnitude]), 1, np.nan)
        angles[..., ~self.has_angle] = np.nan
        selected.flags.writeable = False
        return selected

    def block_of(self, values: Floats, buses: Ints, first_frame: int, flags: Ints) -> Block:
        """The way back, for some buses: from frames × self.planes × buses to the quantities that they measure."""
        layout, channels = self._layout, {}
        for column, bus in enumerate(buses.tolist()):
            for plane, source in enumerate(self._sources[:, bus].tolist()):
                if source >= 0:
                    channels[layout.buses[bus], layout.quantities[source]] = values[:, plane, column]
        kept = {name: getattr(layout, name) for name in ("nominal_hz", "origin_ns", "dated")}
        own = Layout.of(channels, layout.rate_fps, **kept)
        block = np.full((len(values), *own.measured.shape), np.nan, np.float32)
        for (name, quantity), series in channels.items():
            block[:, own.quantities.index(quantity), own.bus_index[name]] = series
        return Block(own, first_frame, block, flags)


def _sources(layout: Layout, by_phase: tuple[str, ...], single: str) -> Ints:
    """3 × buses: the plane that holds each phase, or its stand-in, or -1."""

    def plane(name: str) -> Ints:
        return np.where(layout.has(name), layout.quantities.index(name) if name in layout.quantities else 0, -1)

    own = np.array([plane(name) for name in by_phase])
    stand_in = np.where(own.max(axis=0) >= 0, own.max(axis=0), plane(single))
    return np.where(own >= 0, own, stand_in)
