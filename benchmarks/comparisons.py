"""The command line of the benchmarks that are each a call of `compare`."""

import argparse
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tfattnrec as ta


def compare_chosen(
    description: str,
    benchmarks: Sequence[Callable[[Path], dict[str, Any]]],
    out: str,
    **common: Any,
) -> dict[str, Any]:
    """Each benchmark gives its settings, from the folder of data."""
    by_name = {each.__name__: each for each in benchmarks}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="The folder with the data sets.")
    parser.add_argument("benchmarks", nargs="+", choices=by_name)
    parser.add_argument("--out", type=Path, default=out)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tfattnrec").setLevel(logging.INFO)
    results = {}
    for name in arguments.benchmarks:
        settings = common | by_name[name](arguments.data)
        results[name] = ta.compare(out=arguments.out / name, seeds=arguments.seeds, **settings)
        print(results[name].table.round(4).to_string(), results[name], sep="\n")
    return results
