"""The block-causal layout against the register paper's, in accuracy."""

from benchmarks import carries, estimators
from benchmarks.cells import evaluate, over_seeds, run, spread
from benchmarks.table import show
from rl import api

PAPER = {"causal_block": 0}


def cell(seed):
    warm = estimators.warm_start(seed, "paper-warm", **PAPER)
    models = {
        "block-causal": (
            estimators.trained("GRPO, `coupled`", seed),
            carries.trained("registers", seed),
        ),
        "the paper's": (
            run(api.train, "countdown", "countdown-paper-rl", seed, model=warm["model"]),
            carries.trained("registers", seed, "-paper", **PAPER),
        ),
    }

    def scores(recipe, model, **tasks):
        swapped = evaluate(recipe, model, "swap", intervene="swap", **tasks)
        return [model["accuracy_after"], swapped["accuracy"]]

    tasks = carries.tasks()
    results = {
        name: scores("countdown", puzzles) + scores(carries.RECIPE, sums, **tasks)
        for name, (puzzles, sums) in models.items()
    }
    cached = evaluate("countdown", models["the paper's"][0], "dual", **{"decode.cache": "dual"})
    return results | {"dual": cached["accuracy"]}


if __name__ == "__main__":
    (found,) = over_seeds(cell, [()]).values()
    dual = found.pop("dual")
    rows = [[name, *map(spread, zip(*seeds, strict=True))] for name, seeds in found.items()]
    show(["Layout", "Countdown, %", "With `swap`, %", "LongArithmetic, %", "With `swap`, %"], rows)
    print(f"\nWith the `dual` cache, the paper's layout scores {spread(dual)}% on Countdown.")
