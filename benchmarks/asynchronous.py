"""Rollouts that run ahead of the learner: speed under a slow reward, and what they learn."""

import time

from benchmarks.cells import each_seed, over_seeds, run, spread
from benchmarks.table import show
from benchmarks.training import step_times
from rl import api

STALENESS = (0, 1, 2)
LATENCY = 0.5  # seconds a call, as of a judge
SEEDS = range(6)  # three are too few to tell a loss of a point or two from luck


def slow(completions, **_):
    time.sleep(LATENCY)
    return [None] * len(completions)


def cell(seed):
    """Placement does not change a run, so accuracy is measured in one process, with no delay."""
    warm, result = run(api.fine_tune, "countdown", "countdown-warm", seed), {}
    for steps in STALENESS:
        settings = {"model": warm["model"], "rollout.max_staleness": steps}
        result[steps] = run(api.train, "countdown", f"countdown-stale{steps}", seed, **settings)
    return result


if __name__ == "__main__":
    (found,), rows = over_seeds(cell, [()], SEEDS).values(), []
    for staleness, runs in found.items():
        rollout = {"max_staleness": staleness, "reward_workers": len(STALENESS)}
        settings = {"model": runs[0]["model"], "rl.steps": 30, "eval.examples": 8}
        times = step_times(
            api.train, "countdown", rewards=["correct", slow], rollout=rollout, **settings
        )
        scores = [summary["accuracy_after"] for summary in runs]
        rows.append(
            [staleness, f"{sum(times) / len(times):.2f}", spread(scores), each_seed(scores)]
        )
    show(["`rollout.max_staleness`", "Seconds a step", "Accuracy, %", "For each seed"], rows)
    print(f"\nThe warm starts score {spread([summary['accuracy_before'] for summary in runs])}%.")
