"""Results depend on the measurements alone."""

import functools
import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from phasorwatch import Block, InputError, Layout, Monitor, Settings
from phasorwatch.stream import checkpoint
from phasorwatch.stream.areas.tracker import AreaTracker
from phasorwatch.stream.block import Run
from phasorwatch.stream.events import Kind
from tests.support.signals import EVERYTHING, as_block, simulate, steady, summary


@functools.cache
def eventful():
    wide = ("island,at=300,for=12", "frequency,at=316,for=10", "oscillation,at=338,for=15,hz=0.7")
    block, _ = simulate("case39", 370, "trip,at=200,bus=1,to=2", "fault,at=60,bus=9,for=8", *wide, every_s=EVERYTHING)
    return block, summary(block)


def cut_at(block, cuts):
    edges = [0, *sorted(cuts), len(block)]
    return [block.slice(start, stop) for start, stop in itertools.pairwise(edges)]


@pytest.mark.parametrize("frames", [1, 7, 30, 301])
def test_block_size_changes_nothing(frames):
    block, expected = eventful()
    assert {event["kind"] for event in expected["events"]} >= set(Kind) - {"swell", "step", "angle_limit"}
    assert summary(block.split(frames)) == expected


@settings(max_examples=6)
@given(st.sets(st.integers(1, 11_000), min_size=20, max_size=60))
def test_a_restart_at_any_frame_changes_nothing(cuts):
    block, expected = eventful()
    inside_events = {round(event["offset_s"] * 30) + 2 for event in expected["events"][::3]}
    monitor, found = Monitor(), []
    for piece in cut_at(block, cuts | inside_events):
        found += monitor.process(piece)
        monitor = checkpoint.restore(Monitor(), checkpoint.save(monitor))
    assert (
        sorted((event.to_dict() for event in found), key=lambda event: (event["offset_s"], event["id"]))
        == expected["events"]
    )
    assert monitor.summary()["clustering"] == expected["clustering"]


@pytest.mark.parametrize(("start", "frames"), [(1805, 3), (1000, 45), (1810, 700), (3000, 2500), (9200, 1711)])
def test_absent_frames_are_the_same_as_empty_ones(start, frames):
    block, _ = eventful()
    values, flags = block.values.copy(), block.flags.copy()
    values[start : start + frames], flags[start : start + frames] = np.nan, 0
    assert summary([block.slice(0, start), block.slice(start + frames, len(block))]) == summary(
        replace(block, values=values, flags=flags)
    )


def test_a_gap_of_years_is_one_event():
    block = as_block(steady(10), final=False)
    years = 10 * 365 * 86_400
    result = summary([block, replace(block, first_frame=block.end_frame + 30 * years, final=True)])
    assert [(event["kind"], event["duration_s"]) for event in result["events"]] == [("data_gap", years)]
    assert result["frames"] == 600


def test_frames_that_are_sent_again_count_once():
    block, expected = eventful()
    assert summary([block.slice(0, 3000), block.slice(0, 1000), block.slice(2000, len(block))]) == expected


def test_replaying_a_finished_run_is_a_new_run():
    block, expected = eventful()
    monitor = Monitor()
    runs = [monitor.process(each) for each in (block, block, replace(block, run=Run(id="other")))]
    assert len({tuple(event.id for event in events) for events in runs}) == 1
    assert (monitor.frames, monitor.late_frames) == (3 * expected["frames"], 0)


def test_live_clocks_that_are_set_back_do_not_make_every_frame_late():
    block, monitor = as_block(steady(10), run=Run(live=True), final=False), Monitor()
    for hours in (1, 0):
        monitor.process(replace(block, first_frame=block.first_frame + hours * 108_000))
    assert (monitor.frames, monitor.late_frames) == (600, 0)


def test_buses_may_leave_and_join_without_a_new_warm_up():
    block, _ = simulate("case39", 400, "fault,at=201,bus=16", seed=4)
    fewer = Layout(block.layout.buses[3:], block.layout.channels[3:], 30.0)
    middle = block.slice(6000, 9000)
    monitor = Monitor()
    monitor.process(block.slice(0, 6000))
    before = monitor.summary()["clustering"]["labels"]
    (sag,) = monitor.process(Block(fewer, middle.first_frame, middle.values[..., 3:], middle.flags[:, 3:]))
    assert (sag.offset_s, sag.likelihood) == (pytest.approx(201, abs=0.05), pytest.approx(1 / 6000, rel=0.02))
    assert monitor.summary()["clustering"]["labels"] == {bus: before[bus] for bus in fewer.buses}
    monitor.process(block.slice(9000, 12000))
    assert len(monitor.summary()["clustering"]["labels"]) == 39


def test_changed_settings_take_effect_after_a_restart():
    values = steady(40)
    values[900:903, :3] *= 0.97
    block, monitor = as_block(values), Monitor()
    monitor.process(block.slice(0, 600))
    kinds = [
        [
            event.kind
            for event in checkpoint.restore(Monitor(changed), checkpoint.save(monitor)).process(block.slice(600, 1200))
        ]
        for changed in (Settings(window_s=2), Settings(min_deviation=0.05))
    ]
    assert kinds == [["sag"], []]


def test_a_failing_analysis_leaves_the_others_working(monkeypatch):
    block, expected = eventful()
    monkeypatch.setattr(AreaTracker, "learn", lambda *arguments: 1 / 0)
    monitor = Monitor()
    monitor.process(block)
    others = [event["id"] for event in expected["events"] if event["kind"] != "regrouping"]
    assert [event["id"] for event in monitor.summary()["events"]] == others
    assert "areas analysis failed" in monitor.summary()["notes"][0]


def test_the_state_does_not_grow():
    block, _ = simulate("case14", 1200, every_s={"dropout": 2})
    monitor, sizes = Monitor(keep_events=False), []
    for piece in block.split(6000):
        monitor.process(piece)
        sizes.append(len(checkpoint.save(monitor)))
    assert max(sizes) < 1.1 * min(sizes)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda b: b[:-9], "damaged"), (lambda b: b[:4] + b"\7" + b[5:], "format 7"), (lambda b: b"x" + b, "not a")],
)
def test_a_bad_checkpoint_is_refused(damage, cause):
    with pytest.raises(InputError, match=cause):
        checkpoint.restore(Monitor(), damage(checkpoint.save(Monitor())))


@given(
    arrays(np.float32, (30, 6, 5), elements=st.floats(width=32) | st.sampled_from([0, 1, 0.5])),
    st.integers(1, 12),
    st.integers(0, 2**32),
)
def test_no_values_make_an_analysis_fail(rubbish, hold, seed):
    values, rng = steady(30, buses=5), np.random.default_rng(seed)
    start = rng.integers(500)
    part = values[start : start + 30 * hold]
    part[:] = np.where(rng.random(part.shape[1:]) < 0.6, np.repeat(rubbish, hold, axis=0), part)
    result = summary(as_block(values))
    assert "NaN" not in json.dumps(result)
    assert result == summary(as_block(values).split(11))


def test_bad_settings_are_listed_together():
    with pytest.raises(InputError, match=r"noise_factor must be.*max_k must be a whole number"):
        Settings(noise_factor=-1, max_k=2.5)
