"""phasorwatch meters days"""

from phasorwatch.cli.options import Command

COMMAND = Command("choose representative days of several series", {})
