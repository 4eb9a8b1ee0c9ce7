"""A Monitor's whole state as bytes, format 1.

An object's public attributes are its state, and its private ones follow from the layout and the settings.
Restoring builds fresh objects and lays the saved attributes over them, so an attribute that a later release
adds keeps its starting value, and one that it drops is passed over. Renaming or reshaping one
needs a new format and a migration here.
"""

from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np

from phasorwatch.stream import container
from phasorwatch.stream.analysis import Analysis
from phasorwatch.stream.block import Layout, Run
from phasorwatch.stream.events import Timeline
from phasorwatch.stream.history import Frames
from phasorwatch.stream.monitor import Monitor
from phasorwatch.stream.quality import Outage
from phasorwatch.stream.voltage.disturbance import Disturbance
from phasorwatch.stream.wide.angles import Breach
from phasorwatch.stream.wide.frequency import Excursion
from phasorwatch.stream.wide.islands import Island
from phasorwatch.stream.wide.swings import Swing

MAGIC, VERSION = b"PWCK", 1
_RECORDS = {record.__name__: record for record in (Breach, Disturbance, Excursion, Frames, Island, Outage, Swing)}
_RESHAPE_AREAS = ("window_s", "min_k", "max_k")  # what was learned under other values of these does not carry over


def save(monitor: Monitor) -> bytes:
    analysis = monitor.analysis
    tree = {
        "timeline": analysis and asdict(analysis.timeline),
        "settings": asdict(monitor.settings),
        "state": _state(monitor),
    }
    return container.pack(MAGIC, VERSION, tree)


def restore(monitor: Monitor, packed: bytes) -> Monitor:
    """Lay a checkpoint over a new Monitor, whose settings stay in force."""
    _, tree = container.unpack(MAGIC, range(1, VERSION + 1), "checkpoint", packed)
    if saved := tree["timeline"]:
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in saved["layout"].items()
        }
        layout = Layout(**fields)
        monitor.analysis = monitor.begin(Timeline(layout, Run(**saved["run"]), saved["first_ns"]), 0)
        if any(tree["settings"][name] != getattr(monitor.settings, name) for name in _RESHAPE_AREAS):
            del tree["state"]["analysis"]["areas"], tree["state"]["analysis"]["observer"]
    _lay_over(monitor, tree["state"])
    if isinstance(monitor.analysis, Analysis):
        monitor.analysis.detector.apply_settings()
    return monitor


def _state(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_state(item) for item in value]
    if value is None or isinstance(value, str | int | float | dict | np.ndarray | np.generic):
        return value
    attributes = {name: _state(item) for name, item in vars(value).items() if not name.startswith("_")}
    return {"$record": type(value).__name__, **attributes} if is_dataclass(value) else attributes


def _lay_over(target: Any, saved: dict[str, Any]) -> None:
    for name in saved.keys() & vars(target).keys():
        current, value = getattr(target, name), saved[name]
        if isinstance(value, dict) and hasattr(current, "__dict__") and not is_dataclass(current):
            _lay_over(current, value)
        else:
            setattr(target, name, _value(value))


def _value(saved: Any) -> Any:
    if isinstance(saved, list):
        return [_value(item) for item in saved]
    if isinstance(saved, dict) and "$record" in saved:
        return _RECORDS[saved["$record"]](**{name: _value(item) for name, item in saved.items() if name != "$record"})
    return saved
