"""What the benchmarks share: a CPU clock for side-by-side timing, and one way to print a result."""

import resource
import subprocess
import sys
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


def command(*arguments: object) -> tuple[float, float]:
    """Wall-clock seconds and most resident memory in MB of one phasorwatch command."""
    code = (
        "import sys; from phasorwatch.cli.main import main; status = main(); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]); sys.exit(status)"
    )
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", code, *map(str, arguments), "--log-level", "error"])
    return time.perf_counter() - began, int(output.split()[-1]) / 1e3


def resident_mb(process: int | str = "self") -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def report(what: str, value: float, unit: str = "", target: str = "") -> None:
    print(f"{what:<68}{value:>12.4g} {unit:<10}{f'(target: {target})' if target else ''}", flush=True)
