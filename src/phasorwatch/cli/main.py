"""The entry point: parses the command line, runs one command, and turns errors into exit statuses."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import phasorwatch
from phasorwatch.cli import logs, options
from phasorwatch.cli.commands import COMMANDS, GROUPS
from phasorwatch.stream.errors import InputError

BAD_INPUT, INTERRUPTED = 2, 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message} (see --help)\n")


def build_parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    """Only a command that is named in argv is built, since all of them take longer than a small job."""
    parser = _Parser(
        prog="phasorwatch",
        description="A streaming monitor for power-grid phasor measurements.",
        epilog="Each option can also be a PHASORWATCH_* variable, or a key in the --config file.",
    )
    parser.add_argument("--version", action="version", version=f"phasorwatch {phasorwatch.__version__}")
    parser.add_argument("--config", metavar="FILE", help="TOML file of options")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    within = {"": commands}
    named = {name: command for name, command in COMMANDS.items() if name.split() == list(argv[: len(name.split())])}
    for name, command in (named or COMMANDS).items():
        outer, _, last = name.rpartition(" ")
        if outer not in within:
            parent = commands.add_parser(outer, help=GROUPS[outer], description=GROUPS[outer])
            within[outer] = parent.add_subparsers(metavar="STUDY", required=True)
        sub = within[outer].add_parser(last, help=command.help, description=command.help, allow_abbrev=False)
        sub.set_defaults(command=name)
        if last not in argv:
            continue
        sub.add_argument("--config", metavar="FILE", default=argparse.SUPPRESS, help="TOML file of options")
        if command.positional:
            sub.add_argument(**command.positional)  # type: ignore[arg-type]
        for title, members in {**command.groups, "logging": options.LOGGING}.items():
            group = sub if title == "options" else sub.add_argument_group(title)
            for option in members:
                option.add_to(group)
    return parser


def script() -> int:
    """main for a process of its own. Importing and exiting would each spend a tenth of a second looking for garbage."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    arguments = build_parser(argv).parse_args(argv)
    # The matrices are small: more threads only spin, and starting them slows every command.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        arguments.origins = options.resolve(arguments, COMMANDS)
        logs.start(arguments.log_level, arguments.log_format)
        import_module(f"phasorwatch.cli.{arguments.command.replace(' ', '.').replace('-', '_')}").run(arguments)
        sys.stdout.flush()
    except InputError as error:
        logs.last_words(str(error), getattr(arguments, "log_format", None))
        return BAD_INPUT
    except BrokenPipeError:  # the reader, such as head, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        logs.last_words(f"{where}{error.strerror or error}", arguments.log_format)
        return BAD_INPUT if error.filename else 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
