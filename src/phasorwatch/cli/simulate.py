"""phasorwatch simulate"""

import hashlib
import json
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from phasorwatch.cli import wiring
from phasorwatch.cli.logs import log
from phasorwatch.producers.files.native import write_table
from phasorwatch.producers.pace import paced
from phasorwatch.producers.simulation.scenario import Incident, Scenario
from phasorwatch.stream.block import NS_PER_S, Layout, Run
from phasorwatch.stream.errors import InputError

_FILE_DURATION_S, _FAULT_EVERY_S = 60.0, 30.0


def run(arguments: Namespace) -> None:
    outputs = [name for name in ("out", "serve", "kafka") if getattr(arguments, name)]
    outputs = [name for name in outputs if arguments.origins[name].startswith("--")] or outputs
    if len(outputs) != 1:
        raise InputError("simulate needs exactly one of --out FILE, --kafka HOSTS and --serve URL")
    output, scenario = outputs[0], _scenario(arguments)

    from phasorwatch.producers.simulation.grid import Grid
    from phasorwatch.producers.simulation.simulator import DEFAULT_START_NS, Simulator

    grid = Grid.load(arguments.case)
    simulator = Simulator(grid, scenario)
    duration_s = arguments.duration or (_FILE_DURATION_S if output == "out" else None)
    repeatable = duration_s is not None and output != "serve"
    speed = arguments.speed if arguments.speed is not None else 0.0 if repeatable else 1.0
    start_ns = DEFAULT_START_NS if repeatable else int(time.time()) * NS_PER_S
    identity = hashlib.sha256(repr((arguments.case, scenario, duration_s, start_ns)).encode()).hexdigest()[:16]
    with _truth(arguments.truth, simulator.layout, start_ns) as on_incident:
        blocks = simulator.blocks(duration_s, Run(arguments.stream, identity), start_ns, on_incident)
        if output == "out":
            loses_clocks = "clock_loss" in {*scenario.every_s, *(incident.kind for incident in scenario.incidents)}
            write_table(blocks, arguments.out, with_flags=loses_clocks)
            log.info("wrote %g s of %d buses to %s", duration_s, len(simulator.layout.buses), arguments.out)
        elif output == "kafka":
            wiring.publish(arguments, paced(blocks, speed, arguments.block_s))
        else:
            from phasorwatch.producers.c37118.address import Address
            from phasorwatch.producers.c37118.server import Encoder, Server

            address = Address.parse(arguments.serve)
            nominal_kv = grid.nominal_kv[[grid.index(bus) for bus in simulator.layout.buses]]
            server = Server(address, Encoder(simulator.layout, nominal_kv, address.idcode or 1))
            log.info("serving C37.118 at %s", arguments.serve)
            server.serve(wiring.Stop().ending(paced(blocks, speed, 1 / scenario.rate_fps)))


def _scenario(arguments: Namespace) -> Scenario:
    every_s = {}
    for pair in (pair for given in arguments.every for pair in given.split(",")):
        kind, _, seconds = pair.partition("=")
        try:
            every_s[kind.strip().lower().replace("-", "_")] = float(seconds)
        except ValueError:
            raise InputError(f"cannot read --every {pair!r}; write KIND=SECONDS, such as dropout=20") from None
    if not (every_s or arguments.event or arguments.quiet):
        every_s = {"fault": _FAULT_EVERY_S}
    shared = ("nominal_hz", "offset_hz", "load_spread", "load_memory_s", "noise", "coverage", "seed")
    return Scenario(
        rate_fps=arguments.rate,
        incidents=tuple(map(Incident.parse, arguments.event)),
        every_s=every_s,
        **{name: getattr(arguments, name) for name in shared},
    )


@contextmanager
def _truth(path: Path | None, layout: Layout, start_ns: int) -> Iterator[Callable[[Incident], None]]:
    """A JSON list, written as the incidents happen and closed at the end."""
    if path is None:
        yield lambda incident: None
        return
    with path.open("w", encoding="utf-8") as file:
        file.write("[")

        def write(incident: Incident) -> None:
            start = layout.timestamp(layout.frame_at(start_ns + round(incident.offset_s * NS_PER_S)))
            file.write(f"{',' * (file.tell() > 1)}\n{json.dumps({**vars(incident), 'start': start})}")
            file.flush()

        try:
            yield write
        finally:
            file.write("\n]\n")
