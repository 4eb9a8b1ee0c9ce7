"""phasorwatch meters power-factor"""

from phasorwatch.cli.options import Command

COMMAND = Command("forecast which meters will have a day of low power factor", {})
