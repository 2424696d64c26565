"""A model with a real one's shapes and random weights, for measuring without a download."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from baton.carry.base import Carry
from baton.carry.load import make_carry
from baton.config.generation import Scratch
from baton.config.schema import Config
from baton.formats import Json
from baton.model import scratch, stock
from baton.model.families import family_of
from baton.model.load import policy_of
from baton.model.policy import layers_of
from baton.train.learner import Learner

LARGE = 2**22  # numbers; matrices of this size share their values, or drawing them takes minutes


@dataclass(frozen=True)
class StandIn:
    published: Json  # config.json
    tokenizer: Any

    @classmethod
    def llama(cls, width: int, layers: int, heads: int, **more: Any) -> "StandIn":
        """With LLaDA's proportions. `more` is of config.json."""
        tokenizer = scratch.create_tokenizer(())
        size = Scratch(width=width, layers=layers, heads=heads)
        return cls(scratch.describe(size, tokenizer) | more, tokenizer)

    @classmethod
    def llada_8b(cls) -> "StandIn":
        return cls.llama(4096, 32, 32, vocab_size=126464)

    @classmethod
    def llada2(cls, **more: Any) -> "StandIn":
        """LLaDA2.0-mini's sizes, unless `more` gives others."""
        small = cls.llama(2048, 20, 16, num_key_value_heads=4, head_dim=128, vocab_size=157184)
        mixture = {
            "model_type": "llada2_moe",
            "architectures": None,
            "intermediate_size": 5120,
            "first_k_dense_replace": 1,
            "moe_intermediate_size": 512,
            "num_experts": 256,
            "num_experts_per_tok": 8,
            "num_shared_experts": 1,
            "n_group": 8,
            "topk_group": 4,
            "partial_rotary_factor": 0.5,
        }
        return cls(small.published | mixture | more, small.tokenizer)

    @property
    def layers(self) -> int:
        return stock.stock_config(self.published).num_hidden_layers

    def skeleton(self, layers: int | None = None) -> Any:
        """The model without weights, and with only its first `layers`."""
        model = stock.empty_model(self.published)
        if layers:
            first = layers_of(model)[0]
            (stack,) = (m for m in model.modules() if isinstance(m, nn.ModuleList) and first in m)
            del stack[layers:]
            model.config.num_hidden_layers = len(stack)
        return model

    def carry(self, config: Config, device: str, skeleton: Any = None) -> Carry:
        """As `read_carry` gives it: on the host, and the same for the same settings."""
        model, family = skeleton or self.skeleton(), family_of(dict(self.published))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            shared = cache(_random)
            once = dict(model.named_parameters())  # those that are tied have one name here
            tied = dict(model.named_parameters(remove_duplicate=False)).keys() - once.keys()
            shapes = {k: tensor.shape for k, tensor in model.state_dict().items() if k not in tied}
            drawn = {k: (shared if s.numel() >= LARGE else _random)(s) for k, s in shapes.items()}
            stock.assign(model, drawn, Path("a stand-in"))
            policy = policy_of(model, self.tokenizer, family, config, device)
        return make_carry(policy, config)


def _random(shape: torch.Size) -> Tensor:
    return torch.ones(shape) if len(shape) < 2 else torch.randn(shape) * shape[-1] ** -0.5


def with_carry[L: Learner](learner: type[L], carry: Carry) -> type[L]:
    """The learner's class, made to train `carry` instead of reading one."""
    return type(learner.__name__, (learner,), {"read_carry": lambda *_: carry})
