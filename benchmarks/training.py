"""Training speed and memory, through `api.train` and `api.fine_tune`, against plain loops."""

import copy
import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch.profiler import profile

from baton.config.layering import nest
from baton.decode.engine import Engine
from baton.resolve import resolve
from baton.task import Grade, Group, Task
from benchmarks import plain
from benchmarks.rollouts import plain_seconds
from benchmarks.table import show
from benchmarks.workload import (
    BLOCK,
    DEVICE,
    FOLDER,
    REFERENCE,
    Shape,
    arguments,
    folder,
    limit,
    load,
    prompt,
    timed,
)
from rl import api
from rl.learner import RlLearner

STEP = {f"decode.{name}": value for name, value in REFERENCE.items()} | {
    "decode.shift": False,
    "rl.tasks_per_step": 1,
    "rl.group_size": 8,
    "rl.updates": 8,
    "eval.examples": 1,
}
CHUNKED = {"carry.kind": "registers", "decode.chunk_size": 64, "decode.max_chunks": 4}
EXACT, DUAL = {"causal_block": BLOCK}, {"decode.cache": "dual"}


def varied(completion_ids, **_):
    return [sum(ids) % 97 / 97 for ids in completion_ids]


def model_settings(shape):
    return {"model": str(folder(shape))}


def data(rows):
    path = Path(tempfile.mkdtemp(dir=FOLDER.name), "data.jsonl")
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def step_times(command, recipe="generic", **settings):
    """The seconds of a run's steps after its first, as `metrics.jsonl` has them."""
    output = Path(tempfile.mkdtemp(dir=FOLDER.name))
    command(recipe, output=output, **settings)
    lines = (output / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["seconds"] for line in lines[1:]]


def plain_model(shape):
    policy = load(shape).engine.carry.policy
    return plain.stock(policy), policy


def plain_learning(shape, updates=8):
    model, policy = plain_model(shape)
    ids = torch.randint(256, (8, 384), device=DEVICE)
    fixed = model, copy.deepcopy(model), torch.optim.AdamW(model.parameters(), 3e-6)
    batch = ids[:1, :128].expand(8, -1), ids[:, 128:], torch.randn(8, device=DEVICE)
    return lambda: plain.learn(*fixed, *batch, policy.mask_id, updates)


def one_step(shape, settings):
    """The two halves of an RL step, in this process."""
    config = resolve(None, nest(STEP | settings | model_settings(shape)))
    learner = RlLearner(config)

    def sample():
        rngs = [np.random.default_rng(seed) for seed in range(8)]
        traces = Engine(learner.carry, config.sampling).generate([np.arange(128)] * 8, rngs)
        return [Group(Task(""), traces, [Grade(n / 8, {}, None) for n in range(8)])]

    return sample, lambda groups: learner.learn(0, groups)


def rl_step(shape):
    learning, _ = timed(plain_learning(shape))
    baseline = plain_seconds(shape, [prompt(128)], 8, steps=32) + learning
    rows = [["plain rollouts and learning", f"{baseline:.1f}", "1.0×", ""]]
    tasks = data({"prompt": prompt(128, seed)} for seed in range(20))
    for name, settings in (
        ("block-causal, `registers`", CHUNKED | EXACT),
        ("bidirectional, `registers`, `dual` cache", CHUNKED | DUAL),
        ("bidirectional, no carry, `dual` cache", DUAL),
    ):
        run = STEP | settings | model_settings(shape) | {"rl.data": tasks, "rl.steps": 3}
        seconds = median(step_times(api.train, rewards=[varied], **run))
        sample, learn = one_step(shape, settings)
        least = limit(lambda sample=sample, learn=learn: learn(sample()))
        rows.append(
            [name, f"{seconds:.1f}", f"{baseline / seconds:.1f}×", f"{seconds / least:.2f}×"]
        )
    show(["An RL step on Ray", "Seconds", "Speed against plain", "Time over its arithmetic"], rows)


def sft_step(shape):
    """Sixteen demonstrations of 128 + 256 tokens, each masked once."""
    (model, policy), ids = plain_model(shape), torch.randint(256, (16, 384), device=DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5)
    baseline, _ = timed(lambda: plain.fine_tune(model, optimizer, ids, 128, policy.mask_id), 3)
    shown = data({"prompt": prompt(128, n), "completion": prompt(256, n)} for n in range(80))
    settings = {"sft.data": [shown], "sft.passes": 1, "sft.steps": 4, "decode.shift": False}
    seconds = median(
        step_times(api.fine_tune, eval={"examples": 1}, **model_settings(shape) | settings)
    )
    rows = [
        ["plain", f"{baseline:.2f}", "1.0×"],
        ["Baton", f"{seconds:.2f}", f"{baseline / seconds:.1f}×"],
    ]
    show(["An SFT step", "Seconds", "Speed against plain"], rows)


def peak_megabytes(work):
    """The most that torch has allocated during `work`, over what it held before."""
    if DEVICE == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before, _ = torch.cuda.memory_allocated(), work()
        return f"{(torch.cuda.max_memory_allocated() - before) / 2**20:,.0f}"
    with profile(profile_memory=True) as profiler:
        work()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    sizes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return f"{np.cumsum(sizes).max() / 2**20:,.0f}"


def memory(shape):
    rows, quick = [], {"rl.updates": 1, "decode.tokens_per_step": 32}
    for chunks in (2, 4, 16):
        sample, learn = one_step(shape, CHUNKED | EXACT | quick | {"decode.max_chunks": chunks})
        groups = sample()
        rows.append([f"learner, {chunks} chunks of 64", peak_megabytes(partial(learn, groups))])
    large = replace(shape, vocabulary=126464)
    sample, learn = one_step(large, quick)
    groups = sample()
    rows.append(["learner, vocabulary of 126,464", peak_megabytes(lambda: learn(groups))])
    rows.append(["plain learner, the same", peak_megabytes(plain_learning(large, updates=1))])
    for tokens in (256, 4096):
        sizes = {"chunk_size": 128, "max_chunks": tokens // 128, "tokens_per_step": 16}
        model = load(shape, "registers", BLOCK, **sizes)
        rows.append(
            [
                f"decoding {tokens:,} tokens with `registers`",
                peak_megabytes(lambda m=model: m.generate(prompt(128))),
            ]
        )
    show(["Peak memory, beyond the weights", "MB"], rows)


if __name__ == "__main__":
    for part in arguments(__doc__, {"rl": rl_step, "sft": sft_step, "memory": memory}):
        part(Shape())
