"""On a GPU where there is one. Elsewhere the same runs on the CPU, and on fake CUDA tensors."""

import json
import subprocess
import sys
from contextlib import nullcontext, suppress
from unittest import mock

import numpy as np
import pytest
import torch

from baton.cluster.placement import SINGLE
from baton.decode.engine import Engine
from baton.model.replica import Replica
from baton.train.fake import fake_tensors
from baton.train.memory import FirstStep, Stepped
from rl import rehearsal as rl
from rl.check import numbers
from sft import rehearsal as sft
from tests.support import FAMILIES, IN_PROCESS, MODELS, ROOT, VARIED, command, process, rows

ABSENT = ["ray", "datasets", "trl", "wandb", "pyarrow", "plotly", "math_verify", "tenacity"]
FAKE = "cuda" if torch.backends.cuda.is_built() else "meta"  # a CPU build cannot index fake CUDA
CASES = list(numbers.cases())


def test_the_users_check_passes_without_ray_or_the_data_libraries(on_gpu):
    env, device = on_gpu
    code = f"import sys, runpy; sys.modules.update(dict.fromkeys({ABSENT}))\n"
    code += "runpy.run_module('rl.check', run_name='__main__')"
    parts = ["numbers", "broadcast", *(["speed", "--cpu"] if device == "cpu" else ["graphs"])]
    line = [sys.executable, "-c", code, *parts]
    done = subprocess.run(line, env=env, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "None failed" in done.stdout, done.stdout + done.stderr


def test_the_check_fails_where_the_device_computes_otherwise():
    (name, model, config), carry_of = CASES[6], numbers.carry_of

    def faulty(model, config, device):
        carry = carry_of(model, config, "cpu")
        if device == "faulty":
            carry.policy.model.model.layers[0].self_attn.scaling *= 1.02
        return carry

    with mock.patch.object(numbers, "carry_of", faulty):
        assert not numbers.compare(model, config, "faulty")[0], name
    command("rl.check.__main__").refused("finds no GPU")


def test_a_run_trains_resumes_and_is_evaluated(on_gpu, tmp_path):
    env, device = on_gpu
    line = ["countdown", *IN_PROCESS, "--rewards", VARIED, "--output", tmp_path]
    for steps in (1, 2):
        assert f"Learning on {device}" in process("rl.train", *line, "--steps", steps, env=env).err
    assert all(row["grad_norm"] > 0 for row in rows(tmp_path / "metrics.jsonl"))
    assert json.loads((tmp_path / "summary.json").read_text())["steps"] == 2


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_writes_on_the_gpu_what_it_writes_on_the_cpu(family, on_gpu):
    env, device = on_gpu
    if device == "cpu":
        pytest.skip("there is no GPU")
    line = ["--model", MODELS / family, "--precision", "float32", "--decode.chunk_size", 32]
    line += ["--prompt", "Hi"]
    assert process("rl.generate", *line, env=env).ok().out == command("rl.generate", *line).out


def on_fake_device(model, config, skeleton):
    """Fake tensors refuse to mix devices, as real ones do."""
    with torch.device(FAKE):
        carry = model.carry(config, FAKE, skeleton)
    carry.policy.autocast = nullcontext
    with pytest.raises(RuntimeError, match="device"):
        carry.policy.embed(np.arange(2)) + torch.ones(2, 1)
    return carry


@pytest.mark.parametrize(("name", "model", "config"), CASES[:-1], ids=[c[0] for c in CASES[:-1]])
def test_every_tensor_of_a_step_is_on_the_device(name, model, config):
    skeleton, rng = model.skeleton(1), np.random.default_rng(0)
    with fake_tensors() as host, suppress(Stepped):
        carry = on_fake_device(model, config, skeleton)
        Replica(carry.policy)
        Engine(carry, config.sampling, device=FirstStep()).generate(numbers.PROMPTS, [rng] * 2)
    assert host.reads == 1  # the chunk's state, and nothing inside the step


@pytest.mark.parametrize("stage", [rl, sft], ids=["rl", "sft"])
@pytest.mark.parametrize(("name", "model", "config"), CASES[:-1], ids=[c[0] for c in CASES[:-1]])
def test_every_tensor_of_a_learners_passes_is_on_the_device(name, model, config, stage):
    skeleton = model.skeleton(1)
    with fake_tensors(), torch.no_grad():  # autograd would need a real device
        learner, step = stage.rehearsal(config, on_fake_device(model, config, skeleton), SINGLE, 5)
        losses = []
        learner.policy.tape.backward = losses.append
        learner.optimizer.update = lambda step: {}
        with mock.patch("torch.set_grad_enabled", lambda _: torch.no_grad()):
            step()
    assert losses and all(loss.device.type == FAKE for loss in losses)
