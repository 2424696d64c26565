"""The step is captured whole, for few shapes, and gives what the eager one gives."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from baton.decode import device
from tests.support import engine_for, generate, settings

PROMPTS = [np.arange(30, 71), np.arange(70, 105), np.arange(30, 71)]
SIZES = {"chunk_size": 8, "max_chunks": 2, "block_size": 4, "temperature": 1.5, "threshold": 0.3}


@pytest.fixture
def graphs(monkeypatch):
    """Each graph that is captured. It runs as it is, which spares the time to generate code."""
    captured = []

    def backend(graph, inputs):
        captured.append(graph)
        return graph

    torch.compiler.reset()
    monkeypatch.setattr(device, "compile_step", partial(device.compile_step, backend))
    return captured


def engines(family, kind, block, cache, **more):
    config = settings(family, carry__kind=kind, causal_block=block, decode=SIZES, **more)
    eager = engine_for(config.updated({"decode.cache": cache}))
    if "relay" in kind:
        torch.nn.init.ones_(eager.carry.policy.model.model.relay_layer_norm.weight)
    eager.carry.policy.end_ids = list(range(0, 260, 23))
    fixed = eager.settings.model_copy(update={"compile": True})
    return eager, replace(eager, settings=fixed, device=device.Device())


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert (one.ids.tolist(), one.forward_passes) == (other.ids.tolist(), other.forward_passes)
        for a, b in zip(one.chunks, other.chunks, strict=True):
            np.testing.assert_allclose(a.logprobs, b.logprobs, atol=1e-3)


@pytest.mark.parametrize(
    ("family", "kind", "block", "cache"),
    [
        ("llada", "registers+relay", 0, "dual"),
        ("llada", "registers+relay", 4, "none"),
        ("llada2", "context", 0, "none"),
    ],
)
def test_the_compiled_step_equals_the_eager_one(family, kind, block, cache, graphs):
    eager, compiled = engines(family, kind, block, cache, learner__checkpoint_activations=True)
    assert_same(generate(compiled, PROMPTS), generate(eager, PROMPTS))
    count = len(graphs)
    assert 0 < count <= 4

    eager.carry.policy.model.lm_head.weight.data.mul_(0.5)  # as a new weight version does
    others = [prompt[1:] + 1 for prompt in PROMPTS]
    assert_same(generate(compiled, others), generate(eager, others))
    assert len(graphs) == count


@pytest.mark.parametrize("cache", ["none", "prefix", "dual"])
@pytest.mark.parametrize(
    ("family", "kind", "block"),
    [
        ("llada", "text", 0),
        ("dream", "registers+relay", 0),
        ("dream", "registers", 4),
        ("fast-dllm-v2", "relay", 0),
        ("sdar", "memory", 4),
    ],
)
def test_padding_to_fixed_shapes_changes_nothing(family, kind, block, cache, monkeypatch):
    monkeypatch.setattr(device, "compile_step", lambda: device.step)
    eager, padded = engines(family, kind, block, cache)
    for prompts in (PROMPTS, [np.arange(150)] + PROMPTS * 2, PROMPTS[:1]):
        assert_same(generate(padded, prompts), generate(eager, prompts))
