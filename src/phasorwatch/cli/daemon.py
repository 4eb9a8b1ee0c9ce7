"""What `monitor` and `demo` share: a run loop with its store and its HTTP endpoints."""

import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from phasorwatch.cli import wiring
from phasorwatch.cli.logs import log
from phasorwatch.consumers.loop import Loop
from phasorwatch.consumers.store import Store
from phasorwatch.consumers.trends import Trends
from phasorwatch.consumers.web.app import make_app
from phasorwatch.consumers.web.server import listen, serving
from phasorwatch.stream.block import Block
from phasorwatch.stream.events import Event


@contextmanager
def daemon(arguments: Namespace, stop: wiring.Stop, on_event: Callable[[Event], None]) -> Iterator[tuple[Loop, Store]]:
    """The loop saves to the store. Without --state that is temporary, and holds events only."""
    loop = Loop(wiring.monitor_maker(arguments, keep_events=False), stop, on_event, arguments.stale_s)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(arguments.listen))
        folder = arguments.state or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="phasorwatch-")))
        loop.ledger = store = stack.enter_context(
            closing(Store(folder, arguments.keep_days, arguments.keep_waveform_days))
        )
        loop.keeps_state = arguments.state is not None
        loop.make_trends = partial(Trends, whole=False)
        url = stack.enter_context(serving(make_app(lambda: loop.snapshot, store), listener))
        log.info("serving %s (metrics at /metrics)", url)
        yield loop, store


def not_yet_done(loop: Loop, blocks: Iterable[Block]) -> Iterator[Block]:
    """After a restart, a file is read again from its start. What the checkpoint covers is passed over."""
    for block in blocks:
        watch = loop.watches.get(block.run.stream)
        done = watch.monitor.frames_done(block) if watch else 0
        if done < len(block) or (block.final and watch and not watch.monitor.finished):
            yield block.slice(done, len(block))
