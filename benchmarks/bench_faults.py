"""Detection, type and location of faults on grids, seeds and machine constants that training never saw.

PMUs are on a quarter of the buses. Each run draws its own constants. The monitor's model has each source's
reactance 20% too high or too low, at random, and knows no other constant.
Faults fall on any bus, with the simulator's usual mix.
"""

import argparse
from collections import Counter

import numpy as np
from measure import report
from sklearn.metrics import f1_score

import phasorwatch
from phasorwatch.producers.simulation.faults import Constants, SequenceNetworks, grid_model
from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.producers.simulation.scenario import Scenario
from phasorwatch.producers.simulation.simulator import Simulator

TYPES = ("SLG", "LL", "LLG", "3P", "unbalanced", None)
BALANCED = np.exp(-2j * np.pi / 3 * np.arange(3))[:, None]


def trials(grid, seed, seconds=120):
    """For each fault that dips a PMU by 2%: itself, its events with and without the model, and a test for nearness."""
    rng = np.random.default_rng([seed, 99])
    constants, truth = Constants.drawn(len(grid.voltage), rng), []
    wrong = constants.source_reactance_pu * rng.choice((0.8, 1.2), len(grid.voltage))
    monitors = [phasorwatch.Monitor(grid=grid_model(grid, "", Constants(wrong))), phasorwatch.Monitor()]
    simulator = Simulator(grid, Scenario(coverage=0.25, seed=seed, every_s={"fault": 4}, calm_s=10), constants)
    blocks = list(simulator.blocks(seconds, on_incident=truth.append))
    found = [[event for block in blocks for event in monitor.process(block)] for monitor in monitors]
    networks, pmus = SequenceNetworks(grid, constants), grid.node[[grid.index(bus) for bus in simulator.layout.buses]]
    for fault in (fault for fault in truth if fault.offset_s < seconds - 1):
        node = grid.node[grid.index(fault.bus)]
        during = grid.voltage * BALANCED + networks.voltage_change(node, fault.fault_type, fault.phases, fault.size)
        if (np.abs(during) / np.abs(grid.voltage))[:, pmus].min() <= 0.98:
            near = [
                [
                    event
                    for event in events
                    if -0.1 < event.offset_s - fault.offset_s < 1.5 and event.kind != "regrouping"
                ]
                for events in found
            ]
            yield fault, *near, lambda bus, node=node: grid.admittance[node, grid.node[grid.index(bus)]] != 0


def show_confusion(title, pairs):
    counts = Counter(pairs)
    print(f"  {title:<26}" + "".join(f"{name or 'none':>11}" for name in TYPES))
    for true in TYPES[:4]:
        print(f"  {'true ' + true:>26}" + "".join(f"{counts[true, name]:>11}" for name in TYPES))


def evaluate(case, seeds):
    grid = Grid.load(case)
    rows = [row for seed in range(1000, 1000 + seeds) for row in trials(grid, seed)]
    once = [
        (fault, located[0], plain[0], near)
        for fault, located, plain, near in rows
        if [event.kind for event in located] == ["sag"] == [event.kind for event in plain]
    ]
    report(f"{case}: of {len(rows)} faults, found exactly once as a sag", 100 * len(once) / len(rows), "%", "99")
    for title, which in (("with --grid", 1), ("without", 2)):
        right = np.mean([row[which].fault_type == row[0].fault_type for row in once])
        report(f"  type right, {title}", 100 * right, "%", "97" * (which == 1))
        report(
            f"  location within one bus, {title}",
            100 * np.mean([row[3](row[which].location) for row in once]),
            "%",
            "90" * (which == 1),
        )
    typed = [(fault, event) for fault, event, _, _ in once if event.fault_type == fault.fault_type and event.phases]
    report(
        "  phases right, where the type is and they are given",
        100 * np.mean([fault.phases == event.phases for fault, event in typed]),
        "%",
    )
    by_tree = [(fault.fault_type, phasorwatch.classify_sags(event.details["ratios"])[0]) for fault, event, _, _ in once]
    report(
        "  the worst site's tree alone, counting LL as right for LLG",
        100 * np.mean([true.replace("LLG", "LL") == said for true, said in by_tree]),
        "%",
    )
    show_confusion("fused, with --grid", [(fault.fault_type, event.fault_type) for fault, event, _, _ in once])
    show_confusion("fused, without", [(fault.fault_type, event.fault_type) for fault, _, event, _ in once])
    show_confusion("the worst site's tree", by_tree)


def bpa_like_dips(rows=30_000):
    """Drawn to have the published 5th, 50th and 95th percentiles of BPA's dips, with normal tails beyond."""
    table = {
        "SLG": ((0.02, 0.30, 0.50), (-0.04, 0.16, 0.26)),
        "LL": ((0.70, 0.86, 0.98), (0.01, 0.15, 0.28)),
        "3P": ((0.89, 0.93, 0.97), (0.85, 0.90, 0.94)),
    }
    rng, ratios, labels = np.random.default_rng(0), [], []
    for (name, percentiles), share in zip(table.items(), (0.9, 0.07, 0.03), strict=True):
        z = rng.standard_normal((2, int(share * rows))) / 1.645
        shares = [
            middle + row * np.where(row < 0, middle - low, high - middle)
            for row, (low, middle, high) in zip(z, percentiles, strict=True)
        ]
        depth = np.exp(rng.uniform(np.log(0.01), np.log(0.8), z.shape[1]))
        ratios.append(rng.permuted(1 - depth * np.array([np.ones_like(depth), *shares]), axis=0).T)
        labels += [name] * len(depth)
    said = phasorwatch.classify_sags(np.concatenate(ratios)).astype(str)
    report(
        "classify_sags on dips drawn like BPA's, 90% SLG: macro-F1",
        f1_score(labels, said, average="macro"),
        target="0.93",
    )


def bad_data(hours):
    every_s = {"dropout": 30, "spike": 60, "frozen": 120, "fuse": 600, "swap": 1800, "fault": 300}
    monitor, truth = phasorwatch.Monitor(), []
    simulator = Simulator(Grid.load("case39"), Scenario(seed=2000, every_s=every_s))
    events = [
        event for block in simulator.blocks(3600 * hours, on_incident=truth.append) for event in monitor.process(block)
    ]
    faults = np.array([each.offset_s for each in truth if each.kind == "fault"])
    false = [
        event
        for event in events
        if event.kind in ("sag", "swell", "step") and np.abs(faults - event.offset_s).min() > 0.1
    ]
    report(f"{hours} h of IEEE 39 with bad data: voltage events that match no fault", len(false), target="0")
    report(
        f"  of {len(faults)} faults, sags",
        sum(event.kind == "sag" for event in events) - sum(event.kind == "sag" for event in false),
    )
    errors = [event for event in events if event.kind == "measurement_error"]
    for kind in ("spike", "fuse", "swap"):
        called = [
            any(each.bus in event.buses and abs(event.offset_s - each.offset_s) < 2.1 for event in errors)
            for each in truth
            if each.kind == kind
        ]
        report(f"  of {len(called)} of kind {kind}, called measurement errors", 100 * np.mean(called), "%", "95")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--hours", type=int, default=24)
    arguments = parser.parse_args()
    bpa_like_dips()
    for case in ("case39", "case300", "case_illinois200") if arguments.seeds else ():
        evaluate(case, arguments.seeds)
    if arguments.hours:
        bad_data(arguments.hours)


if __name__ == "__main__":
    main()
