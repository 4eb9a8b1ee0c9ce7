"""Data for the tests: simulated grids, and plain signals that owe nothing to the simulator."""

import functools
import itertools
from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans

from phasorwatch import Block, Layout, Monitor, Settings
from phasorwatch.producers.simulation.grid import Grid
from phasorwatch.producers.simulation.scenario import Incident, Scenario
from phasorwatch.producers.simulation.sensitivity import Sensitivity
from phasorwatch.producers.simulation.simulator import Simulator
from phasorwatch.stream.block import PHASE_ANGLES, PHASE_MAGNITUDES

grid = functools.cache(Grid.load)
EVERYTHING = {"fault": 12, "dropout": 9, "zeros": 15, "frozen": 25, "spike": 11, "clock_loss": 40, "load_step": 50}


def joined(blocks):
    blocks = list(blocks)
    return replace(
        blocks[0],
        values=np.concatenate([block.values for block in blocks]),
        flags=np.concatenate([block.flags for block in blocks]),
        final=blocks[-1].final,
    )


def simulate(case, seconds, *events, **scenario):
    """One block, and the truth."""
    truth = []
    simulator = Simulator(grid(case), Scenario(incidents=tuple(map(Incident.parse, events)), **scenario))
    return joined(simulator.blocks(seconds, on_incident=truth.append)), truth


def steady(seconds, buses=4, rate=30, noise=3e-4, seed=0):
    """frames × 6 × buses: three magnitudes near 1 and three angles, turning as at 20 mHz off nominal."""
    rng, frames = np.random.default_rng(seed), round(seconds * rate)
    values = noise * rng.standard_normal((frames, 6, buses))
    values[:, :3] += 1
    turning = -7.2 * np.arange(frames)[:, None, None] / rate
    values[:, 3:] = (np.degrees(values[:, 3:]) + np.array([0, -120, 120])[:, None] + turning + 180) % 360 - 180
    return values


def as_block(values, rate=30, flags=None, quantities=PHASE_MAGNITUDES + PHASE_ANGLES, **more):
    layout = Layout.of(itertools.product(map(str, range(values.shape[2])), quantities), rate)
    flags = np.zeros((len(values), values.shape[2]), np.uint8) if flags is None else flags
    return Block(layout, 1_767_225_600 * rate, values, flags, **{"final": True, **more})


def summary(blocks, **settings):
    monitor = Monitor(Settings(**settings))
    for block in [blocks] if isinstance(blocks, Block) else blocks:
        monitor.process(block)
    assert not monitor.analysis.failures
    return monitor.summary()


def events(values, *kinds, rate=30, flags=None, **settings):
    found = summary(as_block(values, rate, flags), **settings)["events"]
    return [event for event in found if not kinds or event["kind"] in kinds]


class AmbientModel:
    """A grid's own sensitivities: the partition that they imply, and angles drawn from them."""

    def __init__(self, of):
        angles = np.degrees(Sensitivity(of).respond(0.01 * np.eye(len(of.loads)))[0][:, of.node])
        self.by_load = angles - angles.mean(axis=1, keepdims=True)
        self.partition = functools.cache(lambda k: KMeans(k, n_init=100, random_state=0).fit(self.by_load.T).labels_)

    def angles(self, windows, rng):
        """windows × buses, from independent 1% changes of each load."""
        return rng.standard_normal((windows, len(self.by_load))) @ self.by_load


def block_of_angles(angles, rng, rate=10):
    """Each row of angles held for a second, with noise, on a system that turns through ±180°."""
    frames = np.repeat(angles, rate, axis=0)
    frames = frames + 0.01 * rng.standard_normal(frames.shape) + 10.8 * np.arange(len(frames))[:, None] / rate
    values = np.stack([np.ones_like(frames), (frames + 180) % 360 - 180], axis=1)
    return as_block(values, rate, quantities=("v_mag", "v_ang"))
