"""The read-only JSON API. It reads the latest snapshot and the store, and never touches a Monitor."""

import json
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any

import anyio
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from phasorwatch.consumers import queries
from phasorwatch.consumers.snapshot import Snapshot, StreamSnapshot
from phasorwatch.consumers.store import Store
from phasorwatch.consumers.web import views
from phasorwatch.consumers.web.diagram import diagram, diagram_version
from phasorwatch.stream import codec
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.events import Kind

MAX_EVENTS = 1000  # in one answer
_WORKERS = 2  # threads for the API, however many clients ask: the rest wait, and a scrape has its own
_SHARED_S = 0.9  # pages ask each second, and share an answer that is younger than this
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


class Api:
    def __init__(self, latest: Callable[[], Snapshot], store: Store) -> None:
        self._latest, self._store = latest, store
        self._workers = anyio.CapacityLimiter(_WORKERS)
        self._kept: dict[tuple[str, str], tuple[object, Response]] = {}

    def routes(self) -> list[Route]:
        slow = {
            "streams": self._streams,
            "state": self._state,
            "diagram": self._diagram,
            "history": self._history,
            "events": self._events,
            "events/{id}": self._event,
            "events/{id}/waveform": self._waveform,
        }
        routes = [Route(f"/api/{path}", self._on_a_thread(handler)) for path, handler in slow.items()]
        return [Route("/api/status", self._status), *routes]

    def _on_a_thread(self, handler: Callable[[Request], Response]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            try:
                return await anyio.to_thread.run_sync(handler, request, limiter=self._workers)
            except InputError as error:  # of the store, not of the request
                raise HTTPException(503, str(error)) from error

        return endpoint

    async def _status(self, request: Request) -> Response:
        return _json({**views.status(self._latest(), time.time()), "events_changed_at": self._store.changed_at})

    def _streams(self, request: Request) -> Response:
        return _json(
            {
                name: {**views.overview(stream, time.time()), "clustering": stream.areas and stream.areas.to_dict()}
                for name, stream in self._latest().streams.items()
            }
        )

    def _state(self, request: Request) -> Response:
        stream = self._stream(request)
        return self._shared("state", stream, (stream.run, stream.finished, time.monotonic() // _SHARED_S), views.state)

    def _diagram(self, request: Request) -> Response:
        stream = self._stream(request)
        return self._shared("diagram", stream, diagram_version(stream), diagram)

    def _history(self, request: Request) -> Response:
        return _json(views.history(self._stream(request), _whole(request.query_params, "from", -(2**62), 2**62)))

    def _events(self, request: Request) -> Response:
        query = request.query_params
        if unknown := set(query.getlist("kind")) - set(Kind):
            raise HTTPException(400, f"unknown kind {min(unknown)!r}; use one of {', '.join(Kind)}")
        times = (_time_ns(query, "since"), _time_ns(query, "until"))
        chosen = queries.Filter(query.get("stream"), query.getlist("kind"), query.get("bus"), *times, _place(query))
        events, first = queries.read_latest(self._store.folder, chosen, _whole(query, "limit", 1, MAX_EVENTS) or 100)
        response = _json(list(map(views.brief, events)) if _whole(query, "brief", 0, 1) else events)
        if first:
            older = request.url.include_query_params(before="_".join(map(str, first))).query
            response.headers["Link"] = f'<?{older}>; rel="next"'
        return response

    def _event(self, request: Request) -> Response:
        return _json(views.described(self._stored(request)[0]))

    def _waveform(self, request: Request) -> Response:
        packed = self._stored(request)[1]
        return _json(packed and views.waveform(codec.decode(packed)))

    def _stored(self, request: Request) -> tuple[dict[str, Any], bytes | None]:
        if (found := queries.read_event(self._store.folder, request.path_params["id"])) is None:
            raise HTTPException(404, "there is no such event")
        return found

    def _stream(self, request: Request) -> StreamSnapshot:
        streams = self._latest().streams
        if (name := request.query_params.get("stream", next(iter(streams), ""))) not in streams:
            raise HTTPException(404, "there is no such stream")
        return streams[name]

    def _shared(
        self, what: str, stream: StreamSnapshot, key: object, make: Callable[[StreamSnapshot], Any]
    ) -> Response:
        kept = self._kept.get((what, stream.run.stream))
        if kept is None or kept[0] != key:
            kept = self._kept[what, stream.run.stream] = (key, _json(make(stream)))
        return kept[1]


def _json(value: Any) -> Response:
    return Response(json.dumps(value, separators=(",", ":")), headers=_HEADERS, media_type="application/json")


def _whole(query: QueryParams, name: str, low: int, high: int) -> int | None:
    try:
        if name not in query or low <= int(query[name]) <= high:
            return int(query[name]) if name in query else None
    except ValueError:
        pass
    raise HTTPException(400, f"{name} must be a whole number from {low} to {high}")


def _time_ns(query: QueryParams, name: str) -> int | None:
    if name not in query:
        return None
    try:
        moment = datetime.fromisoformat(query[name])
    except ValueError:
        raise HTTPException(400, f"{name} must be a time such as 2026-01-01T12:00:00Z") from None
    microseconds = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6)
    return max(-(2**63), min(1000 * microseconds, 2**63 - 1))


def _place(query: QueryParams) -> queries.Place | None:
    if "before" not in query:
        return None
    try:
        onset_ns, event_id, row = query["before"].split("_")
        if max(abs(int(onset_ns)), abs(int(row))) < 2**63:
            return int(onset_ns), event_id, int(row)
    except ValueError:
        pass
    raise HTTPException(400, "before must come from the Link header of an earlier answer")
