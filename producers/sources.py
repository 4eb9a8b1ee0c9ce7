"""The one way in for blocks, from files or from live PMUs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phasorwatch.producers.archive import Archive
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.stream.block import Block
from phasorwatch.stream.errors import InputError

if TYPE_CHECKING:
    from phasorwatch.producers.c37118.live import LiveSource

DEFAULT_WAIT_S = 0.5


def open_source(
    sources: Sequence[Any], stated: ChannelMap, stream: str, wait_s: float = DEFAULT_WAIT_S
) -> "Archive | LiveSource":
    live = [isinstance(source, str) and "://" in source for source in sources]
    if not any(live):
        return Archive(sources, stated, stream)
    if not all(live):
        raise InputError("live addresses and files cannot be one stream")
    from phasorwatch.producers.c37118.live import LiveSource

    return LiveSource(list(map(str, sources)), stated, stream, wait_s)


def read(
    source: Any,
    *more: Any,
    block_seconds: float | None = 1.0,
    duration_s: float | None = None,
    channel_map: ChannelMap | str | Path | None = None,
    stream: str = "grid",
) -> Iterator[Block]:
    """Blocks from files, folders, globs, DataFrames, or tcp:// and udp:// addresses, as one stream.

    Live blocks come as soon as they are complete, so they may be shorter than block_seconds. The final one
    is empty if nothing came at the end.
    """
    if block_seconds is not None and not block_seconds > 0:
        raise InputError(f"block_seconds must be above 0, not {block_seconds}")
    sources = [*([source] if isinstance(source, str | Path) or hasattr(source, "shape") else source), *more]
    if not isinstance(channel_map, ChannelMap):
        channel_map = ChannelMap.load(channel_map) if channel_map else ChannelMap()
    return open_source(sources, channel_map, stream).blocks(block_seconds, duration_s)
