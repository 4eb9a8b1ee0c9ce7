"""A streaming monitor for power-grid phasor measurements. docs/python.md shows these names in use.

They are imported on first use, so that `phasorwatch --help` does not wait for NumPy and numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from phasorwatch.producers.sources import read as read
    from phasorwatch.stream.block import Block as Block
    from phasorwatch.stream.block import Layout as Layout
    from phasorwatch.stream.errors import InputError as InputError
    from phasorwatch.stream.events import Event as Event
    from phasorwatch.stream.monitor import Monitor as Monitor
    from phasorwatch.stream.settings import Settings as Settings

__version__ = "0.1.0"

_MODULES = {
    "Block": "stream.block",
    "Event": "stream.events",
    "InputError": "stream.errors",
    "Layout": "stream.block",
    "Monitor": "stream.monitor",
    "Settings": "stream.settings",
    "read": "producers.sources",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'phasorwatch' has no attribute {name!r}")
    return getattr(import_module(f"phasorwatch.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
