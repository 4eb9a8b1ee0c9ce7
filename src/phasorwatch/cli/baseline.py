"""phasorwatch baseline"""

import json
from argparse import Namespace

from phasorwatch.cli import wiring
from phasorwatch.cli.progress import progress_bar
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import printable
from phasorwatch.studies import plots
from phasorwatch.studies.baseline import learn_baseline


def run(arguments: Namespace) -> None:
    if arguments.out is None:
        raise InputError("baseline needs --out FILE")
    picture = arguments.plot or arguments.out.with_name(arguments.out.name + ".png")
    plots.check_output(arguments.out)
    plots.check_plot(picture)
    with progress_bar("learning") as advance:
        baseline = learn_baseline(
            arguments.sources,
            settings=wiring.settings(arguments),
            channel_map=wiring.channel_map(arguments),
            scheduler=arguments.scheduler,
            on_progress=advance,
        )
    partial = arguments.out.with_name(arguments.out.name + ".partial")  # the output may be one of the inputs
    partial.write_bytes(baseline.to_bytes())
    partial.replace(arguments.out)

    from phasorwatch.studies.baseline_plot import plot

    plot(baseline, picture)
    frames, defective = int(baseline.frames.max()), baseline.defective()
    if arguments.json:
        print(
            json.dumps({"buses": len(baseline.buses), "frames": frames, "defective": defective, "plot": str(picture)})
        )
        return
    print(
        f"Learned {len(baseline.buses):,} sites from up to {frames:,} frames each, for likelihoods to {1 / frames:.1g}"
    )
    print(f"Wrote {arguments.out} and {picture}")
    print("Sites that look defective:" + " none" * (not defective))
    print(*(f"  {printable(bus)}: {why}\n" for bus, why in defective.items()), sep="", end="")
