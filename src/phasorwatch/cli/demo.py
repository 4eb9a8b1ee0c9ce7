"""phasorwatch demo"""

import itertools
import multiprocessing
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator

import numpy as np

from phasorwatch.cli import wiring
from phasorwatch.cli.daemon import daemon
from phasorwatch.consumers import wording
from phasorwatch.consumers.loop import Loop
from phasorwatch.producers.pace import paced
from phasorwatch.stream.block import NS_PER_S, PHASE_ANGLES, PHASE_MAGNITUDES, Block, Layout, Run
from phasorwatch.stream.events import Event, Timeline
from phasorwatch.stream.history import Frames
from phasorwatch.stream.monitor import Monitor
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.wide.alarms import WideArea

_CASE = "case39"
_HISTORY_S = 120  # run flat out first, so that the areas are there at once
_EVERY_S = {"fault": 25.0, "dropout": 60.0, "spike": 90.0, "frozen": 180.0, "clock_loss": 240.0}


def run(arguments: Namespace) -> None:
    stop = wiring.Stop()
    compiling = multiprocessing.get_context("spawn").Process(target=_compile_voltage, daemon=True)
    compiling.start()
    arguments.grid = arguments.grid or _CASE
    with daemon(arguments, stop, _print_event) as (loop, _):
        print(f"Simulating the IEEE 39-bus grid: {_HISTORY_S} s of history, then real time. Ctrl-C stops.", flush=True)
        blocks = _simulate(arguments.duration)
        _compile_wide_area()
        compiling.join()
        history = list(itertools.islice(blocks, _HISTORY_S))
        loop.run(_with_areas(loop, itertools.chain(history, paced(blocks, arguments.speed))))


def _compile_voltage() -> None:
    """The first run compiles the kernels. Half of them are done on another core, while pandapower loads."""
    Monitor().process(_noise(PHASE_MAGNITUDES))


def _compile_wide_area() -> None:
    block = _noise(PHASE_MAGNITUDES + PHASE_ANGLES)
    wide = WideArea(Timeline(block.layout, block.run, 0), Settings(), Phasors(block.layout))
    for second in block.split(10):
        wide.follow(Frames(second.first_frame, second.values, np.zeros(second.flags.shape, np.int16)), second.values)


def _noise(quantities: tuple[str, ...]) -> Block:
    layout = Layout.of(itertools.product("abcd", quantities), rate_fps=10)
    return Block(
        layout, 0, np.random.default_rng(0).normal(1, 1e-3, (100, len(quantities), 4)), np.zeros((100, 4), np.uint8)
    )


def _simulate(duration_s: float | None) -> Iterator[Block]:
    from phasorwatch.producers.simulation.grid import Grid
    from phasorwatch.producers.simulation.scenario import Incident, Scenario
    from phasorwatch.producers.simulation.simulator import Simulator

    incidents = (
        Incident("fault", _HISTORY_S - 70, "6", 0.08, 0.3, "LL", "AC"),
        Incident("dropout", _HISTORY_S - 45, "26", 6.0),
        Incident("fault", _HISTORY_S - 2, "16", 0.1, 0.2, "SLG", "B"),
        Incident("frequency", _HISTORY_S + 15, "38", 20.0, -0.18),
        Incident("oscillation", _HISTORY_S + 55, "34", 25.0, 2.0, frequency_hz=0.6),
        Incident("island", _HISTORY_S + 100, "22", 20.0, 0.12, to_bus="17"),
        Incident("trip", _HISTORY_S + 270, "15", to_bus="16"),
    )
    scenario = Scenario(incidents=incidents, every_s=_EVERY_S, calm_s=_HISTORY_S + 5)
    simulator = Simulator(Grid.load(_CASE), scenario)
    start_ns = (int(time.time()) - _HISTORY_S) * NS_PER_S
    return simulator.blocks(duration_s and _HISTORY_S + duration_s, Run("demo", str(start_ns)), start_ns)


def _with_areas(loop: Loop, blocks: Iterable[Block | None]) -> Iterator[Block | None]:
    """Prints the areas when the history is in, and whenever they have converged on something else."""
    shown = None
    for count, block in enumerate(blocks, 1):
        yield block
        analysis = loop.watches["demo"].monitor.analysis
        if count >= _HISTORY_S and analysis and (areas := analysis.areas):
            settled = shown is None or (areas.converged and areas.stage == "settled")
            if settled and (labels := areas.labels.tolist()) != shown and (report := analysis.area_report()):
                shown = labels
                print("\n".join(wording.area_lines(report.to_dict())), flush=True)


def _print_event(event: Event) -> None:
    if not event.ongoing:
        print(wording.event_line(event.to_dict()), flush=True)
