"""Writes settings.md and metrics.md from the code. A test checks that they are current."""

from pathlib import Path

from phasorwatch.cli.commands import COMMANDS
from phasorwatch.cli.options import flag
from phasorwatch.consumers import metrics

SETTINGS = """\
# Settings

An option's value comes from its flag, then its variable (`--max-k` is `PHASORWATCH_MAX_K`), then the TOML file given
with `--config` or `PHASORWATCH_CONFIG` (`max_k = 8`), then its default. One file may serve all commands. A
section that is named for one, such as `[simulate]` or `[meters.days]`, holds for it alone and before the rest; any
other only groups keys. `phasorwatch config --config FILE` checks it, and prints the monitor's settings in force.
With `--json`, standard output holds one JSON value; logs and progress go to standard error.
"""
METRICS = f"""\
# Metrics

Every name starts with `phasorwatch_`, and every series has a `stream` label. A figure that is not known yet has no
series. Only the first {metrics.MAX_BUS_SERIES} buses of a stream get series of their own; events name all of them.
"""


def table(header, rows):
    lines = [header, ["---"] * len(header), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def settings():
    used_by = {}
    for name, command in COMMANDS.items():
        for option in command.options if name != "config" else ():
            used_by.setdefault(option, []).append(name)
    sections = {}
    for option, names in used_by.items():
        shown = option.flag if option.read is flag else f"{option.flag} {option.metavar or 'X'}"
        default = "" if option.read is flag or option.default in (None, ()) else str(option.default)
        sections.setdefault(", ".join(names), []).append((f"`{shown}`", default, option.help))
    commands = table(("Command", "Does"), ((f"`{name}`", command.help) for name, command in COMMANDS.items()))
    options = (f"\n## {names}\n{table(('Option', 'Default', 'Meaning'), rows)}" for names, rows in sections.items())
    return SETTINGS + commands + "".join(options)


def metric_names():
    by_stream = ((f"`{spec.name}`", ", ".join(spec.labels), spec.meaning) for spec in metrics.SPECS)
    counters = ((f"`{name}_total`", meaning) for name, meaning in metrics.WORKER_COUNTERS.items())
    gauges = ((f"`{name}`", meaning) for name, meaning in metrics.WORKER_GAUGES.items())
    worker = [*gauges, *counters, ("`process_…`", "The usual figures of memory and processor time.")]
    return (
        f"{METRICS}{table(('Metric', 'Labels', 'Meaning'), by_stream)}"
        f'\n## Of the worker, with `stream="{metrics.WORKER}"`\n{table(("Metric", "Meaning"), worker)}'
    )


def pages():
    return {"settings.md": settings(), "metrics.md": metric_names()}


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text)
