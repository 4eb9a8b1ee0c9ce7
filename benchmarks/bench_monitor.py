"""CPU and memory of the Monitor on 2,000 three-phase buses at 60 frames/s, beside a lean baseline.

Both see the same simulated one-second blocks, in turn, with one thread each. Every start-up fit and choice
of k is counted, over the half hour after which k is chosen again; imports and compilation are not.
"""

import argparse

import numpy as np
from measure import CpuClock, report, resident_mb
from river.anomaly import GaussianScorer
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin, silhouette_score
from threadpoolctl import threadpool_limits

import phasorwatch
from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.producers.simulation.scenario import Scenario
from phasorwatch.producers.simulation.simulator import Simulator


class LeanBaseline:
    """Vectorised NumPy for deviation, histogram and unwrapping, and one warm KMeans fit a second."""

    def __init__(self, buses, k=5, observations=120, bins=128):
        self.k, self.bins, self.seconds = k, bins, 0
        self.steady = self.last_angle = self.centres = None
        self.counts = np.zeros(buses * bins, np.int64)
        self.ring = np.zeros((buses, observations), np.float32)
        self.first_bin = np.arange(buses) * bins

    def process(self, values):
        magnitudes, angles = values[:, :3], values[:, 3]
        if self.steady is None:
            self.steady, self.last_angle = magnitudes[0].copy(), angles[:1]
        deviation = np.sqrt(np.square(1 - magnitudes / self.steady).sum(axis=1)) / 3
        calm = deviation.max(axis=0) < 0.005
        self.steady[:, calm] = magnitudes.mean(axis=0)[:, calm]
        bins = np.minimum(deviation * 1e4, self.bins - 1).astype(np.intp) + self.first_bin
        self.counts += np.bincount(bins.ravel(), minlength=len(self.counts))
        unwrapped = np.unwrap(np.vstack([self.last_angle, angles]), period=360, axis=0)
        moved, self.last_angle = unwrapped[1:].mean(axis=0) - unwrapped[0], angles[-1:]
        self.ring[:, self.seconds % self.ring.shape[1]] = moved - moved.mean()
        self.seconds += 1
        start = "k-means++" if self.centres is None else self.centres
        self.centres = KMeans(self.k, init=start, n_init=1, random_state=0).fit(self.ring).cluster_centers_


class PlainMonitor:
    """What one writes first: a river scorer for each sample, and scikit-learn with a silhouette each second."""

    def __init__(self, buses):
        self.scorers, self.lean = [GaussianScorer(grace_period=30) for _ in range(buses)], LeanBaseline(buses)
        self.lean.ring += np.random.default_rng(0).normal(0, 0.01, self.lean.ring.shape)

    def process(self, values):
        for frame in values[:, :3].mean(axis=1).tolist():
            for scorer, magnitude in zip(self.scorers, frame, strict=True):
                scorer.score_one(None, magnitude)
                scorer.learn_one(None, magnitude)
        self.lean.process(values)
        silhouette_score(self.lean.ring, pairwise_distances_argmin(self.lean.ring, self.lean.centres))


def plain_ms(grid, seconds=10):
    plain, clock = PlainMonitor(2000), CpuClock()
    for block in Simulator(grid, Scenario(rate_fps=60, coverage=2000 / len(grid.buses))).blocks(seconds):
        with clock("plain"):
            plain.process(block.values)
    return 1e3 * clock.seconds["plain"] / seconds


def run(grid, buses, seconds, every_s):
    scenario = Scenario(rate_fps=60, coverage=buses / len(grid.buses), every_s=every_s, seed=7)
    monitor, baseline, clock, memory = (phasorwatch.Monitor(keep_events=False), LeanBaseline(buses), CpuClock(), [])
    for block in Simulator(grid, scenario).blocks(seconds):
        finite = np.nan_to_num(block.values)  # the baseline has no masking
        with clock("baseline"):
            baseline.process(finite)
        with clock("copy"):
            block.values.copy()
        with clock("monitor"):
            monitor.process(block)
        memory.append(resident_mb())
    assert not monitor.analysis.failures
    return {name: 1e3 * total / seconds for name, total in clock.seconds.items()}, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=1800)
    seconds = parser.parse_args().seconds
    grid = Grid.load("case2869pegase")
    with threadpool_limits(1):
        run(grid, 50, 70, {"fault": 10})
        plain = plain_ms(grid)
        for name, every_s in {"quiet": {}, "a fault a minute, a dropout a second": {"fault": 60, "dropout": 1}}.items():
            ms, memory = run(grid, 2000, seconds, every_s)
            report(f"{name}: Monitor", ms["monitor"], "ms/s")
            report(f"{name}: lean baseline", ms["baseline"], "ms/s")
            report(f"{name}: Monitor over baseline", ms["monitor"] / ms["baseline"], target="0.25")
            report(f"{name}: Monitor over the plain monitor", ms["monitor"] / plain)
            report(f"{name}: Monitor over copying the input", ms["monitor"] / ms["copy"])
            report(f"{name}: most memory, simulator and baseline included", max(memory), "MB")
            third = len(memory) // 3
            report(f"{name}: growth, second third to last", max(memory[-third:]) - max(memory[third:-third]), "MB")


if __name__ == "__main__":
    main()
