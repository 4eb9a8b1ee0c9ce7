"""The routes. They read the latest snapshot and the store, and never touch a Monitor."""

import time
from collections.abc import Callable
from pathlib import Path

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from phasorwatch.consumers import wording
from phasorwatch.consumers.metrics import SnapshotCollector
from phasorwatch.consumers.snapshot import Snapshot
from phasorwatch.consumers.store import read_events
from phasorwatch.stream.text import printable

MAX_EVENTS = 1000  # in one answer
_STUCK_S = 120.0
_AS_TEXT = {"X-Content-Type-Options": "nosniff"}


def make_app(latest: Callable[[], Snapshot], folder: Path) -> Starlette:
    registry = CollectorRegistry(auto_describe=False)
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

    def streams(request: Request) -> Response:
        return JSONResponse(
            {
                name: {
                    "frames": stream.frames,
                    "buses": len(stream.layout.buses),
                    "rate_fps": stream.layout.rate_fps,
                    "live": stream.run.live,
                    "finished": stream.finished,
                    "data_age_s": round(time.time() - stream.data_at, 3),
                    "clustering": stream.areas and stream.areas.to_dict(),
                }
                for name, stream in latest().streams.items()
            }
        )

    def events(request: Request) -> Response:
        query = request.query_params
        limit = query.get("limit", "100")
        if not (limit.isascii() and limit.isdigit() and len(limit) < 9 and 0 < int(limit) <= MAX_EVENTS):
            raise HTTPException(400, f"limit must be 1 to {MAX_EVENTS}")
        return JSONResponse(list(read_events(folder, query.get("stream"), query.getlist("kind"), int(limit))))

    def status(request: Request) -> Response:
        snapshot = latest()
        lines = [f"phasorwatch: {'; '.join(snapshot.problems(time.time())) or 'healthy'}"]
        for name, stream in snapshot.streams.items():
            lines += ["", f"Stream {printable(name)}: {len(stream.layout.buses):,} buses, {stream.frames:,} frames"]
            lines += wording.area_lines(stream.areas.to_dict()) if stream.areas else []
        lines += ["", "Latest events:", *map(wording.event_line, read_events(folder, last=30))]
        return PlainTextResponse("\n".join(lines) + "\n", headers={**_AS_TEXT, "Refresh": "2"})

    routes = {"/": status, "/metrics": metrics, "/healthz": healthz, "/readyz": readyz, "/livez": livez,
              "/api/streams": streams, "/api/events": events}  # fmt: skip
    return Starlette(routes=[Route(path, handler) for path, handler in routes.items()])
