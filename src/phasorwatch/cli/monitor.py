"""phasorwatch monitor"""

from argparse import Namespace
from contextlib import closing

from phasorwatch.cli import wiring
from phasorwatch.cli.daemon import daemon, not_yet_done
from phasorwatch.cli.logs import log
from phasorwatch.consumers.loop import Loop
from phasorwatch.consumers.store import Store
from phasorwatch.consumers.wording import event_line
from phasorwatch.producers.pace import paced
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.events import Event


def run(arguments: Namespace) -> None:
    if bool(arguments.sources) == bool(arguments.kafka) and arguments.origins["kafka"] in ("--kafka", "default"):
        raise InputError("monitor needs either --kafka HOST:PORT or sources, and not both")
    stop = wiring.Stop()
    if not arguments.sources:
        with daemon(arguments, stop, _log_event) as (loop, store):
            _from_kafka(arguments, loop, store)
        return
    if arguments.group:
        raise InputError("--group needs --kafka; publish the sources with replay")
    source = wiring.source(arguments)
    with daemon(arguments, stop, _log_event) as (loop, store):
        loop.resume({name: state for name, state in store.checkpoints().items() if name == arguments.stream})
        if source.is_live:
            loop.run(source.ticking_blocks())
        else:
            loop.run(paced(not_yet_done(loop, source.blocks()), arguments.speed))
            if not loop.counters["blocks"]:
                log.info("%s already holds the results of these files", arguments.state)


def _from_kafka(arguments: Namespace, loop: Loop, store: Store) -> None:
    from phasorwatch.broker import check_name
    from phasorwatch.consumers.group.member import Member
    from phasorwatch.consumers.subscriber import Subscriber

    broker = wiring.broker(arguments)
    if arguments.group:
        check_name("group", arguments.group)
        with closing(Member(broker, arguments.group, loop, store, arguments.keep_days)) as member:
            loop.source, loop.ledger, loop.keeps_state = member, member, True
            loop.run(member.blocks())
        return
    with closing(Subscriber(broker, loop.counters)) as subscriber:
        loop.resume(store.checkpoints())
        with broker.reaching():
            subscriber.start_at(store.positions())
        loop.source = subscriber
        loop.run(subscriber.blocks())


def _log_event(event: Event) -> None:
    fields = event.to_dict()
    log.info("%s: %s", event.stream, " ".join(event_line(fields).split()), extra={"event": fields})
