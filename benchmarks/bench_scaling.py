"""CPU of the Monitor for each second of data, over sizes, rates, block lengths and conditions, on one thread."""

import itertools
import time
import tracemalloc
from dataclasses import replace

import numpy as np
from measure import report
from streams import CONDITIONS, seconds_of
from threadpoolctl import threadpool_limits

from phasorwatch import Monitor

SIZES = (1, 39, 300, 2000, 20_000)


def recut(blocks, block_s):
    while batch := list(itertools.islice(blocks, max(1, round(block_s)))):
        whole = {name: np.concatenate([getattr(each, name) for each in batch]) for name in ("values", "flags")}
        yield from replace(batch[0], **whole).split(max(1, round(block_s * len(batch[0]))))


def cost_ms(buses, rate_fps=60, block_s=1.0, condition="quiet", seconds=120):
    monitor, total = Monitor(keep_events=False), 0.0
    for block in recut(seconds_of(buses, rate_fps, seconds, condition), block_s):
        began = time.thread_time()
        monitor.process(block)
        total += time.thread_time() - began
    assert not monitor.analysis.failures
    return 1e3 * total / seconds


def held_mb(buses, seconds):
    tracemalloc.start()
    monitor = Monitor(keep_events=False)
    for block in seconds_of(buses, 10, seconds):
        monitor.process(block)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held / 1e6


def main():
    for condition in CONDITIONS:
        cost_ms(39, condition=condition)  # imports and compilation
    variants = {condition: {"condition": condition} for condition in CONDITIONS}
    variants |= {f"{rate} frames/s": {"rate_fps": rate} for rate in (10, 120)}
    variants |= {
        "blocks of 1 frame": {"block_s": 0},
        "blocks of 0.1 s": {"block_s": 0.1},
        "blocks of 10 s": {"block_s": 10},
    }
    print(f"{'ms a second; buses:':<22}", *(f"{size:>8,}" for size in SIZES))
    table = {}
    for name, variant in variants.items():
        table[name] = [cost_ms(size, **variant) for size in SIZES]
        print(f"{name:<22}", *(f"{ms:>8.2f}" for ms in table[name]), flush=True)
    report("20,000 buses over 2,000, quiet", table["quiet"][-1] / table["quiet"][-2], target="12")
    report("the same, at worst", max(row[-1] / row[-2] for row in table.values()), target="12")
    report("1,200 s over 120 s", 10 * cost_ms(2000, seconds=1200) / table["quiet"][-2], target="12")
    for buses, seconds in ((2000, 120), (2000, 1200), (20_000, 120)):
        report(f"memory held after {seconds:,} s of {buses:,} buses", held_mb(buses, seconds), "MB")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
