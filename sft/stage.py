"""The SFT stage, as `sft.train` and a warm start both run it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from baton.cluster.placement import Rank
from baton.config.recipes import Origin
from baton.config.schema import Config, leaves
from baton.formats import Json
from baton.rollout.pool import Pool
from baton.store.directory import RunDirectory
from baton.task import Shown
from baton.train.stage import Stage
from envs.grading import Grading
from envs.registry import EnvHandle
from envs.setup import stage_tasks
from sft.demonstrations import Demonstrations

if TYPE_CHECKING:
    from sft.learner import SftLearner

HELD_OUT_LOSSES = 64  # demonstrations
# What SFT learns does not depend on these, so they may change when it resumes.
UNUSED = {name for name in leaves() if name.startswith(("rl.", "rollout.", "reward", "judge."))}
UNUSED -= {"rl.data", "rl.weights"}


class SftJob:
    """Made before any model loads, so that mistakes in the data are found at once."""

    def __init__(self, config: Config, grading: Grading) -> None:
        self.grading = grading
        self.demonstrations = Demonstrations(grading.handle.env, config)
        splits = self.demonstrations.splits
        gradable = bool(config.rewards) or not any(
            isinstance(task, Shown) for task in splits.reported_if_any
        )
        self.tasks = stage_tasks(grading, splits, gradable, sft=True)
        self.demonstrations.training([0])
        self.config = splits.config  # which says where the test tasks came from

    def open(self, folder: Path, origin: Origin | None = None) -> RunDirectory:
        return RunDirectory(folder, self.config, "sft", origin, UNUSED)

    def run(self, pool: Pool, run: RunDirectory) -> Json:
        if run.result:
            return run.result
        build = partial(_build_learner, self.config, self.grading.handle, run.latest)
        stage = Stage(pool, run, self.tasks, build)
        held_out = self.demonstrations.held_out(HELD_OUT_LOSSES)

        def losses() -> Json:
            return stage.learners.all.held_out_losses(held_out) if held_out else {}

        return stage.train("SFT", self._steps(stage), "loss", losses)

    def _steps(self, stage: "Stage[SftLearner]") -> Iterator[Json]:
        for step in range(stage.run.progress.step, stage.run.steps):
            batch = self.demonstrations.training(stage.learners.all.wanted(step))
            with stage.learners.updating(step) as learner:
                metrics = learner.learn(step, batch)
            yield metrics


def _build_learner(
    config: Config, handle: EnvHandle, checkpoint: Path | None, rank: Rank
) -> "SftLearner":
    from sft.learner import SftLearner  # in the actor, so that the driver needs no transformers

    return SftLearner(config, handle, checkpoint, rank)
