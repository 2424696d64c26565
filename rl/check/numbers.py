"""A small model on the device, against the same model in float32 on the CPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from baton.carry import CARRIES
from baton.carry.base import Carry
from baton.cluster.placement import SINGLE
from baton.config.schema import Config
from baton.decode.engine import Engine
from baton.model.policy import RELAY
from baton.model.replica import Replica
from baton.task import Grade, Group, Task
from baton.trace import Trace
from baton.train.learner import Learner
from baton.train.stand_in import StandIn, with_carry
from rl.check import Checks
from rl.learner import RlLearner
from rl.pieces import ESTIMATORS
from sft.rehearsal import rehearsal

SMALL = {
    "decode.chunk_size": 8,
    "decode.max_chunks": 2,
    "decode.block_size": 4,
    "decode.tokens_per_step": 2,
    "sft.batch_size": 2,
    "sft.passes": 2,
    "sft.lr": 0,
    "rl.trace_steps": 2,
}
PROMPTS, SAMPLES = (np.arange(30, 41), np.arange(70, 75)), 4
AGREEING = 0.75  # of the traces. Rounding may tip a draw, and all that follows it then differs.
GRADIENT_ERROR = {"float32": 1e-3, "bf16": 0.2}  # relative


def dense() -> StandIn:
    return StandIn.llama(64, 2, 4, num_key_value_heads=2)


def mixture() -> StandIn:
    sizes = {"hidden_size": 64, "intermediate_size": 64, "moe_intermediate_size": 32}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
    # Every expert takes every token, or rounding could send one elsewhere.
    experts = {"num_experts": 4, "num_experts_per_tok": 4, "n_group": 1, "topk_group": 1}
    return StandIn.llada2(num_hidden_layers=2, vocab_size=272, **sizes | heads | experts)


def cases() -> Iterator[tuple[str, StandIn, Config]]:
    """Every carry in both layouts and every estimator, and what else changes the kernels."""
    registers: dict[str, Any] = {"carry.kind": "registers"}
    saving = {"learner.checkpoint_activations": True, "lora.rank": 8}
    changes = [
        *({"carry.kind": k, "causal_block": b} for k in CARRIES.built_in for b in (0, 4)),
        *(registers | {"rl.estimator": estimator} for estimator in ESTIMATORS.built_in),
        registers | {"decode.cache": "dual", "rl.optimizer": "muon"},
        registers | {"decode.cache": "prefix"} | saving,
    ]
    model = dense()
    for change in changes:
        yield ", ".join(f"{k} {v}" for k, v in change.items() if v), model, small(change)
    yield "a mixture of experts", mixture(), small(registers | saving | {"causal_block": 4})


def small(changes: dict[str, Any]) -> Config:
    needs = CARRIES.load(changes["carry.kind"]).needs
    return Config().updated(SMALL | needs | {"precision": "float32"} | changes)


def carry_of(model: StandIn, config: Config, device: str) -> Carry:
    carry = model.carry(config, device)
    carry.policy.end_ids = list(range(0, 256, 23))  # so that traces differ in length
    for name, parameter in carry.policy.trainable().items():
        if RELAY in name or "lora_B" in name:  # which start at zero, and so would do nothing
            torch.nn.init.constant_(parameter, 0.02)
    return carry


def decode(model: StandIn, config: Config, device: str) -> list[Trace]:
    carry = carry_of(model, config, device)
    Replica(carry.policy)
    engine = Engine(carry, config.sampling, relay_steps=config.rl.trace_steps)
    prompts = [prompt for prompt in PROMPTS for _ in range(SAMPLES)]
    return engine.generate(prompts, [np.random.default_rng(n) for n in range(len(prompts))])


def agreement(traces: Sequence[Trace], wanted: Sequence[Trace]) -> float:
    """The share of traces with the same tokens and log-probabilities."""

    def same(*pair: Trace) -> bool:
        one, other = (np.concatenate([c.logprobs[: c.length] for c in t.chunks]) for t in pair)
        return np.array_equal(pair[0].ids, pair[1].ids) and np.allclose(one, other, atol=1e-3)

    return float(np.mean(list(map(same, traces, wanted))))


def groups_of(traces: Sequence[Trace]) -> list[Group]:
    grades = [Grade(float(sample), {}, None) for sample in range(SAMPLES)]
    firsts = range(0, len(traces), SAMPLES)
    return [Group(Task(""), list(traces[first : first + SAMPLES]), grades) for first in firsts]


def gradient(learner: Learner, step: Callable[[], Any]) -> Tensor:
    """That which the step gives to the optimiser. It is not a number if the update was not."""
    seen, parameters = [], list[Any](learner.policy.trainable().values())

    def keep(*_: Any) -> None:
        seen.append(torch.cat([parameter.grad.flatten().cpu() for parameter in parameters]))

    learner.optimizer.parts[0].register_step_pre_hook(keep)
    step()
    finite = seen and all(parameter.isfinite().all() for parameter in parameters)
    return seen[0] if finite else torch.tensor(torch.nan)


def gradients(model: StandIn, config: Config, device: str, groups: list[Group]) -> list[Tensor]:
    """Of an RL step and of an SFT step."""
    learner = with_carry(RlLearner, carry_of(model, config, device))(config)
    taught = rehearsal(config, carry_of(model, config, device), SINGLE, len(PROMPTS[0]))
    return [gradient(learner, partial(learner.learn, 0, groups)), gradient(*taught)]


def compare(
    model: StandIn, config: Config, device: str, compiled: bool = False
) -> tuple[bool, str]:
    tested = config.updated({"decode.compile": compiled, "learner.compile": compiled})
    traces = decode(model, config, "cpu")
    agreeing, groups = agreement(decode(model, tested, device), traces), groups_of(traces)
    passed, figures = agreeing >= AGREEING, f"{agreeing:.0%} of traces agree"
    wanted = gradients(model, config, "cpu", groups)
    for precision, most in GRADIENT_ERROR.items():
        if compiled:
            torch.compiler.reset()  # or it would run out of variants, and quietly stop compiling
        rounded = tested.updated({"precision": precision})
        pairs = zip(gradients(model, rounded, device, groups), wanted, strict=True)
        errors = [float((found - right).norm() / right.norm()) for found, right in pairs]
        if precision == "bf16" and config.sft.objective == "unrolled":
            errors.pop()  # rounding changes what it reveals, and so what it learns from
        passed &= all(error < most for error in errors)
        figures += f", {precision} gradients differ by {max(errors):.0e}"
    return passed, figures


def numbers(device: str) -> Checks:
    for name, model, config in cases():
        yield name, partial(compare, model, config, device)


def replayed(model: StandIn, changes: dict[str, Any], device: str) -> tuple[bool, str]:
    """Decoding with graphs against decoding without, as the weights change."""
    config = small({"carry.kind": "registers+relay", "decode.cache": "dual"} | changes)
    carry = carry_of(model, config, device)
    Replica(carry.policy)
    both = [config.sampling.model_copy(update={"graphs": on}) for on in (True, False)]
    engines, shares = [Engine(carry, settings) for settings in both], []
    for _ in range(3):
        rngs = ([np.random.default_rng(n) for n in range(2 * SAMPLES)] for _ in engines)
        traces = (e.generate(PROMPTS * SAMPLES, r) for e, r in zip(engines, rngs, strict=True))
        shares.append(agreement(*traces))
        carry.policy.model.model.layers[0].self_attn.v_proj.weight.data.mul_(-1.5)
    cache, _ = engines[0].device.cache(carry, both[0], rows=1, columns=1)  # the one that it used
    figures = f"{len(cache.graphs.recorded)} recorded, and {min(shares):.0%} of traces agree"
    return min(shares) >= AGREEING, figures


def graphs(device: str) -> Checks:
    yield "CUDA graphs", partial(replayed, dense(), {}, device)
    yield "CUDA graphs, block-causal", partial(replayed, dense(), {"causal_block": 4}, device)
    yield "CUDA graphs, with experts", partial(replayed, mixture(), {"causal_block": 4}, device)


def compiled(device: str) -> Checks:
    settings = {"carry.kind": "registers", "causal_block": 4, "lora.rank": 8}
    config = small(settings | {"learner.checkpoint_activations": True})
    yield "compiled layers", partial(compare, dense(), config, device, compiled=True)
