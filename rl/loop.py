"""The RL loop: generate, learn, publish the weights."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from baton.formats import Json
from baton.rollout.pool import Job
from baton.rollout.request import Request
from baton.task import Group, Task, each_source
from baton.train.stage import Stage
from rl.advantages import advantages_of
from rl.metrics import Watch, rollout_metrics

if TYPE_CHECKING:
    from rl.learner import RlLearner

STEPS_BETWEEN_SAMPLES = 10
SPARE_TASKS = 2**32  # each further attempt of a step draws from this far on in the tasks' stream


def steps(stage: "Stage[RlLearner]", training_task: Callable[[int], Task]) -> Iterator[Json]:
    """Take the remaining steps, and yield each one's metrics."""
    settings, rollout, pool = stage.config.rl, stage.config.rollout, stage.pool
    started: deque[list[Job]] = deque()  # the rollouts of this step and of those ahead of it
    watch, count = Watch(), settings.tasks_per_step

    def start(step: int, attempt: int = 0) -> list[Job]:
        first = attempt * SPARE_TASKS + step * count
        tasks = [training_task(first + index) for index in range(count)]
        request = Request("rollout", tasks, settings.group_size, step, first=attempt * count)
        return pool.submit(request, rollout.tasks_per_call)

    for step in range(stage.run.progress.step, settings.steps):
        began = time.monotonic()
        stage.publish(step)
        with stage.stopping.allowed():
            while len(started) <= rollout.max_staleness and step + len(started) < settings.steps:
                started.append(start(step + len(started)))
            sampled = pool.collect(started.popleft())
            for attempt in range(1, settings.resample + 1):
                if sum(map(differs, sampled)) < count:
                    sampled += pool.collect(start(step, attempt))
        metrics = rollout_metrics(sampled) | {"seconds/rollouts": time.monotonic() - began}
        watch.observe(step + 1, metrics)
        groups = ([*filter(differs, sampled)] or sampled)[:count] if settings.resample else sampled
        if step % STEPS_BETWEEN_SAMPLES == 0:
            shown = [max(own, key=differs) for own in each_source(groups)]
            advantages = [x for group in shown for x in advantages_of(group, stage.config).tolist()]
            stage.log_samples(step + 1, shown, advantages)
        with stage.learners.updating(step) as learner:
            metrics |= learner.learn(step, groups)
        yield metrics


def differs(group: Group) -> bool:
    return len({grade.reward for grade in group.grades}) > 1
