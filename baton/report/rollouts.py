"""The groups of samples that the viewer offers."""

from itertools import groupby

from baton.formats import Json
from baton.report.record import Record, read_rows
from baton.store.directory import SAMPLES

MOST_GROUPS = 12  # from one run's training
MOST_GROUPS_ON_PAGE = 72  # shared among the runs, though each keeps its first and last
SHOWN = ("completion", "reward", "rewards", "advantage", "correct", "forward_passes", "replay")


def groups(run: Record, runs_on_page: int) -> list[Json]:
    """The held-out tasks, and then training groups at even intervals, the latest first."""
    log = run.path / SAMPLES
    steps = sorted({row["step"] for row in read_rows(log)})
    count = min(len(steps), MOST_GROUPS, max(2, MOST_GROUPS_ON_PAGE // runs_on_page))
    wanted = {steps[index * (len(steps) - 1) // max(1, count - 1)] for index in range(count)}
    training = _grouped([row for row in read_rows(log) if row["step"] in wanted])
    return _grouped(run.summary.get("samples", [])) + training[::-1]


def _grouped(rows: list[Json]) -> list[Json]:
    return [
        {
            "step": step,
            "prompt": prompt,
            "samples": [{name: row.get(name) for name in SHOWN} for row in group],
        }
        for (step, prompt), group in groupby(rows, lambda row: (row.get("step"), row["prompt"]))
    ]
