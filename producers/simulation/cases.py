"""pandapower networks from their names and files."""

import inspect
import logging
import random
import warnings
from pathlib import Path
from typing import Any

import pandapower
import pandapower.networks

from phasorwatch.stream.errors import InputError

logging.getLogger("pandapower").setLevel(logging.ERROR)  # it warns about its own bundled cases


def read_network(case: str) -> Any:
    """A pandapower case by name (case39, case300, …) or a network file (.json, .xlsx)."""
    path = Path(case)
    with warnings.catch_warnings(action="ignore"):
        net = _from_file(path) if path.suffix.lower() in (".json", ".xlsx") else _by_name(case.lower())
    if not isinstance(net, pandapower.pandapowerNet) or net.bus.empty:
        raise InputError(
            f"unknown case {case!r}: give a pandapower case such as case14, case39, case118 or case300, "
            "or a pandapower .json or .xlsx file"
        )
    return net


def _from_file(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        if path.suffix.lower() == ".xlsx":
            return pandapower.from_excel(str(path))
        return pandapower.from_json_string(path.read_text("utf-8-sig"), convert=True)
    except Exception as error:  # pandapower lets its parsers' errors through, of any type
        raise InputError(f"{path} is not a pandapower network: {error}") from error


def _by_name(name: str) -> Any:
    makers = {each.lower(): make for each, make in inspect.getmembers(pandapower.networks, inspect.isfunction)}
    if (make := makers.get(name) or makers.get(name.replace("ieee", "case", 1))) is None:
        return None
    # These are read into an empty network, which takes a fifth of the time to build and is built again to convert them.
    stored = make.__module__.endswith("power_system_test_cases")
    state = random.getstate()
    random.seed(0)  # the Kerber networks draw their cables at random
    try:
        return make(empty_dict_like_object=pandapower.pandapowerNet({})) if stored else make()
    except TypeError:  # one of the module's other functions
        return None
    finally:
        random.setstate(state)
