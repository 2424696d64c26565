"""What the quality tables share: runs on one core each, kept so that a table can be resumed."""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, stdev

from rl import api

FOLDER = Path("runs/benchmarks")
SEEDS = (0, 1, 2)
ONE_CORE = {"rollout.workers": 0, "rollout.threads": 1, "learner.threads": 1}


def _kept(path, compute):
    if not path.exists():
        result = compute()
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def run(command, recipe, name, seed, **settings):
    """The summary of `api.train` or `api.fine_tune`, with its model's folder under `model`."""
    folder = FOLDER / f"{name}-{seed}"
    settings = ONE_CORE | settings | {"seed": seed, "output": folder}
    summary = _kept(folder / "summary.json", lambda: command(recipe, **settings))
    return summary | {"model": folder / "model"}


def evaluate(recipe, trained, name, **settings):
    """An evaluation of the model that `run` returned."""
    model = trained["model"]
    return _kept(
        model.with_name(f"{name}.json"),
        lambda: api.evaluate(recipe, model=model, **ONE_CORE | settings),
    )


def arguments(*files):
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at a time")
    for name in files:
        parser.add_argument(name)
    return parser.parse_args()


def over_seeds(cell, cases, seeds=SEEDS, jobs=None):
    """`cell(*case, seed)` returns a dict. For each case, each of its values for every seed."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs or arguments().jobs, context) as pool:
        started = {(case, seed): pool.submit(cell, *case, seed) for seed in seeds for case in cases}
        rows = {case: [started[case, seed].result() for seed in seeds] for case in cases}
    return {
        case: {name: [row[name] for row in found] for name in found[0]}
        for case, found in rows.items()
    }


def spread(values, scale=100, digits=1):
    """Mean ± standard deviation."""
    return f"{scale * fmean(values):.{digits}f} ± {scale * stdev(values):.{digits}f}"


def each_seed(accuracies):
    return ", ".join(f"{100 * accuracy:.1f}" for accuracy in accuracies)
