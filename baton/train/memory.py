"""The memory that a learner and a worker need, found by rehearsing their code on fake tensors.

A rehearsal is of the worst case, in which every completion uses its whole budget. It counts
tensors, and not what CUDA, NCCL and the allocator take beside them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
from torch import Tensor

from baton.carry.base import Carry
from baton.cluster.placement import Rank
from baton.config.schema import Config
from baton.decode.device import Device
from baton.decode.engine import Engine
from baton.model.head import MOST_LOGITS
from baton.model.replica import Replica
from baton.train.fake import Meter, fake_ranks, fake_tensors
from baton.train.learner import Learner
from baton.train.stand_in import StandIn

DEPTHS = 3, 4  # rehearsing every layer would take a minute, and each further one adds the same

# From the settings, a carry, a rank and the prompts' length, to a learner and its costliest step.
Rehearsal = Callable[[Config, Carry, Rank, int], tuple[Learner, Callable[[], Any]]]


@dataclass(frozen=True)
class Memory:
    """In bytes."""

    peak: float
    resting: float  # between steps: weights, and a learner's optimiser or a worker's cache


def learner_memory(
    config: Config, model: StandIn, prompt: int, rehearsal: Rehearsal, every_layer: bool = False
) -> Memory:
    """Of one of `learner.count`, with prompts of `prompt` tokens."""
    config, rank = config.updated({"learner.compile": False}), Rank(0, config.learner.count)

    def rehearse(carry: Carry, meter: Meter) -> Learner:
        learner, step = rehearsal(config, carry, rank, prompt)
        tape: Any = learner.policy.tape
        vars(learner.group)["gather"] = lambda value: [value]
        tape.agree = lambda turn: turn  # the other ranks do as this one does
        tape.backward = _phase(meter)(tape.backward)
        vars(learner.optimizer)["update"] = _phase(meter)(learner.optimizer.update)
        with learner.group.accumulating():
            pass
        learner.optimizer.update(0)  # so that it has its state
        step()
        return learner

    with fake_ranks(rank.world_size):
        return _measure(config, model, rehearse, every_layer)


def worker_memory(config: Config, model: StandIn, prompt: int) -> Memory:
    def rehearse(carry: Carry, meter: Meter) -> Engine:
        Replica(carry.policy)
        meter.next_phase()
        decode, rows = config.sampling, config.rollout.tasks_per_call * config.rl.group_size
        in_view = (decode.max_chunks - 1) * decode.chunk_size * carry.keeps_text
        last_chunk = decode.model_copy(update={"max_chunks": 1, "compile": False})
        engine, rng = Engine(carry, last_chunk, device=FirstStep()), np.random.default_rng(0)
        with suppress(Stepped):
            engine.generate(list(rng.integers(256, size=(rows, prompt + in_view))), [rng] * rows)
        return engine

    return _measure(config, model, rehearse, every_layer=False)


class Stepped(Exception):
    pass


class FirstStep(Device):
    """Stops decoding after its first pass, which computes the most positions."""

    def _run(self, *arguments: Any) -> Tensor:
        with mock.patch("baton.decode.sampling.CACHED_LOGITS", MOST_LOGITS):  # as on a GPU
            super()._run(*arguments)
        raise Stepped


@contextmanager
def _phase(meter: Meter) -> Iterator[None]:
    meter.next_phase()
    yield
    meter.next_phase()


def _measure(
    config: Config, model: StandIn, rehearse: Callable[[Carry, Meter], Any], every_layer: bool
) -> Memory:
    def sizes(layers: int) -> np.ndarray:
        skeleton, meter = model.skeleton(layers), Meter()
        with fake_tensors():
            carry = model.carry(config, "cpu", skeleton)
            with meter:
                _kept = rehearse(carry, meter)
        return np.array([meter.held, *meter.peaks], float)

    if every_layer or model.layers <= DEPTHS[1]:
        found = sizes(model.layers)
    else:  # phase by phase, since the highest peak need not be the one that grows fastest
        fewer, more = map(sizes, DEPTHS)
        found = more + (more - fewer) * (model.layers - DEPTHS[1])
    return Memory(float(found.max()), float(found[0]))
