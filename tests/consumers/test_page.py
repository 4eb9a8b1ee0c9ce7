import json
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import phasorwatch
from phasorwatch.consumers.store import Batch, Entry
from phasorwatch.producers.files.native import write_table
from phasorwatch.stream.block import Run
from phasorwatch.stream.events import Event
from tests.support.browser import chromium, open_page
from tests.support.commands import as_json, refusal
from tests.support.daemon import daemon
from tests.support.services import get, recordings, wait_for
from tests.support.signals import as_block, joined, simulate, steady

HOSTILE = ("<script>window.ran = 1</script>", '"><img src=x onerror="window.ran = 1">', "=1+1", "<!--<script>")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    pages = []
    yield lambda *arguments, **more: pages.append(open_page(browser, *arguments, **more)) or pages[-1]
    for page in pages:
        page.close()
        assert (page.errors, page.outside) == ([], [])


def has_colour(page, selector, colour):
    return page.locator(selector).first.evaluate(
        """(canvas, [r, g, b]) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
            .some((value, i, all) => i % 4 == 0 && value == r && all[i + 1] == g && all[i + 2] == b)""",
        list(bytes.fromhex(colour)),
    )


def drawn_magnitudes(page):
    expect(page.locator(".waveform canvas")).to_have_count(2)
    return np.array(page.locator(".waveform").first.evaluate("element => element.chart.data"))[1:]


def sagging(buses, stream):
    values = steady(20, buses)
    values[300:304, 1] *= np.linspace(0.4, 0.8, buses)
    return as_block(values, run=Run(stream))


def store_gaps(loop, numbers):
    """Events of stream a that have no worst bus, as a regrouping has none, a second apart."""
    gap = Event("", "data_gap", "a", "", 0, "2026-01-01T00:00:00.000Z", 0, 1, details={"cause": "missing"})
    loop.ledger.save(Batch([Entry(f"e{n}", "", "a", n * 10**9, replace(gap, id=f"e{n}").to_dict()) for n in numbers]))


def poll_now(page):
    page.evaluate("dispatchEvent(new Event('visibilitychange'))")


def leave(page, *expected):
    """Before the daemon stops. Errors that hold one of these words were the test's own doing."""
    page.goto("about:blank")
    page.errors = [error for error in page.errors if not any(word in error for word in expected)]


def hostile_block(**more):
    values = steady(20)
    values[300:304, 1] *= (0.4, 0.6, 0.7, 0.8)
    values[450:480, :, 1] = np.nan
    block = as_block(values, **more)
    return replace(block, layout=replace(block.layout, buses=HOSTILE))


def test_the_demo_shows_its_areas_and_a_new_fault_with_its_waveforms(processes, visit):
    demo = processes.daemon("demo", "--speed", 2)

    def answer(path):
        return json.loads(get(demo.port, f"/api/{path}")[1])

    wait_for(lambda: "converged" in demo.log.read_text(), 120, "the demo")
    page = visit(f"http://127.0.0.1:{demo.port}/#kind=sag")
    expect(page.locator("#converged")).to_have_text("Yes: converged")
    wait_for(lambda: page.locator("#areas .area").count() == answer("streams")["demo"]["clustering"]["k"])
    assert all(has_colour(page, "#diagram", colour) for colour in ("0072B2", "E69F00", "009E73"))

    expect(page.locator("#events a").first).to_be_visible()
    page.locator("#events a").nth(page.locator("#events a").count()).wait_for(timeout=90_000)
    third = wait_for(lambda: answer("events?kind=sag")[2:])[0]["id"]  # the same one, however far the demo has got
    page.locator(f"[data-event='{third}']").click()
    magnitudes, event = drawn_magnitudes(page), answer(f"events/{third}")
    assert len(magnitudes) == 3
    assert magnitudes.min() == pytest.approx(100 * event["min_voltage_ratio"], abs=1)
    wait_for(lambda: has_colour(page, "#diagram", "D55E00"))
    expect(visit(page.url).locator("#event")).to_contain_text(event["start"][11:-1] + " UTC")


def test_a_report_opens_from_disk_and_its_download_is_a_native_table(tmp_path, visit):
    block, _ = simulate(
        "case39", 130, "fault,at=100,bus=16,type=SLG,phases=B", "dropout,at=20,bus=7,for=13", rate_fps=10
    )
    write_table([block], tmp_path / "day.parquet")
    summary = as_json("analyze", tmp_path / "day.parquet", "--report", tmp_path / "day.html")
    page = visit((tmp_path / "day.html").as_uri(), width=390)
    expect(page.locator("#areas .area")).to_have_count(summary["clustering"]["k"])
    expect(page.locator("#quality tr").first).to_contain_text("90.00%130 missing")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#convergence").evaluate("element => element.chart.data[2].at(-1)") == pytest.approx(
        summary["clustering"]["r_pos_split"]
    )
    page.get_by_label("Kind").select_option("grid")
    expect(page.locator("#events a")).to_have_count(1)
    page.locator("#events a").click()
    assert drawn_magnitudes(page).min(axis=1).argmin() == 1
    with page.expect_download() as download:
        page.get_by_text("Waveforms as CSV").click()
    download.value.save_as(tmp_path / "sag.csv")
    saved = joined(phasorwatch.read(tmp_path / "sag.csv"))
    original = block.slice(saved.first_frame - block.first_frame, saved.end_frame - block.first_frame)
    assert saved.quantity("vb_mag")[:, 0] == pytest.approx(original.quantity("vb_mag")[:, 15])
    assert "must end in .html" in refusal("analyze", tmp_path / "day.parquet", "--report", tmp_path / "day.parquet")


def test_a_wide_area_alarm_shows_its_own_series(tmp_path, visit):
    summary = as_json("analyze", recordings("pmu/oge/*.csv"), "--report", tmp_path / "oge.html")
    (event,) = (event for event in summary["events"] if event["kind"] == "frequency")
    page = visit((tmp_path / "oge.html").as_uri() + f"#event={event['id']}")
    expect(page.locator("#event dl")).to_contain_text(f"{event['extreme_hz']:.3f} Hz")
    drawn_hz = np.array(page.locator(".waveform").first.evaluate("element => element.chart.data[1]"), float)
    assert np.nanmin(drawn_hz) == pytest.approx(59.93, abs=0.012)


def test_a_report_of_a_real_sag_at_one_bus(tmp_path, visit):
    folder = min(path for path in recordings("pmu/lbnl").iterdir() if path.is_dir())
    (sag,) = as_json("analyze", min(folder.iterdir()), "--report", tmp_path / "sag.html")["events"]
    page = visit((tmp_path / "sag.html").as_uri() + f"#event={sag['id']}")
    assert drawn_magnitudes(page).min() == pytest.approx(100 * sag["min_voltage_ratio"], abs=0.5)
    expect(page.locator("#converged")).to_have_text("No areas")


def test_names_stay_text_and_the_keyboard_reaches_an_event(tmp_path, visit):
    write_table([hostile_block()], tmp_path / "odd.parquet")
    as_json("analyze", tmp_path / "odd.parquet", "--report", tmp_path / "odd.html")
    with daemon(tmp_path) as loop:
        loop.run([hostile_block(run=Run(HOSTILE[0]))])
        for url in (loop.url, (tmp_path / "odd.html").as_uri()):
            page = visit(url)
            expect(page.locator("#quality tr").first).to_contain_text(HOSTILE[1])
            page.locator("#diagram").focus()
            page.keyboard.press("ArrowRight")
            expect(page.locator("#diagram-readout")).to_contain_text(f"Bus {HOSTILE[0]}: area")
            page.keyboard.press("Enter")
            expect(page.locator("#events a")).to_have_count(1)
            wait_for(lambda at=page: at.keyboard.press("Tab") or at.locator("#events a:focus").count())
            page.keyboard.press("Enter")
            expect(page.locator("#event dl")).to_contain_text(", ".join(HOSTILE))
            with page.expect_download() as download:
                page.get_by_text("Waveforms as CSV").press("Enter")  # a pointer could come to rest on the heatmap
            assert ',"\'=1+1.va_mag"' in download.value.path().read_text()
            page.keyboard.press("Escape")
            expect(page.locator("#events a")).to_be_focused()
            page.locator("#heatmap").focus()
            page.keyboard.press("ArrowLeft")
            expect(page.locator("#heatmap-readout")).to_contain_text("2026-01-01 00:00:19")
            assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
            leave(page)


def test_no_data_then_two_streams_then_stale_then_disconnected(tmp_path, visit):
    with daemon(tmp_path, stale_s=600) as loop:
        page = visit(loop.url)
        expect(page.get_by_text("No data yet")).to_be_visible()
        loop.run(
            [as_block(steady(9, buses), run=Run(name, live=True), final=False) for name, buses in (("a", 1), ("b", 5))]
        )
        expect(page.locator("#age")).to_contain_text("Live")
        expect(page.locator("#quality tr")).to_have_count(1)
        page.get_by_label("Stream").select_option("b")
        expect(page.locator("#quality tr")).to_have_count(5)
        loop.snapshot = replace(loop.snapshot, stale_s=0)
        expect(page.locator("#age")).to_contain_text("Stale")
        expect(page.get_by_role("alert")).to_contain_text("no data from stream b")
        assert not page.errors
    expect(page.locator("#age")).to_have_text("Disconnected")
    leave(page, "net::ERR_")


def test_an_events_link_shows_its_stream_which_may_come_back_changed_or_vanish(tmp_path, visit):
    with daemon(tmp_path, stale_s=600) as loop:

        def restart(*blocks):
            loop.watches.clear()
            loop.run(blocks)
            poll_now(page)

        loop.run([sagging(4, "a"), sagging(6, "b")])
        (sag,) = json.loads(get(loop.port, "/api/events?stream=b")[1])
        page = visit(f"{loop.url}#event={sag['id']}")
        expect(page.locator("#quality tr")).to_have_count(6)
        page.keyboard.press("Escape")
        expect(page.locator("#events a")).to_be_focused()
        for buses in (130, 120):  # both end at the same time
            restart(as_block(steady(1, buses), run=Run("b")))
            expect(page.locator("#quality")).to_contain_text(f"and {buses - 100} more")
        expect(page).to_have_title("b phasorwatch")
        restart()
        expect(page).to_have_title("phasorwatch")
        leave(page, "404")


def test_the_list_stays_right_through_paging_late_replies_and_a_failing_store(tmp_path, visit):
    with daemon(tmp_path, stale_s=600) as loop:
        loop.run([as_block(steady(2), run=Run("a"))])
        store_gaps(loop, range(160))
        shape = json.loads(get(loop.port, "/api/diagram")[1])
        shape |= {"other_buses": [None], "places": [*shape["places"], [0, 0]]}  # as a transformer's star point
        page, held = visit(loop.url), []
        page.route("**/diagram?*", lambda route: route.fulfill(json=shape))
        page.goto(f"{loop.url}?#event=e0")
        expect(page.locator("#diagram-readout")).to_have_text("Showing the open event.")
        page.keyboard.press("Escape")

        page.get_by_text("Older events").click()
        expect(page.locator("#events a")).to_have_count(100)
        store_gaps(loop, [160])
        poll_now(page)
        expect(page.locator("#events a").first).to_have_attribute("data-event", "e160")
        expect(page.locator("#events a")).to_have_count(100)

        page.route("**/events?*kind=sag*", lambda route: held.append(route), times=1)
        page.get_by_label("Kind").select_option("sag")
        wait_for(lambda: page.title() and held)  # Playwright calls back only while it is called
        page.get_by_text("Older events").click()
        held[0].continue_()
        expect(page.locator("#events-note")).to_have_text("No event fits these filters.")

        page.route("**/events?*", lambda route: route.fulfill(status=503, body="no store"))
        page.get_by_label("Kind").select_option("swell")
        expect(page.get_by_role("alert")).to_contain_text("no store")
        alert = page.get_by_role("alert").evaluate_handle("element => element.firstChild")
        with page.expect_request("**/events?*"):
            poll_now(page)
        assert alert.evaluate("text => text.isConnected")  # it does not blink
        page.unroute("**/events?*")
        poll_now(page)
        expect(page.get_by_role("alert")).to_be_hidden()
        leave(page, "503", "no store")
