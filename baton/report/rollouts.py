"""The groups of samples that the viewer offers."""

from itertools import groupby

from baton.formats import Json
from baton.report.record import Record, read_rows
from baton.store.directory import SAMPLES

MOST_GROUPS = 12  # from one run's training
MOST_GROUPS_ON_PAGE = 72  # shared among the runs, though each keeps its first and last
OF_A_GROUP = ("step", "source", "prompt")
SHOWN = ("completion", "reward", "rewards", "advantage", "correct", "forward_passes", "replay")


def groups(run: Record, runs_on_page: int) -> list[Json]:
    """The held-out tasks, and then training groups at even intervals, the latest first."""
    log = run.path / SAMPLES
    logged = {(row["step"], row.get("source")) for row in read_rows(log)}
    steps, sources = sorted({step for step, _ in logged}), {source for _, source in logged}
    most = min(MOST_GROUPS, MOST_GROUPS_ON_PAGE // runs_on_page)
    count = min(len(steps), max(2, most // max(1, len(sources))))
    wanted = {steps[index * (len(steps) - 1) // max(1, count - 1)] for index in range(count)}
    training = _grouped([row for row in read_rows(log) if row["step"] in wanted])
    return _grouped(run.summary.get("samples", [])) + training[::-1]


def _grouped(rows: list[Json]) -> list[Json]:
    return [
        task | {"samples": [{name: row.get(name) for name in SHOWN} for row in group]}
        for task, group in groupby(rows, lambda row: {name: row.get(name) for name in OF_A_GROUP})
    ]
