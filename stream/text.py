"""Names come from users' files, and must stay text wherever they are shown."""

import re
from collections.abc import Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    """For terminals and logs: a name cannot move the cursor or forge a line."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)


def listing(names: Sequence[str], most: int = 12) -> str:
    """The first few names, printable.

    >>> listing(["1", "2", "3"], most=2)
    '1, 2 and 1 more'
    """
    return printable(", ".join(names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def as_spreadsheet_text(text: str) -> str:
    """What a spreadsheet would run as a formula gets an apostrophe.

    >>> print(as_spreadsheet_text("=1+1"), as_spreadsheet_text("16"))
    '=1+1 16
    """
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
