"""What was understood of some recordings: for checking before trusting an analysis."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from phasorwatch.producers.naming.conversion import Conversion
from phasorwatch.producers.recording import Recording
from phasorwatch.stream.block import Block
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.events import significant

MAX_LISTED_GAPS = 1000


def survey(blocks: Iterable[Block]) -> dict[str, Any]:
    """Frames, span and gaps, from a pass through all the data."""
    frames, gap_count, longest, first, last = 0, 0, 0, None, 0
    gaps: list[tuple[int, int]] = []
    present: dict[str, int] = {}
    for block in blocks:
        layout, has_data = block.layout, np.asarray(~np.isnan(block.values).all(axis=1))
        for bus, count in zip(layout.buses, has_data.sum(axis=0).tolist(), strict=True):
            present[bus] = present.get(bus, 0) + count
        if not len(filled := block.first_frame + np.flatnonzero(has_data.any(axis=1))):
            continue
        first, before = (int(filled[0]), filled[0] - 1) if first is None else (first, last)
        missing = np.diff(filled, prepend=before) - 1
        found = np.flatnonzero(missing)
        gaps += [(int(filled[at] - missing[at]), int(missing[at])) for at in found[: MAX_LISTED_GAPS - len(gaps)]]
        frames, gap_count, longest, last = (
            frames + len(filled),
            gap_count + len(found),
            max(longest, int(missing.max())),
            int(filled[-1]),
        )
    if first is None:
        raise InputError("there is not one value in the data")
    rate_fps = layout.rate_fps
    return {
        "frames": frames,
        "buses": len(layout.buses),
        "rate_fps": int(rate_fps) if rate_fps.is_integer() else rate_fps,
        "nominal_hz": layout.nominal_hz,
        "start": layout.timestamp(first),
        "end": layout.timestamp(last),
        "span_s": round((last - first) / rate_fps, 6),
        "gap_count": gap_count,
        "longest_gap_s": round(longest / rate_fps, 6),
        "gaps": [
            {"offset_s": round((at - first) / rate_fps, 6), "duration_s": round(count / rate_fps, 6)}
            for at, count in gaps
        ],
        "coverage": {bus: round(count / frames, 6) for bus, count in present.items()},
    }


def describe(understood: Sequence[tuple[Recording, Conversion]]) -> dict[str, Any]:
    channels, ignored = [], []
    for recording, conversion in understood:
        per_unit = conversion.per_unit
        for column in conversion.columns:
            if not column.quantity:
                ignored.append({"source": recording.name, "column": column.name, "reason": column.ignored})
                continue
            level = float(conversion.levels[column.position])
            has_level = column.quantity.endswith(("_mag", "_re", "freq")) and np.isfinite(level)
            channels.append(
                {
                    "source": recording.name,
                    "column": column.name,
                    "bus": column.bus,
                    "quantity": column.quantity,
                    "unit": column.unit or None,
                    "level": significant(level, 6) if has_level else None,
                    "level_pu": round(level * per_unit[column.position], 4)
                    if has_level and column.position in per_unit
                    else None,
                }
            )
    sources = [{"name": each.name, "format": each.format, "rate_fps": each.timing.rate_fps} for each, _ in understood]
    return {"sources": sources, "channels": channels, "ignored": ignored}
