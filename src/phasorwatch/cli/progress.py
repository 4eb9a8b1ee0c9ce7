"""A progress bar on standard error, for work that takes long enough on a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_Item = TypeVar("_Item")


@contextmanager
def progress_bar(what: str) -> Iterator[Callable[[float], None]]:
    """Yields what to call with the share that is done."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from tqdm import tqdm

    with tqdm(total=1.0, desc=what, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", delay=0.5, leave=False) as bar:
        yield lambda share: bar.update(max(0.0, share - bar.n))


def with_progress(items: Iterable[_Item], share_done: Callable[[], float], what: str) -> Iterator[_Item]:
    with progress_bar(what) as advance:
        for item in items:
            yield item
            advance(share_done())
