"""Decoding speed, through `api.load(...).generate`, against the plain loop in the same run."""

from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np

from baton.decode.batch import Pass
from benchmarks import plain
from benchmarks.table import show
from benchmarks.workload import (
    BLOCK,
    CHUNKED,
    Shape,
    arguments,
    limit,
    load,
    peak,
    prompt,
    ratio,
    timed,
    with_stock_products,
)


def family(model_type, architecture, **more):
    published = {"model_type": model_type, "architectures": (architecture,), **more}
    return (*published.items(), ("num_key_value_heads", 1), ("head_dim", 64))


DREAM = family("Dream", "DreamModel")
FAST_DLLM = family("Fast_dLLM_Qwen", "Fast_dLLM_QwenForCausalLM", bd_size=32)
SDAR = family("sdar", "SDARForCausalLM", block_size=32)


def plain_seconds(shape, prompts, samples, length=256, steps=None):
    """Every step of the plain loop costs the same, so it may be timed over fewer, and scaled."""
    policy, whole = load(shape).engine.carry.policy, length // 2
    ids = policy.tensor(np.stack([policy.encode_prompt(p) for p in prompts]).repeat(samples, 0))
    model, options = plain.stock(policy), (policy.mask_id, length, 32, 2, 0.9)
    plain.generate(model, ids[:1], *options, most_steps=1)
    return timed(lambda: plain.generate(model, ids, *options, steps))[0] * whole / (steps or whole)


def exact(shape, **options):
    """Registers, in four chunks of 64, under block-causal attention."""
    return load(shape, "registers", BLOCK, **CHUNKED | options)


def group(model, text=None):
    return partial(model.generate, text or prompt(128), samples=8)


def reference(shape):
    baseline = plain_seconds(shape, [prompt(128)], 8)
    rows = [["plain", "yes", f"{baseline:.1f}", "1.0×"]]
    for name, is_exact, model, repeats in (
        ("block-causal, `registers`", "yes", exact(shape), 3),
        ("the same, with stock products", "yes", with_stock_products(exact(shape)), 3),
        ("bidirectional, `dual` cache", "no", load(shape, cache="dual"), 2),
        ("bidirectional, `prefix` cache", "no", load(shape, cache="prefix"), 1),
        ("bidirectional, no cache", "yes", load(shape), 1),
    ):
        seconds, _ = timed(group(model), repeats)
        rows.append([name, is_exact, f"{seconds:.1f}", f"{baseline / seconds:.1f}×"])
    show(["Rollouts", "Exact", "Seconds", "Speed against plain"], rows)

    model = load(shape, temperature=0)
    policy, (trace,) = model.engine.carry.policy, model.generate(prompt(128))
    ids = policy.tensor(trace.prompt[None])
    wanted = plain.generate(plain.stock(policy), ids, policy.mask_id, 256, 32, 2, 0)
    same = (wanted[0].cpu().numpy() == trace.ids).sum()
    print(f"\nGreedy tokens that bidirectional decoding shares with plain: {same} of 256")


def shapes(shape):
    cases = {
        "one prompt, one sample": (shape, 1, 1, 128, 256),
        "64 prompts, 64 new tokens": (shape, 64, 1, 128, 64),
        "16-token prompt": (shape, 1, 8, 16, 256),
        "1,024-token prompt, 64 new tokens": (shape, 1, 8, 1024, 64),
        "the demo's model, 256 rows of 8 + 32": (Shape(64, 3, 4, 384), 32, 8, 8, 32),
        "vocabulary of 126,464, 64 new tokens": (replace(shape, vocabulary=126464), 1, 8, 128, 64),
        "Dream": (replace(shape, extra=DREAM), 1, 8, 128, 256),
        "Fast-dLLM v2": (replace(shape, extra=FAST_DLLM), 1, 8, 128, 256),
        "SDAR": (replace(shape, extra=SDAR), 1, 8, 128, 256),
    }
    rows = []
    for name, (size, count, samples, tokens, length) in cases.items():
        prompts = [prompt(tokens, seed) for seed in range(count)]
        model = exact(size, chunk_size=min(length, 64), max_chunks=-(-length // 64))

        def work(model=model, prompts=prompts, samples=samples):
            return model.generate(*prompts, samples=samples)

        least, (seconds, _) = limit(work), timed(work)
        baseline = plain_seconds(size, prompts, samples, length, steps=2)
        rows.append(
            [name, f"{seconds:.2f}", f"{baseline / seconds:.1f}×", f"{seconds / least:.2f}×"]
        )
    show(["Workload", "Seconds", "Speed against plain", "Time over its arithmetic"], rows)
    print(f"\nMatrix-multiply peak: {peak() / 1e9:.0f} GFLOP/s")


def lengths(shape):
    def decoding(kind, tokens, runs=1):
        model = load(shape, kind, BLOCK, chunk_size=128, max_chunks=tokens // 128)
        return lambda: [model.generate(prompt(128)) for _ in range(runs)]

    flat = ratio(decoding("registers", 4096), decoding("registers", 256, runs=16), 1)
    rows = [["`registers` over 4,096 tokens, against over 256", f"{flat:.2f}×"]]
    for tokens in (2048, 3584):
        slower = ratio(decoding("context", tokens), decoding("registers", tokens), 1)
        rows.append([f"`context` against `registers`, over {tokens:,}", f"{slower:.1f}×"])
    show(["Time a token", "Ratio"], rows)


def overheads(shape):
    def decoding(kind="none", lora=0):
        return group(load(shape, kind, BLOCK, lora, chunk_size=32, max_chunks=2))

    rows = [
        ["LoRA of rank 16", ratio(decoding(lora=16), decoding(), 9)],
        ["`registers`, against `text`", ratio(decoding("registers"), decoding("text"), 9)],
        ["`relay`, against `context`", ratio(decoding("relay"), decoding("context"), 9)],
    ]
    show(["Feature", "Extra time"], [[name, f"{x - 1:+.1%}"] for name, x in rows])


def padding(shape):
    """Prompts of 16 to 512 tokens. A random model ends at random, here once in 60 tokens or so."""
    model = exact(replace(shape, layers=1), threshold=0.002, tokens_per_step=None, ignore_eos=False)
    model.engine.carry.policy.end_ids = list(range(300, 300 + shape.vocabulary // 60))
    counts, build = np.zeros(3), Pass.batch

    def counting(one_pass, *arguments):
        batch = build(one_pass, *arguments)
        counts[:] += (
            one_pass.computed_RQ.sum(),
            len(batch.ids_N),
            batch.sequences.count * one_pass.width,
        )
        return batch

    sizes = np.random.default_rng(0).integers(16, 513, 64)
    with mock.patch.object(Pass, "batch", counting):
        answers = [len(t.ids) for t in model.generate(*map(prompt, sizes), samples=2)]
    print(f"\nAnswers of {min(answers)} to {max(answers)} tokens, under a threshold:")
    print(f"{counts[0] / counts[1]:.1%} of computed positions are live,")
    print(f"and {counts[0] / counts[2]:.1%} of attention's queries")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reference, shapes, lengths, overheads, padding)}
    for part in arguments(__doc__, parts):
        part(Shape())
