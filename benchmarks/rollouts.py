"""Decoding speed, through `api.load(...).generate`, against the plain loop in the same run."""

from dataclasses import replace
from unittest import mock

import numpy as np
import torch

from baton.carry import History
from baton.model import canvas
from benchmarks import plain
from benchmarks.table import show
from benchmarks.workload import Shape, arguments, limit, load, peak, prompt, ratio, stock, timed

DREAM = (("model_type", "Dream"), ("num_key_value_heads", 1))
FAST_DLLM = (("model_type", "Fast_dLLM_Qwen"), ("num_key_value_heads", 1), ("bd_size", 32))


def plain_seconds(shape, prompts, samples, length=256, steps=None):
    """Every step of the plain loop costs the same, so it may be timed over fewer, and scaled."""
    policy, whole = load(shape).engine.carry.policy, length // 2
    ids = policy.tensor(np.stack([policy.encode_prompt(p) for p in prompts]).repeat(samples, 0))
    model, options = stock(policy.model), (policy.mask_id, length, 32, 2, 0.9)
    plain.generate(model, ids[:1], *options, most_steps=1)
    return timed(lambda: plain.generate(model, ids, *options, steps))[0] * whole / (steps or whole)


def reference(shape):
    prompts = [prompt(128)]
    baseline = plain_seconds(shape, prompts, 8)
    rows = [["plain", f"{baseline:.1f}", "1.0×"]]
    for cache, routine in (
        ("dual", ""),
        ("dual", ", stock products"),
        ("prefix", ""),
        ("none", ""),
    ):
        model = load(shape, cache=cache)
        if routine:
            stock(model.engine.carry.policy.model)
        seconds, _ = timed(lambda m=model: m.generate(*prompts, samples=8), 1 + (cache == "dual"))
        rows.append([f"`{cache}`{routine}", f"{seconds:.1f}", f"{baseline / seconds:.1f}×"])
    show(["Rollouts", "Seconds", "Against plain"], rows)

    model = load(shape, temperature=0)
    policy, (trace,) = model.engine.carry.policy, model.generate(*prompts)
    ids = policy.tensor(trace.prompt[None])
    wanted = plain.generate(stock(policy.model), ids, policy.mask_id, 256, 32, 2, 0)
    same = (wanted[0].cpu().numpy() == trace.ids).sum()
    print(f"\nGreedy tokens that `none` shares with plain: {same} of 256")


def shapes(shape):
    cases = {
        "reference": (shape, 1, 8, 128, 256),
        "one prompt, one sample": (shape, 1, 1, 128, 256),
        "64 prompts, 64 new tokens": (shape, 64, 1, 128, 64),
        "16-token prompt": (shape, 1, 8, 16, 256),
        "1,024-token prompt, 64 new tokens": (shape, 1, 8, 1024, 64),
        "the demo's model, 256 rows of 8 + 32": (Shape(64, 3, 4, 384), 32, 8, 8, 32),
        "vocabulary of 126,464, 64 new tokens": (replace(shape, vocabulary=126464), 1, 8, 128, 64),
        "Dream": (replace(shape, extra=DREAM), 1, 8, 128, 256),
        "Fast-dLLM v2": (replace(shape, extra=FAST_DLLM), 1, 8, 128, 256),
    }
    rows = []
    for name, (size, count, samples, tokens, length) in cases.items():
        prompts = [prompt(tokens, seed) for seed in range(count)]
        model = load(size, cache="dual", chunk_size=length)

        def work(model=model, prompts=prompts, samples=samples):
            return model.generate(*prompts, samples=samples)

        least, (seconds, _) = limit(work), timed(work)
        baseline = plain_seconds(size, prompts, samples, length, steps=2)
        rows.append(
            [name, f"{seconds:.2f}", f"{baseline / seconds:.1f}×", f"{seconds / least:.2f}×"]
        )
    show(["`dual`", "Seconds", "Against plain", "Over its arithmetic"], rows)
    print(f"\nMatrix-multiply peak: {peak() / 1e9:.0f} GFLOP/s")


def lengths(shape):
    def decoding(kind, tokens, runs=1):
        model = load(shape, kind, cache="dual", chunk_size=128, max_chunks=tokens // 128)
        return lambda: [model.generate(prompt(128)) for _ in range(runs)]

    flat = ratio(decoding("registers", 4096), decoding("registers", 256, runs=16), 5)
    rows = [["`registers` over 4,096 tokens, against over 256", f"{flat:.2f}×"]]
    for tokens in (2048, 3584):
        slower = ratio(decoding("context", tokens), decoding("registers", tokens), 1)
        rows.append([f"`context` against `registers`, over {tokens:,}", f"{slower:.1f}×"])
    show(["Time a token", "Ratio"], rows)


@torch.no_grad()
def carries(shape):
    def decoding(kind):
        model = load(shape, kind, cache="dual", chunk_size=64)
        return lambda: model.generate(prompt(128), samples=8)

    def full_pass():
        whole = canvas.Canvas.of(carry.policy, [np.arange(132)] * 8, [ids[:64]] * 8)
        canvas.predict(carry.policy, whole, whole.window)

    carry, ids = load(shape, "registers").engine.carry, np.arange(128)
    write = ratio(lambda: carry.state([History(ids, [ids[:64]])] * 8), full_pass, 50)
    relay = ratio(decoding("relay"), decoding("none"), 15) - 1
    rows = [["a write", f"{write:.2f} full passes"], ["a relay", f"{relay:+.1%}"]]
    show(["Carry", "Overhead"], rows)


def padding(shape):
    """Prompts of 16 to 512 tokens. A random model ends at random, here once in 60 tokens or so."""
    model, counts = load(replace(shape, layers=1), cache="dual", ignore_eos=False), np.zeros(2)
    policy, read = model.engine.carry.policy, canvas.read
    policy.end_ids = list(range(300, 300 + shape.vocabulary // 60))

    def counting(policy, batch, *where, columns, **view):
        counts[:] += (real := batch.positions[:, columns] >= 0).sum(), real.size
        return read(policy, batch, *where, columns=columns, **view)

    sizes = np.random.default_rng(0).integers(16, 513, 64)
    with mock.patch.object(canvas, "read", counting):
        answers = [len(t.ids) for t in model.generate(*map(prompt, sizes), samples=2)]
    live = f"{counts[0] / counts[1]:.1%} of computed positions are live"
    print(f"\nAnswers of {min(answers)} to {max(answers)} tokens: {live}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reference, shapes, lengths, carries, padding)}
    chosen, size = arguments(__doc__, parts)
    for part in chosen:
        part(size)
