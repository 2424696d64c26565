"""The driver's handle on the learners, which it calls as if they were one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from baton.cluster.actors import Cluster
from baton.cluster.handles import Future, proxy
from baton.cluster.placement import Rank
from baton.errors import UserError
from baton.rollout.pool import Pool
from baton.train.broadcast import Broadcast

if TYPE_CHECKING:
    from baton.train.learner import Learner


class LearnerGroup[L: Learner]:
    def __init__(self, cluster: Cluster, build: Callable[[Rank], L], rendezvous: Path) -> None:
        count = cluster.config.learner.count
        ranks = [Rank(index, count, rendezvous) for index in range(count)]
        self.cluster = cluster
        self.handles = cluster.spawn("learner", [partial(build, rank) for rank in ranks])
        self.broadcast = Broadcast(self.handles, rendezvous)
        self.answering = True
        self.between_steps = True  # so the weights, the step count and the metrics agree

    @property
    def all(self) -> L:
        """Each method runs on every rank, and returns the first one's answer."""
        return proxy(self._ask)

    def _ask(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            references = [handle.send(method, *arguments, **keywords) for handle in self.handles]
            return self.cluster.get([Future(reference) for reference in references])[0]
        except Exception as error:
            # All learners find a user's mistake. After another error, some may wait for ever.
            if len(self.handles) > 1 and type(error) is not UserError:
                self.answering = False
            raise

    def devices(self) -> list[str]:
        return self.cluster.get([handle.device for handle in self.handles])

    def publish(self, pool: Pool, version: int) -> None:
        """Each rank stores its own rows, which reach the workers without being gathered."""
        if pool.broadcasts:
            self.broadcast.send(pool, pool.publications + 1)
        shards = [handle.submit(lambda learner: learner.weights()) for handle in self.handles]
        pool.publish(version, shards)

    @contextmanager
    def updating(self, step: int) -> Iterator[L]:
        """Yields the learners, for a step's update. Nothing is saved until the step is logged."""
        self.between_steps = False
        try:
            yield self.all
        except Exception:
            self.between_steps = self.answering and not self.all.has_updated(step)
            raise
