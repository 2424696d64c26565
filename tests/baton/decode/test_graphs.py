"""Replayed graphs and compiled layers give what the ordinary pass gives."""

from dataclasses import replace
from functools import partialmethod

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from baton.decode import device
from baton.decode.batch import rounded
from baton.decode.graphs import Graphs
from rl.check import numbers
from tests.support import engine_for, generate, settings

PROMPTS = [np.arange(30, 71), np.arange(70, 105), np.arange(30, 71)]
SIZES = {"chunk_size": 8, "max_chunks": 2, "block_size": 4, "temperature": 1.5, "threshold": 0.3}


@pytest.fixture
def recordings(monkeypatch):
    """A CPU has no graphs. As a graph does, a trace repeats the kernels and none of the Python."""
    made = []

    def record(self, function, inputs):
        made.append(make_fx(lambda: function(**inputs))())
        return made[-1]

    monkeypatch.setattr(Graphs, "record", record)
    monkeypatch.setattr(device, "most_replayed_tokens", lambda policy: 10**6)
    return made


def engines(family, kind, block, cache):
    config = settings(family, carry__kind=kind, causal_block=block, decode=SIZES)
    eager = engine_for(config.updated({"decode.cache": cache, "decode.graphs": False}))
    if "relay" in kind:
        torch.nn.init.ones_(eager.carry.policy.model.model.relay_layer_norm.weight)
    eager.carry.policy.end_ids = list(range(0, 260, 23))
    fixed = eager.settings.model_copy(update={"graphs": True})
    return eager, replace(eager, settings=fixed, device=device.Device())


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert (one.ids.tolist(), one.forward_passes) == (other.ids.tolist(), other.forward_passes)
        for a, b in zip(one.chunks, other.chunks, strict=True):
            np.testing.assert_allclose(a.logprobs, b.logprobs, atol=1e-3)


@pytest.mark.parametrize(("block", "cache"), [(0, "dual"), (4, "none")])
def test_a_replay_equals_the_pass_and_follows_new_weights(block, cache, recordings):
    eager, replaying = engines("llada", "registers+relay", block, cache)
    wanted = generate(eager, PROMPTS)
    assert not recordings
    assert_same(generate(replaying, PROMPTS), wanted)
    count = len(recordings)
    assert_same(generate(replaying, PROMPTS), wanted)
    assert 0 < count == len(recordings) < wanted[0].forward_passes

    eager.carry.policy.model.model.layers[0].mlp.up_proj.weight.data.mul_(-2)
    changed = generate(eager, PROMPTS)
    assert changed[0].ids.tolist() != wanted[0].ids.tolist()
    assert_same(generate(replaying, PROMPTS), changed)


def test_graphs_go_with_the_cache_whose_addresses_they_hold(recordings):
    eager, replaying = engines("llada", "registers", 4, "none")
    for prompts in (PROMPTS, [np.arange(150), *PROMPTS[:2]], PROMPTS):
        assert_same(generate(replaying, prompts), generate(eager, prompts))


def test_the_users_check_fails_on_a_graph_that_ignores_its_inputs(recordings, monkeypatch):
    passed, figures = numbers.replayed(numbers.dense(), {"causal_block": 4}, "cpu")
    assert passed and figures == f"{len(recordings)} recorded, and 100% of traces agree"

    def stale(self, function, inputs):
        result = function(**inputs)
        return lambda: result

    monkeypatch.setattr(Graphs, "record", stale)
    assert recordings and not numbers.replayed(numbers.dense(), {"causal_block": 4}, "cpu")[0]


def test_a_pass_that_is_too_large_to_gain_is_not_padded(recordings, monkeypatch):
    monkeypatch.setattr(device, "most_replayed_tokens", lambda policy: 35)
    generate(engines("llada", "registers", 0, "none")[1], PROMPTS)
    assert not recordings


@given(st.integers(1, 10**6))
def test_a_size_grows_by_under_a_quarter_to_one_of_four_in_its_doubling(size):
    assert size <= rounded(size) < 1.25 * size and rounded(rounded(size)) == rounded(size)
    assert len(bin(rounded(size)).rstrip("0")) <= len("0b111")


def test_compiled_layers_share_their_code_and_change_no_token_or_gradient(monkeypatch):
    captured = []

    def backend(graph, inputs):  # which runs it as it is, and spares the time to generate code
        captured.append(graph)
        return graph

    compile_module = partialmethod(torch.nn.Module.compile, backend=backend)
    monkeypatch.setattr(torch.nn.Module, "compile", compile_module)
    monkeypatch.setattr(numbers, "GRADIENT_ERROR", {"float32": 1e-5})
    layers = 24
    monkeypatch.setattr(numbers, "dense", lambda: numbers.StandIn.llama(16, layers, 2))
    ((_, check),) = numbers.compiled("cpu")
    passed, figures = check()
    assert passed and figures.startswith("100%") and 0 < len(captured) < layers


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
    monkeypatch.setattr(device, "most_replayed_tokens", lambda policy: 10**6)
    monkeypatch.setattr(Graphs, "record", lambda self, run, inputs: lambda: run(**inputs))
    eager, padded = engines(family, kind, block, cache)
    for prompts in (PROMPTS, [np.arange(150)] + PROMPTS * 3 + PROMPTS[:1], PROMPTS[:1]):
        assert_same(generate(padded, prompts), generate(eager, prompts))
