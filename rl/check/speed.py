"""Speed and peak memory at LLaDA-8B's size, with random weights and the paper's settings."""

import gc
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from baton.cluster.machine import peak_memory_gb
from baton.cluster.placement import SINGLE
from baton.config.layering import nest, resolve_without_model
from baton.config.schema import Config
from baton.decode.engine import Engine
from baton.model.replica import Replica
from baton.train.memory import learner_memory
from baton.train.stand_in import StandIn
from rl.check import Checks
from rl.rehearsal import rehearsal

PROMPT, CHUNKS = 128, 2
LAYOUTS: dict[str, dict[str, Any]] = {
    "the paper's layout": {},
    "the dual cache": {"decode.cache": "dual"},
    "block-causal": {"causal_block": 32},
    "block-causal, with graphs": {"causal_block": 32, "decode.graphs": True},
}


def workload(device: str, more: dict[str, Any]) -> tuple[StandIn, Config]:
    gc.collect()
    budget: dict[str, Any] = {"decode.max_chunks": CHUNKS, "decode.ignore_eos": True}
    if device == "cpu":
        budget |= {"precision": "float32", "decode.chunk_size": 8, "rl.tasks_per_step": 1}
    else:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    config = resolve_without_model("gsm8k", nest({"precision": "bf16"} | budget | more))
    return StandIn.llama(16, 1, 2) if device == "cpu" else StandIn.llada_8b(), config


def seconds(work: Callable[[], Any]) -> float:
    """`work` ends by reading its result, which waits for the device."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def rollouts(device: str, more: dict[str, Any]) -> tuple[bool, str]:
    model, config = workload(device, more)
    carry, rng = model.carry(config, device), np.random.default_rng(0)
    Replica(carry.policy)
    tasks = rng.integers(256, size=(config.rl.tasks_per_step, PROMPT))
    prompts = list(tasks.repeat(config.rl.group_size, axis=0))
    engine = Engine(carry, config.sampling)
    generate = partial(engine.generate, prompts, [rng] * len(prompts))
    if config.decode.graphs or config.decode.compile:
        generate()  # which records or compiles
    took = seconds(generate)
    tokens = len(prompts) * CHUNKS * config.decode.chunk_size
    return True, f"{tokens / took:,.0f} tokens/s for {len(prompts)} rows, {peak_memory_gb():.1f} GB"


def learning(device: str, more: dict[str, Any]) -> tuple[bool, str]:
    model, config = workload(device, {"lora.rank": 128} | more)
    planned = learner_memory(config, model, PROMPT, rehearsal).peak / 1e9
    _, step = rehearsal(config, model.carry(config, device), SINGLE, PROMPT)
    finite = not step()["skipped_updates"]
    figures = f"{seconds(step):.2f} s for two micro-batches, {peak_memory_gb():.1f} GB"
    return finite, f"{figures}, where a dry run says {planned:.1f}"


def speed(device: str) -> Checks:
    for name, more in LAYOUTS.items():
        yield f"rollouts, {name}", partial(rollouts, device, more)
    yield "an RL update with LoRA", partial(learning, device, {})


def compiled_speed(device: str) -> Checks:
    more = LAYOUTS["block-causal, with graphs"] | {"decode.compile": True}
    yield "rollouts, block-causal, with graphs and compiled", partial(rollouts, device, more)
    yield "an RL update with LoRA, compiled", partial(learning, device, {"learner.compile": True})
