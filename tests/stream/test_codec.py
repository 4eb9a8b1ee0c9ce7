import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasorwatch import Block, InputError, Layout
from phasorwatch.stream import codec
from phasorwatch.stream.block import QUANTITIES, Run
from tests.support import fuzzing
from tests.support.signals import as_block, joined, steady


@given(
    st.dictionaries(st.text(), st.integers(1, 2 ** len(QUANTITIES) - 1), min_size=1, max_size=6),
    st.integers(0, 9),
    st.integers(-(10**9), 10**11),
    st.booleans(),
    st.text(),
)
def test_a_block_comes_back_the_same(buses, frames, first_frame, final, stream):
    layout, rng = Layout(tuple(buses), tuple(buses.values()), 25.0, 50.0, 7), np.random.default_rng(frames)
    values = np.where(layout.measured, rng.normal(size=(frames, *layout.measured.shape)), np.nan)
    block = Block(
        layout, first_frame, values, rng.integers(final + 1, size=(frames, len(buses))), Run(stream, "r"), final
    )
    (back,) = map(codec.decode, codec.encode(block))
    assert (back.layout, back.first_frame, back.run, back.final) == (layout, first_frame, block.run, final)
    np.testing.assert_array_equal(back.values, block.values)
    np.testing.assert_array_equal(back.flags, block.flags)


@pytest.mark.parametrize(("buses", "seconds"), [(39, 0.1), (2000, 1), (25_000, 0.1)])
def test_messages_fit_kafka_and_are_hardly_larger_than_the_data(buses, seconds):
    layout = Layout.of(itertools.product((f"bus {n}" for n in range(buses)), QUANTITIES[:6] + QUANTITIES[8:]), 60)
    values = np.random.default_rng(0).random((round(60 * seconds), 9, buses), np.float32)
    block = Block(layout, 0, values, np.ones((len(values), buses)), final=True)
    messages = list(codec.encode(block))
    assert max(map(len, messages)) < 2**20 - 4096
    assert sum(map(len, messages)) < 1.2 * values.nbytes
    pieces = list(map(codec.decode, messages))
    assert [piece.final for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    np.testing.assert_array_equal(joined(pieces).values, values)


def test_any_flipped_bit_or_cut_is_noticed():
    (message,) = codec.encode(as_block(steady(0.1)))
    damaged = [message[:at] + bytes([message[at] ^ 1]) + message[at + 1 :] for at in range(len(message))]
    for each in damaged + [message[:at] for at in range(len(message))]:
        with pytest.raises(InputError):
            codec.decode(each)


def test_a_later_format_is_named():
    (message,) = codec.encode(as_block(steady(0.1)))
    with pytest.raises(InputError, match="block format 2 is unknown"):
        codec.decode(message[:4] + b"\2" + message[5:])


def test_damage_under_a_right_checksum_is_refused_or_harmless():
    outcomes = {fuzzing.decode_block(np.random.default_rng(seed)) for seed in (*range(1500), 1_212_705)}
    assert outcomes == {"refused", "decoded"}


def test_frames_are_rounded_to_the_grid():
    layout = Layout.of([("a", "v_mag")], 30)
    frames = range(53_000_000_000, 53_000_000_090)
    assert [layout.frame_at(layout.time_ns(frame) // 1000 * 1000) for frame in frames] == list(frames)


def test_a_block_must_fit_its_layout():
    block = as_block(steady(1))
    with pytest.raises(InputError, match="shape"):
        replace(block, values=block.values[:, :5])
