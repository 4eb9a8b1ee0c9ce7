"""What the benchmarks share: a CPU clock for side-by-side timing, and one way to print a result."""

import resource
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


class CpuClock:
    """CPU seconds of the whole process, every thread included, summed by name."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        start = time.process_time()
        yield
        self.seconds[name] += time.process_time() - start


def best_of(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest wall-clock time, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def report(what: str, value: float, unit: str = "", target: str = "") -> None:
    print(f"{what:<68}{value:>12.4g} {unit:<10}{f'(target: {target})' if target else ''}", flush=True)
