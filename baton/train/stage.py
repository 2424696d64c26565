"""The frame around SFT's and RL's loops: evaluate, take the steps and log them, evaluate again."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from baton.cluster.placement import Rank
from baton.errors import UserError
from baton.formats import Json
from baton.heap import frozen_heap
from baton.rollout.evaluation import sample_rows, summarise
from baton.rollout.pool import Pool
from baton.store.directory import METRICS, SAMPLES, SUMMARY, RunDirectory
from baton.store.tracking import Tracker
from baton.task import Group, Task, each_source
from baton.terminal import note, progress
from baton.train import scores
from baton.train.learner_group import LearnerGroup
from baton.train.saving import Saver
from baton.train.scores import StageTasks
from baton.train.stopping import Stopping

if TYPE_CHECKING:
    from baton.train.learner import Learner

SHOWN = 4  # solved test tasks in the summary, and as many unsolved; sources share them


class Stage[L: Learner]:
    def __init__(
        self, pool: Pool, run: RunDirectory, tasks: StageTasks, build_learner: Callable[[Rank], L]
    ) -> None:
        self.pool, self.run, self.config, self.tasks = pool, run, run.config, tasks
        if self.config.eval.every and not tasks.validation:
            raise UserError("eval.every needs validation tasks, and a verdict or a reward.")
        self.learners = LearnerGroup(pool.cluster, build_learner, run.rendezvous())
        self.saver = Saver(run, self.learners, tasks.stop)
        self.tracker, self.stopping = Tracker(run), Stopping()
        self.published: int | None = None

    def train(
        self, label: str, loop: Iterator[Json], headline: str, more: Callable[[], Json] = dict
    ) -> Json:
        """Run a loop that yields each step's metrics. `more` is measured before and after too."""
        run, state, tasks = self.run, self.run.progress, self.tasks
        devices = self._devices()
        self.pool.ask(lambda worker: worker.check(tasks.longest))
        scores.forget_outdated(state, tasks.digests)
        opening = tasks.test if self.config.eval.before else []
        state.before = state.before or summarise(self._evaluate(opening, "Evaluating")) | more()
        run.begin(devices)
        tasks.left_out.keep_in(run.path)
        with self.tracker, frozen_heap():
            with self.saver.guarding(self.stopping), progress(label, run.steps, state.step) as show:
                if state.validation_due and self.config.eval.every:
                    self._validate()
                clock = time.monotonic()
                for metrics in loop:
                    state.step += 1
                    seconds = time.monotonic() - clock
                    speed = {"seconds": seconds, "tokens_per_second": metrics["tokens"] / seconds}
                    self._record(metrics | speed)
                    show(state.step, f"{headline} {metrics[headline]:.3f}")
                    self.stopping.check()
                    clock = time.monotonic()
            self.saver.model()
            groups = self._evaluate(tasks.test, "Evaluating")
            return self._finish(state.before, summarise(groups) | more(), groups)

    def publish(self, version: int) -> None:
        if version != self.published:
            self.published = version
            self.learners.publish(self.pool, version)

    def log_samples(self, step: int, groups: Sequence[Group], advantages: Sequence[float]) -> None:
        pairs = zip(self._replayed(groups), advantages, strict=True)
        rows = [{"step": step, "advantage": advantage} | row for row, advantage in pairs]
        self.run.log(SAMPLES, rows)
        self.tracker.samples(step, rows)

    def _devices(self) -> Json:
        _ = self.pool.workers  # so that they start while the learners do
        devices = {"learners": self.learners.devices(), "workers": self.pool.devices()}
        learners, workers = (", ".join(sorted(set(names))) for names in devices.values())
        note(f"Learning on {learners}, and sampling on {workers}")
        return devices

    def _evaluate(self, tasks: Sequence[Task], label: str) -> list[Group]:
        if not tasks:
            return []
        self.publish(self.run.progress.step)
        with self.stopping.allowed():
            return list(self.pool.evaluate(tasks, label))

    def _replayed(self, groups: Sequence[Group]) -> list[Json]:
        rows = [row for group in groups for row in sample_rows(group)]
        replays = self.learners.all.replays([trace for group in groups for trace in group.traces])
        return [row | {"replay": replay} for row, replay in zip(rows, replays, strict=True)]

    def _record(self, metrics: Json) -> None:
        state, config = self.run.progress, self.config
        if metrics["skipped_updates"]:
            note(f"Step {state.step}: a gradient was not finite, so its update was skipped.")
        try:
            state.validation_due = bool(config.eval.every) and state.step % config.eval.every == 0
            if state.validation_due:
                metrics |= self._validate()
        finally:
            finite = {k: v if v is None or math.isfinite(v) else None for k, v in metrics.items()}
            self.run.log(METRICS, [{"step": state.step} | finite])
            self.learners.between_steps = True
            self.tracker.metrics({"step": state.step} | finite)
        if state.step % config.checkpoint.every == 0 or state.step == state.best_step:
            self.saver.checkpoint()

    def _validate(self) -> Json:
        result = summarise(self._evaluate(self.tasks.validation, "Validating"))
        self.run.progress.validation_due = False
        return scores.keep_best(self.run.progress, result)

    def _finish(self, before: Json, after: Json, groups: Sequence[Group]) -> Json:
        compared = scores.before_and_after(before, after)
        summary = compared | {
            "eval_examples": after["examples"],
            "seconds": self.saver.seconds,
            "steps": self.run.steps,
            "best_step": self.run.progress.best_step,
            "before": before,
            "after": after,
            "samples": self._replayed(_examples(groups)),
        }
        self.run.write(SUMMARY, json.dumps(summary, default=str) + "\n")
        self.saver.report()
        self.tracker.metrics({"step": self.run.steps} | compared)
        return summary


def _examples(groups: Sequence[Group]) -> list[Group]:
    """From every source, with the solved ones first."""

    def solved_first(some: Sequence[Group]) -> list[Group]:
        return sorted(some, key=lambda group: not group.grades[0].correct)

    sources = each_source(groups)
    count, chosen = max(1, SHOWN // len(sources)), []
    for ranked in map(solved_first, sources):
        chosen += ranked[:count] + ranked[count:][-count:]
    return solved_first(chosen)
