"""A streaming monitor for power-grid phasor measurements. docs/tutorial.md shows these names in use.

They are imported on first use, so that `phasorwatch --help` does not wait for NumPy and numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from phasorwatch.producers.naming.channel_map import ChannelMap as ChannelMap
    from phasorwatch.producers.sources import read as read
    from phasorwatch.stream.baseline import Baseline as Baseline
    from phasorwatch.stream.block import Block as Block
    from phasorwatch.stream.block import Layout as Layout
    from phasorwatch.stream.errors import InputError as InputError
    from phasorwatch.stream.events import Event as Event
    from phasorwatch.stream.faults.tree import classify_sags as classify_sags
    from phasorwatch.stream.monitor import Monitor as Monitor
    from phasorwatch.stream.settings import Settings as Settings
    from phasorwatch.studies.baseline import learn_baseline as learn_baseline
    from phasorwatch.studies.loading import load_baseline as load_baseline
    from phasorwatch.studies.loading import load_grid as load_grid
    from phasorwatch.studies.loading import load_model as load_model
    from phasorwatch.studies.meters.days.study import representative_days as representative_days
    from phasorwatch.studies.meters.households.study import group_households as group_households
    from phasorwatch.studies.meters.power_factor.study import forecast_power_factor as forecast_power_factor
    from phasorwatch.studies.meters.reading import read_meters as read_meters
    from phasorwatch.studies.topology.identify import identify_topology as identify_topology
    from phasorwatch.studies.zones.study import find_zones as find_zones

__version__ = "0.1.0"

_MODULES = {
    "Baseline": "stream.baseline",
    "ChannelMap": "producers.naming.channel_map",
    "classify_sags": "stream.faults.tree",
    "find_zones": "studies.zones.study",
    "forecast_power_factor": "studies.meters.power_factor.study",
    "group_households": "studies.meters.households.study",
    "read_meters": "studies.meters.reading",
    "representative_days": "studies.meters.days.study",
    "identify_topology": "studies.topology.identify",
    "learn_baseline": "studies.baseline",
    "load_baseline": "studies.loading",
    "load_grid": "studies.loading",
    "load_model": "studies.loading",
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
