"""Seeded mutation of valid input, with the checksums put right so that the damage reaches the parsers.

The tests run a few thousand cases. For a long run: python -m tests.support.fuzzing c37118|block SECONDS
"""

import itertools
import json
import resource
import struct
import sys
import time
import zlib
from collections import Counter

import crc32c
import numpy as np

from phasorwatch import InputError, Monitor
from phasorwatch.producers.c37118.channels import recording_of
from phasorwatch.producers.c37118.parser import Parser
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.naming.conversion import Conversion
from phasorwatch.stream import codec
from tests.support import c37118
from tests.support.signals import as_block, steady

_ODD_VALUES = (None, -1, 0, 1e308, 2**70, float("nan"), "", "\ud800", [], {}, [[]], True, [0] * 4, ["a"] * 4, 1e-9)
(_BLOCK,) = codec.encode(as_block(steady(0.2)))


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 5)):
        at, length = rng.integers(len(data) + 1), rng.integers(1, 9)
        pieces = (rng.bytes(length), b"\xff" * length, bytes(length), b"\xaa\x01\xff\xff" * int(rng.integers(1, 2000)))
        piece = pieces[rng.choice(4, p=(0.5, 0.25, 0.23, 0.02))]
        data[at : at + (len(piece), 0, length)[rng.choice(3, p=(0.7, 0.15, 0.15))]] = piece * (rng.random() > 0.1)
    return bytes(data)


def decode_block(rng):
    body = _BLOCK[12:]
    if rng.random() < 0.5:
        size = struct.unpack_from("<I", body, 12)[0]
        fields = json.loads(zlib.decompressobj().decompress(body[16 : 16 + size]))
        part = fields["run"] if rng.random() < 0.2 else fields
        part[rng.choice(list(part))] = _ODD_VALUES[rng.integers(len(_ODD_VALUES))]
        packed = zlib.compress(json.dumps(fields).encode())
        body = body[:12] + struct.pack("<I", len(packed)) + packed + body[16 + size :]
    else:
        body = mutated(body, rng)
    try:
        block = codec.decode(_BLOCK[:8] + struct.pack("<I", crc32c.crc32c(body, crc32c.crc32c(_BLOCK[:8]))) + body)
    except InputError:
        return "refused"
    monitor = Monitor()
    monitor.process(block)
    assert monitor.analysis is None or not monitor.analysis.failures
    json.dumps(monitor.summary(), allow_nan=False)
    return "decoded"


def parse_c37118(rng):
    devices = [
        c37118.Device(f"S{n}", int(rng.integers(16)), analogs=n % 2, digitals=n % 2) for n in range(rng.integers(1, 4))
    ]
    frames = [c37118.config(devices, int(rng.choice((2, 3, 5))))]
    frames += [c37118.data([each.data() for each in devices], number) for number in range(4)]
    frames = [frames[at] for at in (*rng.integers(5, size=2), *range(5))]
    for at in rng.integers(len(frames), size=rng.integers(1, 3)):
        second, fraction = struct.unpack_from(">II", mutated(frames[at][6:14], rng) + bytes(8))
        frames[at] = c37118.frame(frames[at][1] >> 4, mutated(frames[at][14:-2], rng)[:60_000], 7, second, fraction)
    stream = b"".join(frames) if rng.random() < 0.5 else mutated(b"".join(frames), rng)
    parser, step = Parser(), int(rng.choice((7, 100, 100_000)))
    runs = [run for at in range(0, len(stream), step) for run in parser.feed(stream[at : at + step])]
    runs += parser.feed(b"", ending=True)
    try:
        for run in runs[:2]:
            samples = run.decoder.decode(run.frames)
            recording = recording_of("fuzz", "", run.decoder, samples, ChannelMap(), list, 0)
            Conversion(recording, {}, None).apply(samples)
    except InputError:
        return "refused"
    return "decoded" if runs else "nothing"


def main(target, seconds):
    attempt = {"block": decode_block, "c37118": parse_c37118}[target]
    for seed in range(3000):  # so that compiling is not taken for a hang
        attempt(np.random.default_rng(seed))
    outcomes, slowest, deadline = Counter(), (0.0, 0), time.monotonic() + float(seconds)
    for seed in itertools.count(10**6):
        began = time.process_time()
        try:
            outcomes[attempt(np.random.default_rng(seed))] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        slowest = max(slowest, (time.process_time() - began, seed))
        if time.monotonic() > deadline:
            break
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        f"{target}: {dict(outcomes)}; slowest case {slowest[0]:.2f} s (seed {slowest[1]}); most memory {peak_mb:.0f} MB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
