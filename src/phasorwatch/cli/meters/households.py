"""phasorwatch meters households"""

from phasorwatch.cli.options import Command

COMMAND = Command("group households by their load profiles", {})
