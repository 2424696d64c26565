"""LLaDA2.0: a mixture of experts, stock Glm4Moe, that is causal between blocks of 32.

Its checkpoints fuse q, k and v by rows, and store the experts one by one.
"""

from baton.formats import Json
from baton.model.families.base import Family, Tensors

LAYER = {
    "attention.query_key_value": "self_attn.qkv_proj",  # until it is split
    "attention.dense": "self_attn.o_proj",
    "attention.query_layernorm": "self_attn.q_norm",
    "attention.key_layernorm": "self_attn.k_norm",
    "mlp.gate.expert_bias": "mlp.gate.e_score_correction_bias",
}
PROJECTIONS = (".q_proj.", ".k_proj.", ".v_proj.")


class Llada2(Family):
    stock = {"llada2_moe": "Glm4MoeForCausalLM"}
    architectures = ("LLaDA2MoeModelLM",)
    mask_token = "<|mask|>"
    decode = {"threshold": 0.95}
    names = {"model.word_embeddings": "model.embed_tokens"} | {
        f"model.layers.{{}}.{k}": f"model.layers.{{}}.{v}" for k, v in LAYER.items()
    }

    @property
    def block(self) -> int:
        return super().block or 32

    def check(self) -> None:
        self.require(score_function="sigmoid", norm_head=False, use_sliding_window=False)
        self.require(use_bias=False, use_qkv_bias=False, using_split_qkv_in_self_attention=False)
        self.require(use_rmsnorm=True, norm_softmax=False, norm_topk_prob=True)
        share = self.published.get("partial_rotary_factor", 0.5)
        rotary = share * self.published.get("head_dim", 0)
        self.require(moe_router_enable_expert_bias=True, rotary_dim=rotary)

    def stock_settings(self) -> Json:
        return self.published | {
            "n_routed_experts": self.published["num_experts"],
            "n_shared_experts": self.published["num_shared_experts"],
            "use_qk_norm": self.published.get("use_qk_norm", True),
            "sliding_window": None,
        }

    def to_stock(self, tensors: Tensors) -> Tensors:
        import torch

        config, tensors = self.published, super().to_stock(tensors)
        heads = [config["num_attention_heads"], *[config["num_key_value_heads"]] * 2]
        for name in [name for name in tensors if ".qkv_proj." in name]:
            fused = tensors.pop(name)
            rows = [count * config["head_dim"] for count in heads]
            parts = fused.chunk(3) if ".lora_A." in name else fused.split(rows)
            if ".lora_B." in name:
                parts = tuple(part.chunk(3, 1)[index] for index, part in enumerate(parts))
            for projection, part in zip(PROJECTIONS, parts, strict=True):
                tensors[name.replace(".qkv_proj.", projection)] = part

        first = "experts.0.down_proj.weight"
        for experts in [k.replace(first, "experts.") for k in tensors if k.endswith(first)]:
            gate, up, down = (
                torch.stack(
                    [
                        tensors.pop(f"{experts}{n}.{kind}.weight")
                        for n in range(config["num_experts"])
                    ]
                )
                for kind in ("gate_proj", "up_proj", "down_proj")
            )
            tensors[experts + "gate_up_proj"] = torch.cat([gate, up], dim=1)
            tensors[experts + "down_proj"] = down
        return tensors

    def to_published(self, tensors: Tensors) -> Tensors:
        import torch

        tensors = dict(tensors)
        for name in [name for name in tensors if ".q_proj." in name]:
            parts = [tensors.pop(name.replace(".q_proj.", kind)) for kind in PROJECTIONS]
            # Three adapters side by side are one adapter of three times their rank.
            fused = torch.block_diag(*parts) if ".lora_B." in name else torch.cat(parts)
            tensors[name.replace(".q_proj.", ".qkv_proj.")] = fused

        both = "gate_up_proj"
        for experts in [name.removesuffix(both) for name in tensors if name.endswith(both)]:
            gate, up = tensors.pop(experts + both).chunk(2, dim=1)
            stacks = {
                "gate_proj": gate,
                "up_proj": up,
                "down_proj": tensors.pop(experts + "down_proj"),
            }
            for kind, stack in stacks.items():
                tensors |= {f"{experts}{n}.{kind}.weight": x.clone() for n, x in enumerate(stack)}
        return super().to_published(tensors)
