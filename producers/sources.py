"""The one way in for blocks, from files or from live PMUs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from phasorwatch.producers.archive import Archive
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.stream.block import Block
from phasorwatch.stream.errors import InputError


def are_live(sources: Sequence[str | Path]) -> bool:
    live = ["://" in str(source) for source in sources]
    if any(live) and not all(live):
        raise InputError("live addresses and files cannot be one stream")
    return any(live)


def read(
    source: str | Path | Sequence[str | Path],
    *more: str | Path,
    block_seconds: float | None = 1.0,
    channel_map: ChannelMap | str | Path | None = None,
    stream: str = "grid",
) -> Iterator[Block]:
    """Blocks from files, folders, globs, or tcp:// and udp:// addresses, as one stream.

    Live blocks come as soon as they are complete, whatever block_seconds says.
    """
    sources = [*([source] if isinstance(source, str | Path) else source), *more]
    stated = channel_map if isinstance(channel_map, ChannelMap) else ChannelMap.load(channel_map) if channel_map else ChannelMap()
    if block_seconds is not None and not block_seconds > 0:
        raise InputError(f"block_seconds must be above 0, not {block_seconds}")
    if are_live(sources):
        from phasorwatch.producers.c37118.live import LiveSource

        return (block for block in LiveSource(list(map(str, sources)), stated, stream).blocks() if block is not None)
    return Archive(sources, stated, stream).blocks(block_seconds)
