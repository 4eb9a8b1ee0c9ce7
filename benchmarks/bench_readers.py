"""Decoding C37.118 beside pyc37, reading tables beside pyarrow alone, and the memory that a 2 GB file takes."""

import argparse
import sys
import tempfile
from collections import deque
from pathlib import Path

from measure import best_of, command, report
from pyarrow import csv, parquet

import phasorwatch
from phasorwatch.producers.c37118.parser import Parser

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import c37118


def c37118_frames():
    from pyc37.frame import CommonFrame

    for title, form in (("float polar", 0b1011), ("integer rectangular", 0)):
        devices = [c37118.Device(f"S{n}", form, tuple(f"V{each}" for each in range(16))) for n in range(40)]
        # pyc37 takes a float frequency for a deviation, and refuses 60.
        config, body = c37118.config(devices), [each.data(hz=30 if form else 60) for each in devices]
        frames = [c37118.data(body, number) for number in range(3600)]
        stream, peer_config = config + b"".join(frames), CommonFrame.convert2frame(config)

        def ours(stream=stream):
            parser = Parser()
            runs = (run for at in range(0, len(stream), 1 << 20) for run in parser.feed(stream[at : at + (1 << 20)]))
            assert sum(len(run.decoder.decode(run.frames)) for run in runs) == 3600

        def theirs(frames=frames[:100], config=peer_config):
            return [CommonFrame.convert2frame(frame, config).get_phasors() for frame in frames]

        own_rate, peer_rate = 3600 / best_of(ours), 100 / best_of(theirs, 3)
        report(f"C37.118, 40 PMUs × 16 phasors, {title}", own_rate, "frames/s")
        report("  times as fast as pyc37", own_rate / peer_rate, target="50")


def tables(folder):
    shapes = {
        "3 buses, 2 h": ("case9", 0.34, 7200),
        "39 buses, 20 min": ("case39", 1, 1200),
        "2,000 buses, 20 s": ("case2869pegase", 2000 / 2869, 20),
    }
    for title, (case, coverage, seconds) in shapes.items():
        text, plain, usual = (folder / name for name in ("table.csv", "uncompressed.parquet", "pandas-default.parquet"))
        for path in (text, plain):
            command("simulate", case, "--coverage", coverage, "--duration", seconds, "--out", path)
        parquet.write_table(parquet.read_table(plain), usual)
        for path, whole in ((text, csv.read_csv), (usual, parquet.read_table), (plain, parquet.read_table)):
            own_s = best_of(lambda path=path: deque(phasorwatch.read(path), 0), 3)
            peer_s = best_of(lambda path=path, whole=whole: whole(path), 3)
            what = f"{title}, {path.name}, {path.stat().st_size / 1e6:.0f} MB, {own_s:.2f} s"
            report(f"{what}: over pyarrow", own_s / peer_s, target="2")


def large_files(folder):
    for suffix, seconds in (("csv", 2400), ("parquet", 6400)):
        path = folder / f"large.{suffix}"
        command("simulate", "case300", "--duration", seconds, "--out", path)
        wall_s, most_mb = command("analyze", path)
        report(f"analyze, {path.stat().st_size / 1e9:.2f} GB of {suffix}, in {wall_s:.1f} s", most_mb, "MB", "600")
        path.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["c37118", "tables", "large"])
    with tempfile.TemporaryDirectory() as folder:
        for part in parser.parse_args().parts:
            {"c37118": lambda _: c37118_frames(), "tables": tables, "large": large_files}[part](Path(folder))


if __name__ == "__main__":
    main()
