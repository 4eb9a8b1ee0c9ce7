"""From the options that the meter studies share to their readings."""

from argparse import Namespace
from typing import TYPE_CHECKING

from phasorwatch.cli.progress import progress_bar

if TYPE_CHECKING:
    from phasorwatch.studies.meters.readings import Readings


def read(arguments: Namespace) -> "Readings":
    from phasorwatch.studies.meters.reading import read_meters

    with progress_bar("Reading") as advance:
        return read_meters(
            arguments.files,
            columns=arguments.columns,
            time_zone=arguments.time_zone,
            date_order=arguments.date_order,
            on_progress=advance,
        )
