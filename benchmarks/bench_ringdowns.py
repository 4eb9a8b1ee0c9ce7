"""Ringdowns of Kundur's two-area case from ANDES, an independent simulator, against its own eigenvalues.

Each is resampled as PMUs would report it, with noise, ambient wander of the frequency and 2% of the frames lost.
The eigenvalue is that of the system where it has settled. ANDES is GPL, and only this benchmark uses it.
"""

import itertools

import andes
import numpy as np
from measure import report

from phasorwatch import Block, Layout, Monitor

AT_S, END_S = 10.0, 50.0
DISTURBANCES = {
    "fault at bus 7": [("Fault", {"bus": 7, "tf": AT_S, "tc": AT_S + 0.08, "xf": 0.02})],
    "fault at bus 8": [("Fault", {"bus": 8, "tf": AT_S, "tc": AT_S + 0.08, "xf": 0.02})],
    "fault at bus 10": [("Fault", {"bus": 10, "tf": AT_S, "tc": AT_S + 0.05, "xf": 0.01})],
    "a tie trips and recloses": [("Toggle", {"model": "Line", "dev": "Line_4", "t": t}) for t in (AT_S, AT_S + 0.5)],
    "a tie trips": [("Toggle", {"model": "Line", "dev": "Line_4", "t": AT_S})],
    "line 8-9 trips": [("Toggle", {"model": "Line", "dev": "Line_8", "t": AT_S})],
}


def ringdown(disturbance):
    system = andes.load(andes.get_case("kundur/kundur_full.xlsx"), setup=False, default_config=True, no_output=True)
    system.Toggle.u.v[0] = 0  # the case's own disturbance
    for model, parameters in disturbance:
        system.add(model, dict(parameters))
    system.setup()
    system.PFlow.run()
    system.TDS.config.tf, system.TDS.config.tstep, system.TDS.config.no_tqdm = END_S, 1 / 120, 1
    assert system.TDS.run()
    series, bus = system.dae.ts, system.Bus
    times_s, magnitudes, angles = series.t.copy(), series.y[:, bus.v.a], series.y[:, bus.a.a]
    system.j_update(system.exist.pflow_tds)  # the simulation keeps an old Jacobian for as long as it converges
    system.EIG.run()
    (inter_area,) = (value for value in system.EIG.mu if 0.4 < value.imag / (2 * np.pi) < 0.9)
    areas = {
        frozenset(str(idx) for idx, own in zip(bus.idx.v, bus.area.v, strict=True) if own == area) for area in (1, 2)
    }
    return list(map(str, bus.idx.v)), times_s, magnitudes, angles, inter_area, areas


def measured(buses, times_s, magnitudes, angles, rate_fps, noise, rng):
    frames_s = np.arange(round(END_S * rate_fps)) / rate_fps
    values = np.array([[np.interp(frames_s, times_s, each) for each in part.T] for part in (magnitudes, angles)]).T
    values = values.swapaxes(1, 2) + rng.normal(0, noise, (len(frames_s), 2, len(buses)))
    wander_hz = 0.02 + np.cumsum(rng.normal(0, 0.002 / rate_fps**0.5, len(frames_s)))
    values[:, 1] = (np.degrees(values[:, 1]) + 360 * np.cumsum(wander_hz)[:, None] / rate_fps + 180) % 360 - 180
    values[np.repeat(rng.random((len(frames_s), 1, len(buses))) < 0.02, 2, axis=1)] = np.nan
    layout = Layout.of(itertools.product(buses, ("v_mag", "v_ang")), rate_fps, nominal_hz=60)
    return Block(layout, 0, values, np.zeros((len(values), len(buses)), np.uint8), final=True)


def main():
    andes.config_logger(40)
    for name, disturbance in DISTURBANCES.items():
        *recording, eigenvalue, areas = ringdown(disturbance)
        true_hz, true_damping = eigenvalue.imag / (2 * np.pi), -eigenvalue.real / abs(eigenvalue)
        errors, right, runs = [], 0, list(itertools.product((25, 30, 60), (0.0005, 0.002), range(3)))
        for rate_fps, noise, seed in runs:
            events = Monitor().process(measured(*recording, rate_fps, noise, np.random.default_rng(seed)))
            swings = [event.details for event in events if event.kind == "oscillation"]
            errors += [(each["frequency_hz"] - true_hz, each["damping_ratio"] - true_damping) for each in swings]
            right += [set(map(frozenset, each["groups"])) for each in swings] == [areas] and not any(
                event.kind == "islanding" for event in events
            )
        print(f"{name}: {true_hz:.3f} Hz, damping {true_damping:.1%}")
        report("  runs with one oscillation, the right two areas and no island", right, f"of {len(runs)}")
        worst_hz, worst_damping = np.abs(errors).max(axis=0) if errors else (np.nan, np.nan)
        report("  worst error of frequency", worst_hz, "Hz", "0.02")
        report("  worst error of damping", 100 * worst_damping, "points", "2")


if __name__ == "__main__":
    main()
