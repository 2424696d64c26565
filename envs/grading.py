"""An env's verdict and the chosen rewards, as one object that workers are handed."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from baton.config.schema import Config
from baton.data.keys import fingerprint
from baton.errors import UserError
from baton.plugins import blaming, find
from baton.prompts import open_draft
from baton.task import Grade, Group, Task
from envs.registry import EnvHandle
from envs.turns import observation, with_turns
from rewards.contract import Batch, Scores, call, checked
from rewards.waiting import OutOfTime, within


class Grading:
    def __init__(self, handle: EnvHandle, config: Config) -> None:
        self.handle, self.config = handle, config
        self.judge: Callable[..., Any] | None = None
        env = handle.env
        specs = config.rewards or (env.default_rewards if env.has_verdict else ())
        weights = config.reward_weights or [1.0] * len(specs)
        if len(weights) != len(specs):
            raise UserError(f"There are {len(weights)} reward_weights for {len(specs)} rewards.")
        if "correct" in specs and not env.has_verdict:
            raise UserError(f"The env {config.env.name} has no verdict, so no reward `correct`.")
        self.judged = "judge" in specs and "judge" not in env.score_names
        if self.judged and not (config.judge.url and config.judge.rubric):
            raise UserError("The reward `judge` needs --judge.url and --judge.rubric.")
        built_in = [*env.score_names, "judge"]
        short = [spec.rpartition(":")[2] for spec in specs]
        names = short if len(set(short)) == len(short) else list(specs)
        if len(set(names)) < len(names):
            raise UserError("A reward is listed twice. List it once, and use reward_weights.")
        self.weights = dict(zip(names, weights, strict=True))
        self.plugins = {
            name: find(spec, "baton.rewards", built_in)
            for name, spec in zip(names, specs, strict=True)
            if spec not in built_in
        }

    def required(self) -> "Grading":
        """For the commands that can do nothing without a reward."""
        if not self.weights:
            raise UserError(
                "This recipe has no verdict or reward of its own. Give one with --rewards."
            )
        return self

    def for_task(self, task: Task) -> "Grading":
        """The grading that the task belongs to. Only a mixture has others."""
        return self

    @property
    def stop(self) -> str:
        """The stopping rule that a saved model brings."""
        return self.handle.env.stop

    def finished(self, text: str, task: Task) -> bool:
        return self.handle.env.for_task(task).finished(text)

    @property
    def takes_turns(self) -> bool:
        return self.handle.env.takes_turns

    def observe(self, task: Task, replies: list[str]) -> str | None:
        return observation(self.handle.env.for_task(task), task, replies)

    def digests(self) -> dict[str, int]:
        """Of what a score depends on and may differ when a run resumes, each under its name."""
        origin, judge = self.handle.origin, self.config.judge
        judging = [judge.model, judge.rubric] if self.judged else []
        return {
            "env's code": fingerprint("" if isinstance(origin, str) else origin.code()),
            "reward code": fingerprint([plugin.code() for plugin in self.plugins.values()]),
            "reward settings": fingerprint([list(self.weights.values()), self._names(), judging]),
        }

    def _names(self) -> list[str]:
        return [name.rpartition(":")[2] for name in self.weights]  # without a file's path

    def grade(self, batch: Batch, timed: bool = True, drafts: Sequence[str] = ()) -> list[Grade]:
        """The env reads each text after its `draft`, the tag that the prompt left open for it."""
        drafts = drafts or [open_draft(task.prompt) for task in batch.tasks]
        read = replace(batch, texts=list(map(operator.add, drafts, batch.texts)))
        seconds = self.config.rollout.timeout if timed else None
        own = _in_time(f"The env {self.config.env.name}", seconds, partial(self._own_scores, read))
        scores = {
            name: _in_time(f"The reward {name}", seconds, partial(self._scores, name, own, batch))
            for name in self.weights
        }
        verdicts = checked("correct", own.get("correct", [None] * len(batch.texts)), batch)
        grades = []
        for index, verdict in enumerate(verdicts):
            parts = {name: column[index] for name, column in scores.items()}
            reward = sum(self.weights[name] * (score or 0.0) for name, score in parts.items())
            grades.append(Grade(reward, parts, None if verdict is None else bool(verdict)))
        return grades

    def grade_groups(self, groups: list[Group], step: int) -> list[Group]:
        tasks = [group.task for group in groups for _ in group.traces]
        traces = [trace for group in groups for trace in group.traces]
        if self.takes_turns:
            tasks = list(map(with_turns, tasks, traces))
        texts, ids = [trace.text for trace in traces], [trace.ids.tolist() for trace in traces]
        batch = Batch(tasks, texts, ids, step, self.config.rl.steps)
        # Under Ray the driver keeps the time, and replaces an actor that hangs.
        timed = not self.config.rollout.workers
        grades = iter(self.grade(batch, timed, [trace.draft for trace in traces]))
        return [
            replace(group, grades=[next(grades) for _ in group.traces], logged=batch.logged)
            for group in groups
        ]

    def _own_scores(self, batch: Batch) -> Mapping[str, Any]:
        env = f"The env {self.config.env.name}"
        with blaming(env):
            scores = self.handle.env.scores(batch.texts, batch.tasks)
        if not isinstance(scores, Mapping):
            raise UserError(f"{env} returned {scores!r:.60} from `scores`, and must return a dict.")
        return scores

    def _scores(self, name: str, own: Mapping[str, Any], batch: Batch) -> Scores:
        if name in self.plugins:
            return call(name, self.plugins[name].load(), batch)
        if name == "judge" and self.judged:
            return call(name, self._judge(), batch)
        if name not in own:
            raise UserError(
                f"The env {self.config.env.name} has `{name}` in its score_names, and its `scores` "
                f"returned only {', '.join(own) or 'an empty dict'}."
            )
        return checked(name, own[name], batch)

    def _judge(self) -> Callable[..., Any]:
        if self.judge is None:  # made where it is used, so that its key never travels
            from rewards.judge import Judge

            self.judge = Judge(self.config.judge)
        return self.judge


def _in_time[T](who: str, seconds: float | None, work: Callable[[], T]) -> T:
    try:
        return within(seconds, work)
    except OutOfTime:
        raise UserError(
            f"{who} did not answer in {seconds:g} s. Look for where it hangs, or raise "
            "rollout.timeout."
        ) from None
