import base64
import json
import socket
import urllib.request
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasorwatch import Layout
from phasorwatch.consumers.store import Batch, Entry
from phasorwatch.consumers.trends import Trends
from tests.support.daemon import daemon
from tests.support.services import get, metric
from tests.support.signals import as_block, steady

KINDS = ("sag", "data_gap", "step")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Twenty seconds of a stream, and 3,000 events of another, three at each onset."""
    with daemon(tmp_path_factory.mktemp("state")) as loop:
        values = steady(20)
        values[300:304, :3] *= (0.4, 0.6, 0.7, 0.8)
        loop.run(as_block(values, final=False).split(7))
        loop.events = [
            {"id": f"{n:05}", "kind": KINDS[n % 3], "bus": str(n % 7), "location": str(n % 11), "buses": ["x"] * 2000}
            for n in range(3000)
        ]
        loop.ledger.save(Batch([Entry(e["id"], "", "old", 10**9 * (n // 3), e) for n, e in enumerate(loop.events)]))
        yield loop


def ask(loop, path):
    status, text = get(loop.port, f"/api/{path}")
    assert status == 200, text
    return json.loads(text)


@pytest.mark.parametrize(
    ("query", "fits"),
    [
        ("", lambda event: True),
        ("kind=sag&kind=step", lambda event: event["kind"] != "data_gap"),
        ("bus=3&kind=sag", lambda event: "3" in (event["bus"], event["location"]) and event["kind"] == "sag"),
        ("since=1970-01-01T00:01:00Z&until=1970-01-01T02:05:00%2B02:00", lambda event: 180 <= int(event["id"]) < 900),
    ],
)
def test_paging_gives_each_chosen_event_once(served, query, fits):
    opener, following, ids = (
        urllib.request.build_opener(urllib.request.ProxyHandler({})),
        f"?stream=old&limit=97&{query}",
        [],
    )
    while following:
        with opener.open(f"{served.url}api/events{following}") as reply:
            ids[:0] = [event["id"] for event in json.load(reply)]
            following = reply.headers.get("Link", "<>")[1:].partition(">")[0]
    assert ids == [event["id"] for event in served.events if fits(event)]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("events?limit=1001", 400, "1 to 1000"),
        ("events?kind=sags", 400, "unknown kind"),
        ("events?since=yesterday", 400, "such as 2026"),
        ("events?before=7", 400, "Link header"),
        (f"events?before={10**30}_a_1", 400, "Link header"),
        ("history?from=x", 400, "whole number"),
        ("state?stream=old", 404, "no such stream"),
        ("events/nothing/waveform", 404, "no such event"),
    ],
)
def test_bad_requests_name_their_cause(served, path, status, cause):
    answer = get(served.port, f"/api/{path}")
    assert (answer[0], cause in answer[1]) == (status, True)


def test_the_history_and_waveforms_hold_the_sag(served):
    history = ask(served, "history?stream=grid")
    codes = np.array([list(base64.b64decode(column)) for column in history["deviation"]])
    deviation = history["least_deviation"] * 10 ** ((codes - 1) / history["codes_per_decade"])
    assert deviation[10] == pytest.approx(np.array([0.6, 0.4, 0.3, 0.2]) / 3**0.5, rel=0.03)
    assert np.delete(deviation, 10, axis=0).max() < 0.001
    assert ask(served, f"history?from={history['columns'][-2]}")["columns"] == history["columns"][-2:]
    (sag,) = ask(served, "events?stream=grid")
    assert min(ask(served, f"events/{sag['id']}/waveform")["buses"][0]["va_mag"]) == pytest.approx(0.4, abs=0.002)
    assert ask(served, "events/00001/waveform") is None


def test_idle_and_slow_clients_hold_up_neither_the_analysis_nor_a_scrape(served):
    with ExitStack() as stack:
        for request in [b"", b"GET /api/ev", b"GET /api/events?limit=500 HTTP/1.1\r\nHost: localhost\r\n\r\n"] * 45:
            stack.enter_context(socket.create_connection(("127.0.0.1", served.port))).sendall(request)  # never read
        block = as_block(steady(30), final=False)
        served.run([block.slice(600, 900)])
        assert metric(served.port, "frames_total") == 900


@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(1, 900)), min_size=1, max_size=8), st.booleans())
def test_trends_keep_each_columns_worst_in_bounded_room(gaps_and_lengths, whole):
    trends, rng, frame, seen = Trends(Layout.of([("a", "v_mag")], 5), whole), np.random.default_rng(0), -50, {}
    for gap, length in gaps_and_lengths:
        deviation = 10 ** rng.uniform(-5, 0, (length, 1))
        trends.add(frame + gap, deviation, [])
        seen |= dict(enumerate(deviation[:, 0], frame + gap))
        frame += gap + length
    history, worst = trends.history(), {}
    for at, value in seen.items():
        worst[at // history.step_frames] = max(value, worst.get(at // history.step_frames, 0))
    expected = {index: value for index, value in worst.items() if whole or index > max(worst) - 300}
    assert {each.index: 1e-5 * 10 ** ((each.codes[0] - 1) / 50) for each in history.columns} == pytest.approx(
        expected, rel=0.024
    )
    assert max(expected) - min(expected) < 600
