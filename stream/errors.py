"""Errors that a user can act on. The commands print their message and exit with status 2."""


class InputError(ValueError):
    """A file, setting or address cannot be used. The message names the cause."""


class CorruptDataError(InputError):
    """Stored bytes (a block, a checkpoint, a baseline) are damaged or of an unknown version."""
