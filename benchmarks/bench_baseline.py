"""`baseline` beside merely reading its Parquet columns, and likelihood lookups beside a Python loop."""

import tempfile
from pathlib import Path

import numpy as np
from measure import best_of, command, report
from pyarrow import parquet

import phasorwatch


def recompressed(source, target):
    """As pandas would have saved it: dictionary pages and Snappy."""
    reader = parquet.ParquetFile(source)
    with parquet.ParquetWriter(target, reader.schema_arrow) as writer:
        for group in range(reader.num_row_groups):
            writer.write_table(reader.read_row_group(group))


def main():
    with tempfile.TemporaryDirectory() as name:
        plain, usual, short, out = (
            Path(name) / each for each in ("uncompressed.parquet", "pandas-default.parquet", "short.parquet", "out")
        )
        command("simulate", "case39", "--duration", 4 * 3600, "--out", plain)
        command("simulate", "case39", "--duration", 3 * 3600, "--out", short)
        recompressed(plain, usual)
        columns = [column for column in parquet.read_schema(plain).names if column.endswith("_mag")]
        for path in (usual, plain):
            own_s = best_of(lambda path=path: phasorwatch.learn_baseline(path), 3)
            read_s = best_of(lambda path=path: parquet.read_table(path, columns=["time", *columns]), 3)
            report(f"baseline of 4 h of IEEE 39, {path.name}, {own_s:.2f} s: over reading", own_s / read_s, target="2")
            report(
                "  samples a second (the chapter: 3.9 million)", 4 * 3600 * 30 * len(columns) / own_s / 1e6, "million"
            )
        for title, path in (("3 h", short), ("4 h", plain)):
            report(f"most memory of the command, {title}", command("baseline", path, "--out", out)[1], "MB")
        baseline = phasorwatch.load_baseline(out)

    deviations = np.random.default_rng(0).rayleigh(3e-4, 100_000).astype(np.float32)
    table, listed = baseline.likelihood("16", np.arange(1_000_000) / 1e6).tolist(), deviations.tolist()
    own_s = best_of(lambda: baseline.likelihood("16", deviations), 20)
    loop_s = best_of(lambda: [table[int(deviation * 1e6)] for deviation in listed], 20)
    report("likelihood lookups a second", len(listed) / own_s / 1e6, "million")
    report("  times as fast as a Python loop over a list", loop_s / own_s, target="50")


if __name__ == "__main__":
    main()
