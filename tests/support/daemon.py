"""The daemon's loop, store and endpoints inside this process, fed by hand."""

import threading
from contextlib import closing, contextmanager
from functools import partial

from phasorwatch import Monitor
from phasorwatch.consumers.loop import Loop
from phasorwatch.consumers.store import Store
from phasorwatch.consumers.trends import Trends
from phasorwatch.consumers.web.app import make_app
from phasorwatch.consumers.web.server import listen, serving


@contextmanager
def daemon(folder, stale_s=15):
    loop = Loop(Monitor, threading.Event(), stale_s=stale_s)
    with listen("127.0.0.1:0") as listener, closing(Store(folder, 400, 30)) as store:
        loop.ledger, loop.make_trends, loop.port = store, partial(Trends, whole=False), listener.getsockname()[1]
        with serving(make_app(lambda: loop.snapshot, store), listener) as url:
            loop.url = f"{url}/"
            yield loop
