"""What a run directory holds, whether its run has finished, was stopped or is going on."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from baton.config.layering import flatten, read_recipe
from baton.errors import UserError
from baton.formats import Json
from baton.store.directory import EVALUATIONS, METRICS, SUMMARY, is_run, stage_of
from baton.store.paths import WARM_START


@dataclass(frozen=True, eq=False)
class Record:
    path: Path
    name: str
    settings: Json  # by dotted name
    metrics: list[Json]
    summary: Json  # empty until the run has finished
    evaluations: list[Json]  # by `rl.eval`, of the model as it now is
    warm_start: "Record | None"

    @classmethod
    def read(cls, path: Path, name: str) -> "Record":
        if not is_run(path):
            raise UserError(
                f"{path} is not a run directory: it has no config.yaml and checkpoints."
            )
        metrics, summary = list(read_rows(path / METRICS)), {}
        if (file := path / SUMMARY).exists():
            summary = _parse(file.read_bytes(), str(file))
        if summary.get("steps") != len(metrics):  # it has been resumed since
            summary = {}
        evaluations = [
            row for row in read_rows(path / EVALUATIONS) if row["step"] == summary.get("steps")
        ]
        warm = cls.read(path / WARM_START, name) if is_run(path / WARM_START) else None
        return cls(path, name, read_settings(path), metrics, summary, evaluations, warm)

    @property
    def stage(self) -> str:
        return stage_of(self.metrics[0]).upper() if self.metrics else "RL"

    def result(self, when: str) -> Json:
        """The evaluation "before" or "after" training. Empty if there was none."""
        return self.summary.get(when) or {}

    def series(self, name: str) -> dict[int, float]:
        """A metric by step, where it was measured."""
        return {row["step"]: row[name] for row in self.metrics if row.get(name) is not None}

    @property
    def seconds(self) -> dict[str, float]:
        """Where the time went."""
        rollouts = sum(self.series("seconds/rollouts").values())
        parts = {
            "Warm start": self.warm_start.summary.get("seconds", 0.0) if self.warm_start else 0.0,
            "Waiting for rollouts": rollouts,
            "Learning": sum(self.series("seconds").values()) - rollouts,
        }
        rest = self.summary.get("seconds", 0) - sum(parts.values())
        return parts | {"Starting, evaluating, saving": max(0.0, rest)}


def read_settings(run: Path) -> Json:
    settings = flatten(read_recipe(str(run / "config.yaml")))
    return {name: value for name, value in settings.items() if name != "format"}


def read_rows(path: Path) -> Iterator[Json]:
    if path.exists():
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if line.endswith(b"\n") and line.strip():  # the last may be half written
                    yield _parse(line, f"line {number} of {path}")


def _parse(text: bytes, where: str) -> Json:
    try:
        return json.loads(text, parse_constant=lambda _: None)  # a browser's JSON has no NaN
    except ValueError as error:
        raise UserError(f"Cannot read {where}: {error}. Mend it, or leave the run out.") from error
