"""The wide-area alarms: false ones in quiet days, how soon real ones are announced, and what they cost."""

import argparse
import itertools
from collections import Counter

import numpy as np
from measure import CpuClock, report
from threadpoolctl import threadpool_limits

from phasorwatch import Monitor
from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.producers.simulation.scenario import Incident, Scenario
from phasorwatch.producers.simulation.simulator import Simulator

KINDS = {"frequency": "frequency", "oscillation": "oscillation", "island": "islanding"}
BAD_DATA = {"dropout": 5, "zeros": 120, "frozen": 300, "spike": 60, "clock_loss": 300}


def false_alarms(case, hours, every_s):
    monitor = Monitor(keep_events=False)
    for block in Simulator(Grid.load(case), Scenario(every_s=every_s, seed=11)).blocks(3600 * hours):
        monitor.process(block)
    return sum(monitor.event_counts.get(kind, 0) for kind in KINDS.values())


def delays(case, incidents):
    """Seconds until each was announced, and how many gave exactly one event of their kind and no other alarm."""
    grid, found, tally = Grid.load(case), [], Counter()
    for seed, incident in enumerate(incidents):
        monitor, truth, announced = Monitor(), [], []
        scenario = Scenario(incidents=(incident,), every_s={"dropout": 0.5}, seed=seed)
        for second, block in enumerate(Simulator(grid, scenario).blocks(190, on_incident=truth.append), 1):
            monitor.process(block)
            announced += [second for event in monitor.open_events if event.kind == KINDS[incident.kind]]
        alarms = [event for event in monitor.events if event.kind in KINDS.values()]
        found.append(min(announced, default=np.inf) - incident.offset_s)
        tally["once"] += [event.kind for event in alarms] == [KINDS[incident.kind]]
        (members,) = (each.buses for each in truth if each.kind == incident.kind)
        tally["members"] += any(
            {members, tuple(b for b in grid.buses if b not in members)} & {e.buses} for e in alarms if members
        )
    return found, tally


def cost(every_s, incidents=()):
    """Two monitors take the same blocks in turn. One has its wide-area step taken out."""
    grid = Grid.load("case2869pegase")
    scenario = Scenario(rate_fps=60, coverage=2000 / len(grid.buses), every_s=every_s, incidents=incidents, seed=7)
    monitors, clock = {"with": Monitor(), "without": Monitor()}, CpuClock()
    for second, block in enumerate(Simulator(grid, scenario).blocks(600)):
        for name in sorted(monitors, reverse=second % 2):  # the second to run finds the block in the cache
            with clock(name):
                monitors[name].process(block)
        monitors["without"].analysis.wide.follow = lambda frames, values: []
    assert not monitors["with"].analysis.failures
    return 100 * (clock.seconds["with"] / clock.seconds["without"] - 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["delays", "cost", "quiet"])
    parts, rng = parser.parse_args().parts, np.random.default_rng(0)
    for case in ("case39", "case118", "case300") * ("delays" in parts):
        swings = itertools.product((0.1, 0.15, 0.25, 0.4, 0.7, 1.0, 1.6, 2.5), (1.0, 3.0))
        for name, incidents in {
            "swings of 0.1 to 2.5 Hz": [
                Incident("oscillation", 70 + rng.random(), None, 80, deg, frequency_hz=hz) for hz, deg in swings
            ],
            "islands 0.03 Hz apart": [Incident("island", 70 + rng.random(), None, 30, hz) for hz in (0.03, -0.03) * 8],
            "frequency events": [
                Incident("frequency", 70 + rng.random(), None, 30, hz) for hz in (-0.08, 0.1, -0.3, -0.8) * 4
            ],
        }.items():
            seconds, tally = delays(case, incidents)
            print(f"{case}, {name}: announced after {' '.join(f'{each:.1f}' for each in seconds)} s")
            report("  exactly one event, and no other alarm", tally["once"], f"of {len(incidents)}")
            if incidents[0].kind == "island":
                report("  exactly the right members", tally["members"], f"of {len(incidents)}")
    if "cost" in parts:
        cost({"fault": 60})  # imports and compilation
        report("CPU added at 2,000 buses, quiet", cost({}), "%", "25")
        report("with faults and dropouts", cost({"fault": 60, "dropout": 1}), "%", "25")
        report("with a swing for a tenth of the time", cost({}, (Incident("oscillation", 300, None, 60),)), "%", "25")
    if "quiet" in parts:
        report("alarms in 24 quiet hours of IEEE 39", false_alarms("case39", 24, {}), target="0")
        for case, hours, more in (("case39", 6, {"load_step": 900}), ("case118", 3, {}), ("case300", 2, {})):
            busy = false_alarms(case, hours, {"fault": 120, **BAD_DATA, **more})
            report(f"in {hours} hours of {case} with faults and bad data", busy, target="0")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
