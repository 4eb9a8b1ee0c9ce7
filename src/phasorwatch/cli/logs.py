"""Logs go to standard error, as text or as one JSON object a line."""

import json
import logging
import sys
import time
from datetime import UTC, datetime

from phasorwatch.stream.text import printable

log = logging.getLogger("phasorwatch")


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        when = time.strftime("%H:%M:%SZ", time.gmtime(record.created))
        return f"{when} {record.levelname.lower()}: {printable(record.message)}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **({"event": vars(record)["event"]} if "event" in vars(record) else {}),
            **({"traceback": self.formatException(record.exc_info)} if record.exc_info else {}),
        }
        return json.dumps(entry)


def start(level: str, form: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if form == "json" else _Text())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(level.upper())


def last_words(message: str, form: str | None) -> None:
    if form == "json":
        start("error", form)
        log.error("%s", message)
    else:
        print(f"phasorwatch: {printable(message)}", file=sys.stderr)
