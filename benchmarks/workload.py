"""The speed benchmarks' models, which have random weights, and their clocks."""

import argparse
import contextlib
import io
import json
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode

from baton.config.generation import Scratch
from baton.model import scratch
from baton.model.linear import CpuLinear, speed_up_on_cpu
from baton.model.stock import build_model
from rl import api

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.bfloat16 if DEVICE == "cuda" else torch.float32
FOLDER = tempfile.TemporaryDirectory(prefix="baton-benchmark-")


@dataclass(frozen=True)
class Shape:
    """By default, the reference workload's: LLaDA's proportions at a small size."""

    width: int = 256
    layers: int = 8
    heads: int = 4
    vocabulary: int = 2048
    extra: tuple = ()  # more of config.json, as pairs


REFERENCE = {
    "chunk_size": 256,
    "block_size": 32,
    "tokens_per_step": 2,
    "temperature": 0.9,
    "ignore_eos": True,
}

CHUNKED = {"chunk_size": 64, "max_chunks": 4}
BLOCK = 32


def arguments(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of: {', '.join(parts)}")
    return [parts[name] for name in parser.parse_args().parts]


@cache
def folder(shape):
    """A model folder, as `--model` takes it. Each ASCII character of a prompt is one token."""
    path, tokenizer = Path(tempfile.mkdtemp(dir=FOLDER.name)), scratch.create_tokenizer([])
    size = Scratch(width=shape.width, layers=shape.layers, heads=shape.heads)
    published = scratch.describe(size, tokenizer) | dict(shape.extra)
    published |= {"vocab_size": shape.vocabulary, "max_position_embeddings": 8192}
    torch.manual_seed(0)
    with torch.device(DEVICE):
        save_file(build_model(published).to(DTYPE).state_dict(), path / "model.safetensors")
    (path / "config.json").write_text(json.dumps(published))
    tokenizer.save_pretrained(path)
    return path


def load(shape, kind="none", block=0, lora=0, **decode):
    """`block` is `causal_block`, which a model that was taught it brings along."""
    decode = REFERENCE | {"shift": "model_type" in dict(shape.extra)} | decode
    settings = {"carry": {"kind": kind}, "causal_block": block, "lora": {"rank": lora}}
    with contextlib.redirect_stderr(io.StringIO()):  # which says that it never learned them
        return api.load(folder(shape), decode=decode, **settings)


def with_stock_products(model):
    """As the plain loop and the peers have them."""
    for module in model.engine.carry.policy.model.modules():
        if type(module) is CpuLinear:
            module.__class__ = torch.nn.Linear
    return model


def prompt(tokens, seed=0):
    letters = np.random.default_rng(seed).integers(ord("a"), ord("z") + 1, tokens - 1)
    return "".join(map(chr, letters))  # the chat template adds one token


def timed(work, repeats=1):
    """The shortest of some runs, in seconds, and the last one's result."""
    seconds = []
    for _ in range(repeats):
        began, result = time.perf_counter(), work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    return min(seconds), result


def ratio(work, other, rounds):
    """`work`'s time over `other`'s. A machine's speed drifts, so `other` runs before and after."""
    seconds = np.array([timed(each)[0] for each in [other, work] * rounds + [other]])
    return np.median(2 * seconds[1::2] / (seconds[:-1:2] + seconds[2::2]))


@cache
@torch.no_grad()
def peak():
    """Operations a second in a large product, by the faster of the stock routine and Baton's."""
    size = 8192 if DEVICE == "cuda" else 2048
    layer, x = (
        torch.nn.Linear(size, size, False, DEVICE, DTYPE),
        torch.randn(size, size).to(DEVICE, DTYPE),
    )
    seconds = [timed(lambda: layer(x), 5)[0]]
    if DEVICE == "cpu":
        speed_up_on_cpu(layer)
        seconds.append(timed(lambda: layer(x), 5)[0])
    return 2 * size**3 / min(seconds)


def limit(work):
    """The seconds that `work`'s matrix products, attention's included, would take at the peak."""

    def attention(scale, first):
        return lambda *shapes, **_: scale * np.prod(shapes[first]) * shapes[first + 1][2]

    aten = torch.ops.aten
    formulas = {
        torch.ops.mkldnn._linear_pointwise: lambda x, weight, *_, **__: 2 * np.prod(x) * weight[0],
        aten._scaled_dot_product_flash_attention_for_cpu: attention(4, 0),
        aten._scaled_dot_product_flash_attention_for_cpu_backward: attention(10, 1),
    }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        work()
    return counter.get_total_flops() / peak()
