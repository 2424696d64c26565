"""What the SFT and RL learners share: a policy, its optimiser, and their checkpoint."""

import errno
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from baton.carry.base import Carry
from baton.carry.load import read_carry
from baton.cluster.channel import End
from baton.cluster.machine import peak_memory_gb
from baton.cluster.placement import Line, Rank
from baton.config.schema import Config
from baton.config.training import LearnerSettings, Training
from baton.formats import Json
from baton.model.load import checkpoint_activations, compile_layers
from baton.model.replica import Manifest, Shard, held_as, pack
from baton.model.save import save_policy
from baton.model.weights import read_tensors
from baton.rollout.replay import replay
from baton.trace import Trace
from baton.train.optimizer import Optimizer
from baton.train.parallel import DataParallel, ProcessGroup

Cost = Mapping[Hashable, int]  # positions to compute, by a key that is equal for those shared


def micro_batches[T](
    items: Iterable[T], cost: Callable[[T], Cost], settings: LearnerSettings
) -> Iterator[list[T]]:
    """Runs of `items` that stay within the limits. One that is over them stands alone."""
    batch, counted, total = list[T](), set[Hashable](), 0
    for item in items:
        costs = cost(item)
        more = sum(count for key, count in costs.items() if key not in counted)
        too_long = total + more > settings.micro_batch_tokens
        if batch and (too_long or len(batch) == settings.micro_batch):
            yield batch
            batch, counted, total, more = [], set(), 0, sum(costs.values())
        batch.append(item)
        counted.update(costs)
        total += more
    if batch:
        yield batch


class Learner:
    """With several learners, every one gets every call, and the first one's answer is used."""

    def __init__(
        self,
        config: Config,
        settings: Training,
        words: Sequence[str],
        checkpoint: Path | None,
        rank: Rank,
    ) -> None:
        self.config = config
        self.carry = self.read_carry(words, checkpoint)
        self.policy = self.carry.policy
        if config.learner.checkpoint_activations:
            checkpoint_activations(self.policy.model)
        self.group = _process_group(config, rank)(self.policy, rank)
        if config.learner.compile:
            compile_layers(self.policy.model)
        self.optimizer = Optimizer(self.policy.trainable(), settings)
        self.end = End(self.policy.device)
        # More to checkpoint: a snapshot of the weights, and any tensors, numbers and containers.
        self.reference: dict[str, Tensor] = {}
        self.kept: dict[str, Any] = {}
        if checkpoint:
            self._restore(checkpoint)

    def read_carry(self, words: Sequence[str], checkpoint: Path | None) -> Carry:
        return read_carry(self.config, words, checkpoint)

    def totals(self, mine: Mapping[str, float]) -> dict[str, float]:
        """Sums over the learners."""
        totals: Counter[str] = Counter()
        for theirs in self.group.gather(mine):
            totals.update(theirs)
        return dict(totals)

    def peak_memory(self) -> dict[str, float]:
        return {"peak_memory_gb": max(self.group.gather(peak_memory_gb()))}

    def weights(self) -> Shard:
        """This learner's rows of every trainable tensor. Workers put them together."""
        shard, dtype = self.group.shard, self.policy.dtype
        return {k: pack(shard(p.detach()), dtype) for k, p in self.policy.trainable().items()}

    def status(self) -> tuple[str | None, Line | None]:
        return self.end.status()

    def manifest(self) -> Manifest:
        trainable, dtype = self.policy.trainable(), self.policy.dtype
        return {name: (tuple(p.shape), held_as(p, dtype)) for name, p in trainable.items()}

    def broadcast(self, line: Line) -> str | None:
        """All assemble each tensor in turn, and the first sends it. Returns why that failed."""
        dtype, parameters = self.policy.dtype, self.policy.trainable().values()
        tensors = (self.group.whole(p.detach().to(held_as(p, dtype))) for p in parameters)
        try:
            if self.group.rank == 0:
                channel = self.end.on(line, 0)
                for tensor in tensors:
                    channel.send(tensor)
        except RuntimeError as error:
            return str(error)
        finally:
            deque(tensors, maxlen=0)
        return None

    def replays(self, traces: Sequence[Trace]) -> list[list[Json]]:
        with self.group.using():
            return [replay(self.carry, trace) for trace in traces]

    def has_updated(self, step: int) -> bool:
        return self.optimizer.last_step == step

    def save(self, folder: Path, stop: str, resumable: bool, earlier: Path | None) -> None:
        """Under LoRA, the frozen weights are shared with the run's `earlier` checkpoint."""
        base = earlier if self.config.lora.rank else None
        frozen = {name for name, p in self.policy.model.named_parameters() if not p.requires_grad}
        # Every learner helps to assemble each tensor in turn, and the first one writes it.
        tensors = (
            (name, self.group.whole(tensor))
            for name, tensor in self.policy.tensors().items()
            if not (base and name in frozen)
        )
        try:
            try:
                if self.group.rank == 0:
                    on_host = ((name, tensor.cpu()) for name, tensor in tensors)
                    save_policy(self.policy, folder, self.config, stop, on_host, base)
            finally:
                deque(tensors, maxlen=0)
            if resumable:
                self._save_shard(folder)
        except (SafetensorError, RuntimeError) as error:  # how the two writers report a full disk
            raise OSError(errno.EIO, str(error)) from error

    def _save_shard(self, folder: Path) -> None:
        group, state = self.group, self.optimizer.state() | {"reference": self.reference}
        rows = {
            f"{kind}/{name}": (group.shard(tensor) if tensor.ndim else tensor).cpu().contiguous()
            for kind, tensors in state.items()
            for name, tensor in tensors.items()
        }
        save_file(rows, folder / f"learner-{group.rank:05d}.safetensors")
        if group.rank == 0:
            torch.save(self.kept, folder / "learner.pt")

    def _restore(self, checkpoint: Path) -> None:
        """From the shards of any number of learners."""
        shards = [read_tensors(path) for path in sorted(checkpoint.glob("learner-*.safetensors"))]
        state: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, first in shards[0].items():
            kind, _, name = key.partition("/")
            if first.ndim:
                state[kind][name] = self.group.adopt(torch.cat([shard[key] for shard in shards]))
            else:
                state[kind][name] = first.to(self.policy.device, copy=True)
        self.reference = state.pop("reference", {})
        self.optimizer.restore(state)
        self.kept = torch.load(checkpoint / "learner.pt", "cpu", weights_only=True)


def _process_group(config: Config, rank: Rank) -> type[ProcessGroup]:
    if rank.world_size == 1:
        return ProcessGroup
    if not config.learner.fsdp:
        return DataParallel

    from baton.train.sharded import Sharded

    return Sharded
