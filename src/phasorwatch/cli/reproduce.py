"""phasorwatch reproduce"""

import json
from argparse import Namespace

from phasorwatch.cli.logs import log
from phasorwatch.cli.progress import progress_bar
from phasorwatch.studies.paper.cases import PUBLISHED
from phasorwatch.studies.paper.report import page, reproduce


def run(arguments: Namespace) -> None:
    with progress_bar("reproducing") as advance:
        results = reproduce(arguments.cases or list(PUBLISHED), arguments.folder, arguments.seed, advance)
    print(json.dumps(results) if arguments.json else page(results))
    log.info("wrote the tables and plots to %s; study.md shows them all", arguments.folder)
