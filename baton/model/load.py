"""From settings to a policy: read or create the model, and fit it for its carry and training."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import nn

from baton.config.schema import Config
from baton.errors import UserError
from baton.formats import Json
from baton.model import lora, scratch, stock
from baton.model.attention import attend
from baton.model.card import locate, read_card
from baton.model.families import Family, family_of
from baton.model.last_layer import LastLayer
from baton.model.layout import AlignedBlocks, BlockCausal, Layout
from baton.model.linear import speed_up_on_cpu
from baton.model.policy import Policy, layers_of
from baton.model.save import CARRY_FILE
from baton.model.weights import read_tensors, read_weights

# The tokenizer, and what the publishers' own tools need. Their code is copied, and never run.
COMPANIONS = ("*token*.json", "vocab.json", "merges.txt", "*.jinja", "generation_*.json", "*.py")


def describe(config: Config, words: Sequence[str] = ()) -> tuple[Json, Any]:
    """The model's config.json and its tokenizer. `words` are for a new tokenizer."""
    transformers.logging.set_verbosity_error()
    if config.model is None:
        tokenizer = scratch.create_tokenizer(words)
        return scratch.describe(config.scratch, tokenizer), tokenizer
    folder = locate(config.model, ["*.json", *COMPANIONS])
    card = read_card(str(folder))
    return card.published, stock.read_tokenizer(folder, card.family)


def read_policy(config: Config, words: Sequence[str] = (), device: str | None = None) -> Policy:
    """The same settings give the same policy in any process. Its weights are yet to be placed."""
    published, tokenizer = describe(config, words)
    family = family_of(published)
    folder = locate(config.model, ["*.json", "*.safetensors"]) if config.model else None
    as_published = folder and family.is_diffusion  # or the tokenizer is about to change
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        if folder:
            model = stock.empty_model(published)
            stock.assign(model, read_weights(folder, family), folder)
        else:
            model = scratch.create_model(published, tokenizer)
        policy = policy_of(model, tokenizer, family, config, device)
    if folder is None:
        policy.from_scratch = True
        return policy

    if config.lora.rank and (adapter := lora.read_adapter(folder, family)):
        stock.assign(model, model.state_dict() | adapter, folder)
    if (folder / CARRY_FILE).exists():
        policy.stored_carry = read_tensors(folder / CARRY_FILE)
    if as_published:
        policy.companions = {p.name: p.read_bytes() for x in COMPANIONS for p in folder.glob(x)}
    policy.from_scratch = read_card(str(folder)).saved.get("from_scratch", False)
    return policy


def policy_of(
    model: Any, tokenizer: Any, family: Family, config: Config, device: str | None = None
) -> Policy:
    if not family.is_diffusion:
        family.adapt(model, tokenizer)
    if config.lora.rank:
        lora.add_adapters(model, config.lora)
    if (mask_id := family.published.get("mask_token_id")) is None:
        mask_id = tokenizer.get_added_vocab().get(family.mask_token)
    if mask_id is None:
        raise UserError(f"{config.model} names no mask token, in its config or its tokenizer.")
    where = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    precision = config.precision or ("bf16" if where.type == "cuda" else "float32")
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    layout, shift = _layout(config, family), bool(config.decode.shift)
    return Policy(model, tokenizer, family, layout, mask_id, shift, where, dtype)


def _layout(config: Config, family: Family) -> Layout:
    if config.causal_block and config.aligned_blocks:
        family.published["bd_size"] = config.causal_block
    elif config.causal_block:
        return BlockCausal(config.causal_block, prompt_block=family.block)
    return AlignedBlocks(family.block) if family.block else Layout()


def place(policy: Policy, module: nn.Module, training: bool) -> None:
    """Move some of the policy to its device.

    Matrices that no optimiser here will update are held in its `dtype`, and the rest in float32.
    """
    for parameter in module.parameters():
        exact = parameter.ndim < 2 or (training and parameter.requires_grad)
        dtype = torch.float32 if exact else policy.dtype
        parameter.data = parameter.data.to(policy.device, dtype, copy=True)
    module.to(policy.device)


def checkpoint_activations(model: Any) -> None:
    renamed = getattr(model, "activation_checkpointing_enable", None)  # 5.17 has the older name
    options = {"use_reentrant": False, "preserve_rng_state": False}
    if renamed:
        renamed(activation_checkpointing_kwargs=options)
    else:
        model.gradient_checkpointing_enable(options)
    for layer in layers_of(model):
        layer.training = True  # for the layer alone, so that dropout stays off


def compile_layers(model: Any) -> None:
    """The layers share their compiled code, which serves any number of tokens.

    Attention stays outside it, as its shapes keep changing, and so does the last layer's shortcut.
    """
    transformers.AttentionInterface.register("baton", torch.compiler.disable(attend))
    for layer in layers_of(model)[:-1]:
        for part in layer.children():  # in a checkpointed layer as a whole, nothing would compile
            part.compile(dynamic=True)


def take_shortcuts(policy: Policy) -> None:
    """Once the model's modules are final."""
    LastLayer(layers_of(policy.model)[-1])
    if policy.device.type == "cpu" and policy.dtype == torch.float32:
        policy.builds_kernels = speed_up_on_cpu(policy.model)
