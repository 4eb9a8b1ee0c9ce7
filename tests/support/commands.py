"""Runs the command line in this process."""

import contextlib
import io
import json
import signal
from dataclasses import dataclass

from phasorwatch.cli.main import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as leaving:
            status = leaving.code
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return Outcome(status, out.getvalue(), err.getvalue())


def succeed(*arguments):
    outcome = run(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


def as_json(*arguments):
    return json.loads(succeed(*arguments, "--json"))


def refusal(*arguments):
    """The one message of a command that must refuse."""
    outcome = run(*arguments)
    assert (outcome.status, outcome.out) == (2, ""), outcome
    messages = [line for line in outcome.err.splitlines() if line.startswith("phasorwatch")]
    assert len(messages) == 1, outcome.err
    return messages[0]
