"""Sudoku under the Relay paper's four ablations, and RL with a relay."""

from statistics import fmean

from benchmarks.cells import FOLDER, each_seed, evaluate, over_seeds, run, spread
from benchmarks.table import show
from rl import api

TASKS = {"eval.examples": 500}
ABLATIONS = {
    "Plain": {"carry.kind": "none", "sft.objective": "chunked"},
    "Unrolled, with no relay": {"carry.kind": "none", "sft.objective": "unrolled"},
    "Relay, gradient stopped": {"carry.kind": "relay", "sft.relay_gradient": False},
    "Relay": {"carry.kind": "relay"},
}
BUDGETS = (0.001, 0.005, 0.02, 0.05, 0.15)
RECIPES_BUDGET = BUDGETS.index(0.02)


def cell(ablation, seed):
    name = f"sudoku-{list(ABLATIONS).index(ablation)}"
    model = run(api.fine_tune, "sudoku", name, seed, **TASKS | ABLATIONS[ablation])
    results = [
        evaluate("sudoku", model, f"at {x}", **TASKS, **{"decode.budget": x}) for x in BUDGETS
    ]
    return {key: [result[key] for result in results] for key in ("accuracy", "forward_passes")}


def rl_cell(seed):
    """The recipe's own warm start leaves RL little room, so this one's teacher is weak."""
    tasks = TASKS | {"env.blanks": 24}
    weak = {"env.teacher_aim": 0.2, "sft.steps": 700}
    warm = run(api.fine_tune, "sudoku", "sudoku-weak", seed, **tasks | weak)
    longer = {"rl.steps": 80, "rl.lr": 0.001}
    return run(api.train, "sudoku", "sudoku-rl", seed, **tasks | longer, model=warm["model"])


def draw(found):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel="Forward passes a puzzle", ylabel="Accuracy, %")
    for (name,), seeds in found.items():
        passes, accuracy = (
            [*map(fmean, zip(*seeds[k], strict=True))] for k in ("forward_passes", "accuracy")
        )
        axes.plot(passes, [100 * x for x in accuracy], marker="o", label=name)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(FOLDER / "sudoku.png", dpi=130)


if __name__ == "__main__":
    found, rows = over_seeds(cell, [(ablation,) for ablation in ABLATIONS]), []
    for (name,), seeds in found.items():
        accuracy, passes = ([seed[RECIPES_BUDGET] for seed in values] for values in seeds.values())
        each = each_seed(accuracy)
        rows.append([name, spread(accuracy), each, spread(passes, 1)])
    show(["Training", "Accuracy, %", "For each seed", "Forward passes"], rows)
    best = each_seed(map(max, found["Plain",]["accuracy"]))
    print(f"\nAt its best budget, in any number of passes, plain training scores {best}%.")
    draw(found)

    (found,) = over_seeds(rl_cell, [()]).values()
    row = ["Relay", spread(found["accuracy_before"]), spread(found["accuracy_after"])]
    show(["RL", "Before, %", "After, %"], [row])
