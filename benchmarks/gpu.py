"""The reference workload on a GPU, at LLaDA-8B's size with random weights, against plain loops."""

import argparse
import copy
import gc
from functools import partial

import numpy as np
import torch

from baton.cluster.placement import SINGLE
from baton.config.layering import nest, resolve_without_model
from baton.config.training import Lora
from baton.decode.engine import Engine
from baton.model.lora import add_adapters
from baton.model.replica import Replica
from baton.task import Grade, Group, Task
from baton.train.stand_in import StandIn, with_carry
from benchmarks import plain
from benchmarks.table import show
from benchmarks.training import CHUNKED, DUAL, EXACT, STEP
from benchmarks.workload import DEVICE, timed
from envs.registry import EnvHandle
from rl.learner import RlLearner
from sft.rehearsal import OnExamples, random_example

MODEL = StandIn.llada_8b() if DEVICE == "cuda" else StandIn.llama(16, 2, 2)  # to try this file
PROMPT, LENGTH, GROUP, RANK = np.arange(128), 256, 8, 128
ROWS = (1, 8, 48)
PLAIN_STEPS = 4  # of 128, which all cost the same


def build(settings):
    gc.collect()
    torch.cuda.empty_cache()
    config = resolve_without_model(None, nest(STEP | settings))
    return MODEL.carry(config, DEVICE), config


def second_run(work):
    """The seconds that it takes once its kernels are loaded, recorded or compiled."""
    work()
    return timed(work)[0]


def sample(engine, rows):
    prompts = [PROMPT + row // GROUP for row in range(rows)]
    return engine.generate(prompts, [np.random.default_rng(row) for row in range(rows)])


def plain_rollouts(model, mask_id, rows):
    prompts = torch.tensor(PROMPT, device=DEVICE).expand(rows, -1)
    steps = partial(plain.generate, model, prompts, mask_id, LENGTH, 32, 2, 0.9, PLAIN_STEPS)
    return second_run(steps) * LENGTH / 2 / PLAIN_STEPS


def rollouts():
    carry, config = build(CHUNKED | EXACT)
    Replica(carry.policy)
    model = plain.stock(carry.policy)
    baseline = {rows: plain_rollouts(model, carry.policy.mask_id, rows) for rows in ROWS}
    table = [["Plain", *(f"{seconds:.1f} s" for seconds in baseline.values())]]
    del model

    def measure(name, sizes=ROWS, **decode):
        cells = dict.fromkeys(ROWS, "")
        for rows in sizes:
            engine = Engine(carry, config.sampling.model_copy(update=decode))
            seconds = second_run(partial(sample, engine, rows))
            cells[rows] = f"{seconds:.2f} s, {baseline[rows] / seconds:.1f}×"
        table.append([name, *cells.values()])

    measure("Block-causal, with `registers`", graphs=True)
    measure("The same, without graphs", ROWS[:2], graphs=False)
    measure("The same, with graphs and `decode.compile`", graphs=True, compile=True)
    carry, config = build(DUAL)
    Replica(carry.policy)
    measure("Bidirectional, with the `dual` cache", ROWS[:2], graphs=True)
    measure("Bidirectional, with no cache", ROWS[:2], graphs=True, cache="none")
    show(["Rollouts", *(f"{rows} at a time" for rows in ROWS)], table)


def plain_training():
    """The seconds of an RL step's rollouts, of its learning, and of an SFT step."""
    policy = build({})[0].policy
    Replica(policy)
    model, mask_id = plain.stock(policy), policy.mask_id
    del policy
    gc.collect()
    sampling = plain_rollouts(model, mask_id, GROUP)
    add_adapters(model, Lora(rank=RANK))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-6)
    ids = torch.randint(256, (16, len(PROMPT) + LENGTH), device=DEVICE)
    tuning = second_run(partial(plain.fine_tune, model, optimizer, ids, len(PROMPT), mask_id))
    batch = *ids[:GROUP].split([len(PROMPT), LENGTH], 1), torch.randn(GROUP, device=DEVICE)
    learn = partial(plain.learn, model, copy.deepcopy(model), optimizer, *batch, mask_id)
    learn(1)
    return sampling, timed(partial(learn, STEP["rl.updates"]))[0], tuning


def rl_step(settings):
    """A worker's half and then a learner's, with no time for sending the weights."""
    carry, config = build(settings)
    Replica(carry.policy)
    engine = Engine(carry, config.sampling.model_copy(update={"graphs": True}))
    traces = sample(engine, GROUP)
    sampling = timed(partial(sample, engine, GROUP))[0]
    del carry, engine
    carry, config = build(settings | {"lora.rank": RANK, "learner.micro_batch_tokens": 2048})
    learner = with_carry(RlLearner, carry)(config)
    groups = [Group(Task(""), traces, [Grade(n / GROUP, {}, None) for n in range(GROUP)])]
    return sampling, second_run(partial(learner.learn, 0, groups))


def sft_step(settings):
    sizes = {"sft.passes": 1, "lora.rank": RANK, "learner.micro_batch_tokens": 2048}
    carry, config = build(settings | sizes)
    learner = with_carry(OnExamples, carry)(config, EnvHandle.named("generic"), None, SINGLE)
    examples = [random_example(number, len(PROMPT), [LENGTH]) for number in range(16)]
    return second_run(partial(learner.learn, 0, examples))


def training():
    *halves, tuning = plain_training()
    compiled = {"decode.compile": True, "learner.compile": True}
    steps = {
        "Plain": halves,
        "Block-causal, with `registers`": rl_step(CHUNKED | EXACT),
        "The same, compiled": rl_step(CHUNKED | EXACT | compiled),
    }
    rows = [
        [name, *(f"{seconds:.1f}" for seconds in own), f"{sum(halves) / sum(own):.1f}×"]
        for name, own in steps.items()
    ]
    show(["An RL step", "Rollouts, s", "Learning, s", "Speed against plain"], rows)
    tunings = {"Plain": tuning, "Baton": sft_step({}), "Baton, compiled": sft_step(compiled)}
    rows = [[name, f"{own:.2f}", f"{tuning / own:.1f}×"] for name, own in tunings.items()]
    show(["An SFT step", "Seconds", "Speed against plain"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["rollouts", "training"])
    {"rollouts": rollouts, "training": training}[parser.parse_args().part]()
