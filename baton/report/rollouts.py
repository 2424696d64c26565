"""The groups of samples that the viewer offers."""

from collections.abc import Sequence
from itertools import batched, groupby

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
    logged = set(map(_step_and_source, read_rows(log)))
    steps, sources = sorted({step for step, _ in logged}), {source for _, source in logged}
    most = min(MOST_GROUPS, MOST_GROUPS_ON_PAGE // runs_on_page)
    count = min(len(steps), max(2, most // max(1, len(sources))))
    wanted = {steps[index * (len(steps) - 1) // max(1, count - 1)] for index in range(count)}
    chosen = [row for row in read_rows(log) if row["step"] in wanted]
    training = [[*rows] for _, rows in groupby(chosen, _step_and_source)]
    # Not by their prompts, which may all be the same where an env takes turns or has a template.
    held_out = batched(run.summary.get("samples", []), run.settings["eval.samples"])
    return [_group(rows) for rows in [*held_out, *training[::-1]]]


def _step_and_source(row: Json) -> tuple[int, str | None]:
    return row["step"], row.get("source")


def _group(rows: Sequence[Json]) -> Json:
    samples = [{name: row.get(name) for name in SHOWN} for row in rows]
    return {name: rows[0].get(name) for name in OF_A_GROUP} | {"samples": samples}
