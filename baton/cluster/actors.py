"""Where objects live: on Ray actors, or in this process."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from baton import seams
from baton.cluster.connection import join, start_privately, submitted
from baton.cluster.handles import Future, Handle
from baton.cluster.host import Grant, Host, RayHost, Role
from baton.cluster.machine import local_gpus
from baton.cluster.placement import Gpus, requests, shortage
from baton.config.schema import Config
from baton.config.training import Placement
from baton.errors import UserError
from baton.terminal import note

SECONDS_FOR_NODES_TO_JOIN = 20
SECONDS_BETWEEN_NOTES = 60
MOST_REPLACEMENTS = 3  # of hung workers, for one piece of work
MOST_RETRIES = 24  # a lost node uses one up every few seconds, until Ray declares it dead


class ActorLost(UserError):
    """It died, or could not be reached."""


class Cluster:
    """Calls objects in this process, at once."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def spawn[A](self, role: Role, builders: Sequence[Callable[[], A]]) -> list[Handle[A]]:
        wanted = self._settings(role)
        hosts = [Host(build, Grant(role, bool(wanted.gpus), wanted.threads)) for build in builders]
        return [Handle(host.call, Future(host.device())) for host in hosts]

    def get[R](self, futures: Sequence[Future[R]]) -> list[R]:
        return [future.reference for future in futures]

    def watch(self, actor: Handle[Any], future: Future[Any]) -> None:
        """Wait for a worker's or a grader's call, and replace the actor if it has hung."""

    def gpus(self) -> Gpus:
        return local_gpus()

    def _settings(self, role: Role) -> Placement:
        return self.config.learner if role == "learner" else self.config.rollout


class RayCluster(Cluster):
    def __init__(self, config: Config, ray: Any, learners: int) -> None:
        super().__init__(config)
        self.ray, rollout = ray, config.rollout
        counts = {"learner": learners, "worker": rollout.workers, "grader": rollout.reward_workers}
        deadline = time.monotonic() + SECONDS_FOR_NODES_TO_JOIN * submitted()
        while True:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            self.requests = requests(config, learners, sum(node.get("GPU", 0) for node in nodes))
            actors = [(role, self.requests[role]) for role in counts for _ in range(counts[role])]
            if not (missing := shortage(actors, nodes)):
                return
            if time.monotonic() > deadline:
                raise UserError(
                    f"{missing} Add nodes, or lower learner.count, rollout.workers, or the cpus "
                    "and gpus of either."
                )
            time.sleep(0.5)

    def spawn[A](self, role: Role, builders: Sequence[Callable[[], A]]) -> list[Handle[A]]:
        """Returns once they are placed, so that actors are placed in the order of the calls."""
        config, request, stateless = self.config, self.requests[role], role != "learner"
        together = config.learner.count + config.rollout.workers  # only when rollouts run ahead
        sharers = together if config.rollout.max_staleness else len(builders)
        kind = self.ray.remote(
            num_cpus=request["CPU"],
            num_gpus=request["GPU"],
            max_restarts=-1 if stateless else 0,
            max_task_retries=MOST_RETRIES if stateless else 0,
        )(RayHost)
        grant = Grant(role, request["GPU"] > 0, self._settings(role).threads, sharers)
        actors = [kind.remote(build, grant, seams.in_use(config)) for build in builders]
        placed = [actor.__ray_ready__.remote() for actor in actors]
        handles: list[Handle[A]] = []
        for actor in actors:
            handles.append(Handle(actor.call.remote, Future(actor.device.remote()), actor))
            actor.start.remote()
        while placed := self._pending(placed, SECONDS_BETWEEN_NOTES):
            note(f"Waiting for the cluster to place {len(placed)} {role}(s), each with {request}.")
        return handles

    def get[R](self, futures: Sequence[Future[R]]) -> list[R]:
        try:
            return self.ray.get([future.reference for future in futures])
        except self.ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, UserError | OSError):
                raise error.cause from None
            raise
        except self.ray.exceptions.RayError as error:
            raise ActorLost(
                "An actor was lost, often for lack of memory. The same command resumes the run. "
                f"Ray says: {error}"
            ) from None

    def watch(self, actor: Handle[Any], future: Future[Any]) -> None:
        seconds = self.config.rollout.timeout
        for replacements in range(MOST_REPLACEMENTS + 1):
            if replacements:
                note(f"A worker has not answered for {seconds:g} s, so it is being replaced.")
                self.ray.kill(actor.process, no_restart=False)  # Ray redoes its calls
                seconds *= 2  # in case that it was only slow
            if not self._pending([future.reference], seconds):
                return
        raise UserError(
            f"{MOST_REPLACEMENTS + 1} workers in turn did not finish one piece of work. Look for a "
            "reward that hangs or a cluster with no room, or raise rollout.timeout."
        )

    def gpus(self) -> Gpus:
        """Ray counts them, and only a process on their node can read their size."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode

        nodes = [node for node in self.ray.nodes() if node["Alive"] and "GPU" in node["Resources"]]
        # Its process ends with the call, or an actor could inherit a CUDA that sees every card.
        ask = self.ray.remote(num_cpus=0, max_calls=1)(local_gpus)
        asked = [ask.options(scheduling_strategy=OnNode(n["NodeID"], False)) for n in nodes]
        found = self.get([Future[Gpus](task.remote()) for task in asked])
        count = int(sum(node["Resources"]["GPU"] for node in nodes))
        return Gpus(count, min((gpus.memory for gpus in found if gpus.count), default=0))

    def _pending(self, references: list[Any], seconds: float) -> list[Any]:
        count = len(references)
        return self.ray.wait(references, num_returns=count, timeout=seconds, fetch_local=False)[1]


@contextmanager
def connect(config: Config, training: bool = True) -> Iterator[Cluster]:
    if config.rollout.workers == 0:
        yield Cluster(config)
        return
    with ExitStack() as stack:
        ray = join(stack) if submitted() else start_privately(stack)
        yield RayCluster(config, ray, config.learner.count * training)
