"""The crash drill of the tests at full length: 50 kills on one host, and 50 in a group."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.crashes import kill_at_random
from tests.support.services import processes_and_kafka


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modes", nargs="*", default=["alone", "group"])
    for mode in parser.parse_args().modes:
        with processes_and_kafka() as (processes, kafka):
            killed = kill_at_random(processes, kafka, mode, 50, group=mode == "group", seed=50)
            print(f"{mode}: exactly the events of an unbroken run after these kills: {dict(killed)}", flush=True)


if __name__ == "__main__":
    main()
