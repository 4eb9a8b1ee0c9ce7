"""The routes: the page, its API, the metrics and the health checks."""

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from phasorwatch.consumers.metrics import SnapshotCollector
from phasorwatch.consumers.snapshot import Snapshot
from phasorwatch.consumers.store import Store
from phasorwatch.consumers.web.api import Api
from phasorwatch.consumers.web.document import document

_STUCK_S = 120.0
_AS_TEXT = {"X-Content-Type-Options": "nosniff"}


def make_app(latest: Callable[[], Snapshot], store: Store) -> Starlette:
    registry, html = CollectorRegistry(auto_describe=False), document()
    registry.register(SnapshotCollector(latest, time.time))

    def verdict(problems: list[str]) -> Response:
        return PlainTextResponse("\n".join(problems or ["ok"]) + "\n", 503 if problems else 200, _AS_TEXT)

    def metrics(request: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def healthz(request: Request) -> Response:
        return verdict(latest().problems(time.time()))

    async def readyz(request: Request) -> Response:
        return verdict(latest().problems(time.time()) if latest().ready else ["starting"])

    async def livez(request: Request) -> Response:
        return verdict(["the run loop is stuck"] if time.time() - latest().taken_at > _STUCK_S else [])

    async def page(request: Request) -> Response:
        return HTMLResponse(html, headers={"Cache-Control": "no-cache"})

    routes = {"/": page, "/metrics": metrics, "/healthz": healthz, "/readyz": readyz, "/livez": livez}
    return Starlette(routes=[*(Route(path, each) for path, each in routes.items()), *Api(latest, store).routes()])
