"""Countdown under each estimator and loss, and the controls for the demo, from its warm start."""

import collections
import itertools
import random

from baton.config.layering import nest
from baton.data.splits import Splits
from baton.resolve import resolve
from benchmarks.cells import each_seed, over_seeds, run, spread
from benchmarks.table import show
from envs.setup import open_env
from rl import api

ESTIMATORS = ("one-step", "coupled", "elbo", "trace")


def chance(completions, trainer_state, prompts, **_):
    draws = random.Random(f"{trainer_state.global_step} {prompts[0]}")
    return [draws.random() for _ in completions]


CASES = {f"GRPO, `{name}`": {"rl.estimator": name} for name in ESTIMATORS} | {
    "GRPO, `coupled`, state detached": {"rl.recompute_state": False},
    "wd1": {"rl.loss": "wd1"},
    "SPG": {"rl.loss": "spg"},
    "GRPO on a random reward": {"rewards": [chance]},
}


def warm_start(seed, name="warm", **settings):
    return run(api.fine_tune, "countdown", f"countdown-{name}", seed, **settings)


def trained(name, seed):
    settings = CASES[name] | {"model": warm_start(seed)["model"]}
    return run(api.train, "countdown", f"countdown-rl{list(CASES).index(name)}", seed, **settings)


def cell(seed):
    results = {"The warm start": warm_start(seed)} | {name: trained(name, seed) for name in CASES}
    return results | {
        "SFT on a perfect solver": warm_start(seed, "perfect", **{"env.teacher_aim": 1})
    }


def baselines(**settings):
    """On the test puzzles: the best fixed choice of signs, and the teacher's expected accuracy."""
    config = resolve("countdown", nest(settings))
    env = open_env(config).handle.env
    tasks, solved = Splits(env, config).reported, collections.Counter()
    for task, signs in itertools.product(tasks, itertools.product((1, -1), repeat=env.numbers)):
        numbers = sorted(task.columns["nums"], reverse=True)
        solved[signs] += sum(map(int.__mul__, signs, numbers)) == task.columns["target"]
    adding = solved[(1,) * env.numbers] / len(tasks)
    return max(solved.values()) / len(tasks), env.teacher_aim + (1 - env.teacher_aim) * adding


if __name__ == "__main__":
    (found,) = over_seeds(cell, [()]).values()
    rule, teacher = baselines()
    scores = {name: [r["accuracy_after"] for r in runs] for name, runs in found.items()}
    rows = [[name, spread(seeds), each_seed(seeds)] for name, seeds in scores.items()]
    show(["Method", "Accuracy, %", "For each seed"], rows)
    print(f"\nThe best fixed rule scores {rule:.1%}, and the teacher {teacher:.1%}.")
