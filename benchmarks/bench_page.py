"""The page on 2,000 buses at 60 frames/s with 100,000 stored events: time until usable, and what ten pages cost.

The daemon reads a simulated stream from Kafka in real time, after five minutes of it flat out. A page is usable when
the diagram, the deviation and the events are drawn. The ten pages are real Chromium pages, on the same cores.
"""

import os
import sys
import time
from contextlib import closing
from pathlib import Path

from measure import report

sys.path.insert(0, str(Path(__file__).parents[1]))
from phasorwatch.consumers.store import Batch, Entry, Store
from tests.support.browser import chromium, open_page
from tests.support.services import metric, processes_and_kafka, wait_for
from tests.support.signals import simulate, summary

HISTORY_S, WATCHED_S = 300, 30
USABLE = "['#events a', '#areas .area', '#quality tr'].every((part) => document.querySelector(part))"


def fill(folder, count=100_000):
    """A tenth are sags that 300 buses saw."""
    samples = summary(simulate("case39", 30, "fault,at=10,bus=16", "dropout,at=20")[0])["events"]
    samples[0]["buses"] = [str(bus) for bus in range(300)]
    events = ({**samples[n % 10 > 0], "id": f"{n:016x}", "bus": str(n % 2000)} for n in range(count))
    with closing(Store(folder, 400, 30)) as store:
        store.save(Batch([Entry(event["id"], "old", "grid", n * 10**9, event) for n, event in enumerate(events)]))


def share_of_a_core(process):
    def cpu_s():
        fields = Path(f"/proc/{process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    before = cpu_s()
    time.sleep(WATCHED_S)
    return 100 * (cpu_s() - before) / WATCHED_S


def seconds_until(page, condition, act):
    began = time.perf_counter()
    act()
    page.wait_for_function(f"() => {condition}", polling="raf")
    return time.perf_counter() - began


def main():
    with processes_and_kafka() as (processes, kafka), chromium() as browser:
        fill(processes.folder / "state")
        monitor = processes.daemon("monitor", "--kafka", kafka.hosts, "--state", "state")
        scenario = ("--coverage", 0.697, "--rate", 60, "--every", "fault=10", "--every", "dropout=2")
        simulator = ("simulate", "case2869pegase", "--kafka", kafka.hosts, *scenario)
        history = processes.phasorwatch(*simulator, "--duration", 3600)
        wait_for(lambda: metric(monitor.port, "frames_total") > 60 * HISTORY_S, 600, "the history")
        history.terminate()
        history.wait()
        url, page = f"http://127.0.0.1:{monitor.port}/", open_page(browser, "about:blank")
        report("first visit, until usable", seconds_until(page, USABLE, lambda: page.goto(url)), "s", "1")
        report("a later visit", seconds_until(page, USABLE, page.reload), "s", "1")
        for name, choice, shown in (
            ("a kind that no event has", "kind=swell", "!document.querySelector('#events a')"),
            ("one bus", "bus=1234", "document.querySelector('#events a')"),
        ):
            report(f"filtering by {name}", seconds_until(page, shown, lambda to=choice: page.goto(f"{url}#{to}")), "s")
        page.close()

        processes.phasorwatch(*simulator)
        time.sleep(WATCHED_S)
        alone = share_of_a_core(monitor)
        pages = [open_page(browser, url) for _ in range(10)]
        watched = share_of_a_core(monitor)
        assert all("current" in page.inner_text("#age") and not page.errors for page in pages)
        report("the daemon with no page", alone, "% of a core")
        report("what ten pages add", watched - alone, "% of a core", "10")


if __name__ == "__main__":
    main()
