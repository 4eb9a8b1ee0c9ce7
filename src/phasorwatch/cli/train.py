"""phasorwatch train"""

import json
from argparse import Namespace
from pathlib import Path

from phasorwatch.stream.errors import InputError
from phasorwatch.studies import training


def run(arguments: Namespace) -> None:
    if arguments.out is None:
        raise InputError("train needs --out FILE.json")
    if arguments.labelled:
        examples = training.labelled_examples(Path(arguments.labelled))
    else:
        examples = training.simulated_examples(seed=arguments.seed)
    tree, scores = training.train(examples, arguments.seed)
    arguments.out.write_text(tree.to_json(), "utf-8")
    if arguments.json:
        print(json.dumps(scores))
        return
    print(f"Trained on {scores['rows']:,} rows of {scores['faults']:,} faults, and wrote {arguments.out}")
    print(f"With whole faults held out, macro-F1 is {scores['macro_f1']:.3f}:")
    print(f"{'true, then said':>16}" + "".join(f"{name:>11}" for name in scores["types"]))
    for name, row in zip(scores["types"], scores["confusion"], strict=True):
        print(f"{name:>16}" + "".join(f"{count:>11,}" for count in row))
