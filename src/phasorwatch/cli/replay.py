"""phasorwatch replay"""

from argparse import Namespace

from phasorwatch.cli import wiring
from phasorwatch.producers.pace import paced


def run(arguments: Namespace) -> None:
    wiring.broker(arguments)
    source = wiring.source(arguments)
    if source.is_live:
        wiring.publish(arguments, source.ticking_blocks(arguments.duration))
    else:
        blocks = source.blocks(arguments.block_s, arguments.duration)
        wiring.publish(arguments, paced(blocks, arguments.speed, arguments.block_s))
