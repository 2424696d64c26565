"""The masked loss on demonstrations that were not trained on, with the prompt in view."""

from collections.abc import Sequence

from baton.carry.base import Carry
from baton.config.schema import Config
from sft.chunked import ChunkLosses, in_batches, mask_chunks
from sft.example import Example


def held_out_losses(carry: Carry, examples: Sequence[Example], config: Config) -> dict[str, float]:
    """Under a carry that writes, also on continuation chunks, with their states and swapped."""
    settings = config.sft.model_copy(update={"hide_prompt": 0})
    chunks, losses = mask_chunks(carry, examples, settings, 0), ChunkLosses(carry, settings)
    batches = in_batches(chunks, carry, config)
    result = {"loss": sum(losses(batch).sum().item() for batch in batches) / len(examples)}

    # In pairs, up to where the shorter ends, so that there is always another state to swap in.
    continuing = sorted((e for e in examples if len(e.chunks) > 1), key=lambda e: len(e.chunks))
    pairs = [continuing[i : i + 2] for i in range(0, len(continuing) - 1, 2)]
    if not (carry.writes and pairs):
        return result
    for swap, name in enumerate(("continuation_loss", "continuation_loss_swapped")):
        total = weight = 0.0
        for pair in pairs:
            losses = ChunkLosses(carry, settings, tamper=lambda x, n=swap: x.roll(n, 0))  # type: ignore[misc]
            chunks = mask_chunks(carry, pair, settings, 0)
            for index in range(1, len(pair[0].chunks)):
                total += losses(chunks[2 * index : 2 * index + 2]).sum().item()
                weight += sum(float(example.weights[index].sum()) for example in pair)
        result[name] = total / (weight or 1)
    return result
