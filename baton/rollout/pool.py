"""The driver's handle on the rollout workers. It holds futures, and never weights."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from baton.cluster.actors import Cluster
from baton.cluster.handles import Future, Handle
from baton.config.schema import Config
from baton.rollout.request import Request
from baton.task import Grader, Group, Task
from baton.terminal import progress
from baton.trace import Intervention

if TYPE_CHECKING:
    from baton.rollout.worker import Worker


@dataclass(frozen=True)
class Job:
    """A unit of a request, under way."""

    calls: list[tuple[Handle[Any], Future[Any]]]  # each feeds the next
    groups: Future[list[Group]]


@dataclass
class Pool:
    """Its actors start at their first use, after the learners have taken their GPUs."""

    cluster: Cluster
    config: Config
    grader: Grader
    words: Sequence[str] = ()
    run: Path | None = None
    version: int = 0  # of the weights: the step that they are from
    publications: int = 0
    weights: Sequence[Future[Any]] = ()  # a shard from each learner
    turns: Iterator[int] = field(default_factory=itertools.count)  # actors take work in turn

    @cached_property
    def workers(self) -> "list[Handle[Worker]]":
        build = partial(_build_worker, self.config, self.grader, self.words, self.run)
        return self.cluster.spawn("worker", [build] * max(1, self.config.rollout.workers))

    @cached_property
    def graders(self) -> list[Handle[Grader]]:
        grader, count = self.grader, self.config.rollout.reward_workers
        return self.cluster.spawn("grader", [lambda: grader] * count)

    def devices(self) -> list[str]:
        return [self.wait(worker, worker.device) for worker in self.workers]

    @property
    def broadcasts(self) -> bool:
        """Not to workers that run ahead: the learner would wait for their rollouts to end."""
        rollout = self.config.rollout
        return rollout.broadcast and rollout.workers > 0 and not rollout.max_staleness

    def publish(self, version: int, weights: Sequence[Future[Any]]) -> None:
        self.version, self.weights = version, weights
        self.publications += 1

    def ask[R](self, call: "Callable[[Worker], R]") -> R:
        """One worker's answer, as in `ask(lambda worker: worker.check(tasks))`."""
        worker = self.workers[0]
        return self.wait(worker, worker.submit(call))

    def submit(self, request: Request, unit: int) -> list[Job]:
        """Start a request in units of `unit` tasks, with the weights published last."""
        request, jobs = replace(request, version=self.version, weight_version=self.publications), []
        for first in range(0, len(request.tasks), unit):
            tasks = request.tasks[first : first + unit]
            jobs.append(self._start(replace(request, tasks=tasks, first=request.first + first)))
        return jobs

    def _start(self, request: Request) -> Job:
        turn = next(self.turns)
        worker = _whose(turn, self.workers)
        # After a broadcast, Ray must not fetch them for a worker that has them already.
        weights = [shard if self.broadcasts else shard.as_argument() for shard in self.weights]
        if not self.config.rollout.reward_workers:
            graded = worker.submit(lambda actor: actor.sample_and_grade(request, *weights))
            return Job([(worker, graded)], graded)
        grader = _whose(turn, self.graders)
        sampled = worker.submit(lambda actor: actor.sample(request, *weights))
        groups = sampled.as_argument()
        graded = grader.submit(lambda actor: actor.grade_groups(groups, request.step))
        return Job([(worker, sampled), (grader, graded)], graded)

    def collect(self, jobs: Sequence[Job]) -> list[Group]:
        groups: list[Group] = []
        for job in jobs:
            for actor, future in job.calls:
                self.cluster.watch(actor, future)
            groups += self.cluster.get([job.groups])[0]
        return groups

    def wait[R](self, actor: Handle[Any], future: Future[R]) -> R:
        self.cluster.watch(actor, future)
        return self.cluster.get([future])[0]

    def evaluate(
        self,
        tasks: Sequence[Task],
        label: str,
        intervention: Intervention | None = None,
        config: Config | None = None,
    ) -> Iterator[Group]:
        """`config` may ask for other decoding and another number of samples than the pool's."""
        config = config or self.config
        unit = max(2, config.rollout.tasks_per_call * config.rl.group_size // config.eval.samples)
        wave = unit * max(1, self.config.rollout.workers)
        with progress(label, len(tasks), stays=False) as show:
            for first in range(0, len(tasks), wave):
                part = tasks[first : first + wave]
                request = Request("evaluation", part, config.eval.samples, 0, intervention, first)
                yield from self.collect(self.submit(replace(request, decode=config.decode), unit))
                show(first + len(part), "")


def _whose[A](turn: int, actors: Sequence[Handle[A]]) -> Handle[A]:
    return actors[turn % len(actors)]


def _build_worker(
    config: Config, grader: Grader, words: Sequence[str], run: Path | None
) -> "Worker":
    from baton.rollout.worker import Worker  # here, so that the driver needs no transformers

    return Worker(config, grader, words, run)
