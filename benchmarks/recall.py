"""Whether reward teaches the write: `recall` with the state recomputed, detached, and as text."""

import json
from statistics import fmean

from benchmarks.cells import FOLDER, each_seed, evaluate, over_seeds, run, spread
from benchmarks.table import show
from rl import api

CASES = {
    "`registers`, recomputed": ("registers", {}),
    "`registers`, detached": ("registers", {"rl.recompute_state": False}),
    "`text`": ("text", {}),
    "`context`": ("context", {}),
}
LONGER = {"19 parts": {"env.parts": 19}, "a delay of 15": {"env.delay": 15}}  # 20 chunks, not 5


def cell(seed):
    results = {}
    for number, (name, (kind, settings)) in enumerate(CASES.items()):
        warm = run(api.fine_tune, "recall", f"recall-{kind}-sft", seed, **{"carry.kind": kind})
        tuned = run(
            api.train, "recall", f"recall-rl{number}", seed, model=warm["model"], **settings
        )
        longer = [
            evaluate("recall", tuned, label, **tasks, **{"eval.examples": 300})["accuracy"]
            for label, tasks in LONGER.items()
        ]
        log = tuned["model"].with_name("metrics.jsonl").read_text().splitlines()
        results[name] = {
            "accuracies": [tuned["accuracy_before"], tuned["accuracy_after"], *longer],
            "rewards": [json.loads(line)["reward"] for line in log],
        }
    return results


def draw(found):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.add_subplot(
        xlabel="RL step", ylabel="Reward, averaged over 5 steps", ylim=(0, 1.03)
    )
    labels = "The write is recomputed, so reward trains it", "The same run with the state detached"
    for name, label, colour in zip(CASES, labels, ("#0072b2", "#d55e00"), strict=False):
        for seed, result in enumerate(found[name]):
            steps = range(5, len(result["rewards"]) + 1, 5)
            means = [fmean(result["rewards"][step - 5 : step]) for step in steps]
            axes.plot(steps, means, color=colour, label=None if seed else label)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=9)
    figure.savefig(FOLDER / "recall.png", dpi=130)


if __name__ == "__main__":
    (found,), rows = over_seeds(cell, [()]).values(), []
    for name, seeds in found.items():
        before, after, *longer = zip(*(seed["accuracies"] for seed in seeds), strict=True)
        each = each_seed(after)
        rows.append([name, spread(before), spread(after), each, *map(spread, longer)])
    more = [f"With {label}, %" for label in LONGER]
    show(["Carry", "Before RL, %", "After RL, %", "For each seed", *more], rows)
    draw(found)
