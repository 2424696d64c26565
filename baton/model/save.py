"""Write a model folder in its family's published layout, with the settings that it brings along."""

import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

from baton.config.schema import Config
from baton.formats import FORMAT, Json, read_json
from baton.model.card import SETTINGS_FILE
from baton.model.families.autoregressive import Autoregressive
from baton.model.families.base import Tensors
from baton.model.lora import save_adapter
from baton.model.policy import CARRY, Policy
from baton.model.weights import write_weights

CARRY_FILE = "carry.safetensors"
NOT_BROUGHT = {"batch_tokens", "ignore_eos", "graphs", "compile"}  # they say how it was run


def save_policy(
    policy: Policy,
    folder: Path,
    config: Config,
    stop: str,
    tensors: Iterable[tuple[str, Tensor]],
    base: Path | None = None,
) -> None:
    """`tensors` are `policy.tensors()`, on the host, and may arrive one at a time.

    With `base`, a saved model that has the same frozen weights, those may be left out.
    """
    folder.mkdir(parents=True, exist_ok=True)
    trainable = policy.trainable()
    has_adapter = any(".lora_" in name for name in trainable)
    adapter: Tensors = {}
    carried: Tensors = {}
    published = dict(policy.published)

    def model_weights() -> Iterator[tuple[str, Tensor]]:
        for name, tensor in tensors:
            if name.startswith(CARRY):
                carried[name.removeprefix(CARRY)] = tensor
                continue
            if has_adapter and name in trainable:
                adapter[name] = tensor
            if ".lora_" not in name:
                if tensor.ndim > 1:
                    published.update(
                        _dtype_keys(published, str(tensor.dtype).removeprefix("torch."))
                    )
                yield name.replace(".base_layer", ""), tensor

    if base:
        list(model_weights())
        published = read_json(base / "config.json")
        for path in base.glob("model*.safetensors*"):
            _share(path, folder / path.name)
    else:
        write_weights(folder, policy.family, model_weights())
    if adapter:
        save_adapter(folder, adapter, policy.family, config.lora)
    if carried:
        save_file(carried, folder / CARRY_FILE)
    for name, original in policy.companions.items():
        (folder / name).write_bytes(original)
    if not policy.companions:
        policy.tokenizer.save_pretrained(folder)

    if isinstance(policy.family, Autoregressive):
        published["is_causal"] = False  # or stock transformers would hide each token's right
    settings = {
        "format": FORMAT,
        "from_scratch": policy.from_scratch,
        "stop": stop,
        "causal_block": config.causal_block,
        "aligned_blocks": config.aligned_blocks,
        "carry": config.carry.model_dump(),
        "decode": config.decode.model_dump(exclude=NOT_BROUGHT),
    } | ({"lora": config.lora.model_dump()} if adapter else {})
    for name, content in (("config.json", published), (SETTINGS_FILE, settings)):
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")


def _dtype_keys(published: Json, dtype: str) -> Json:
    return dict.fromkeys({"torch_dtype", "dtype"} & published.keys() or {"dtype"}, dtype)


def _share(original: Path, path: Path) -> None:
    try:
        path.hardlink_to(original)
    except OSError:  # a mounted bucket has no hard links
        shutil.copyfile(original, path)
