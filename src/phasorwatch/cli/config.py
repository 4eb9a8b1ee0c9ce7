"""phasorwatch config"""

import json
from argparse import Namespace
from pathlib import Path

from phasorwatch.cli import wiring
from phasorwatch.cli.commands import COMMANDS
from phasorwatch.consumers.web.server import host_and_port


def run(arguments: Namespace) -> None:
    """Loads all that the monitor would, but connects to nothing. The password is no option, so it never shows."""
    wiring.monitor_maker(arguments, keep_events=False)
    wiring.channel_map(arguments)
    host_and_port(arguments.listen)
    if arguments.kafka:
        wiring.broker(arguments).client_settings()
    values = {option.name: getattr(arguments, option.name) for option in COMMANDS["monitor"].options}
    values = {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}
    if arguments.json:
        print(json.dumps({name: {"value": value, "from": arguments.origins[name]} for name, value in values.items()}))
        return
    for name, value in values.items():
        setting = f"# {name}" if value is None else f"{name} = {json.dumps(value, ensure_ascii=False)}"
        print(f"{setting:<48} # {arguments.origins[name]}")
