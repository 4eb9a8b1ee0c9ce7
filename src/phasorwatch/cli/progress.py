"""A progress bar on standard error, for work that takes long enough on a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def with_progress(items: Iterable[_Item], share_done: Callable[[], float], what: str) -> Iterator[_Item]:
    if not sys.stderr.isatty():
        yield from items
        return
    from tqdm import tqdm

    with tqdm(total=1.0, desc=what, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", delay=0.5, leave=False) as bar:
        for item in items:
            yield item
            bar.update(max(0.0, share_done() - bar.n))
