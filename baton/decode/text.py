"""Tokens for the text that a completion is given: a template to fill in, and observations."""

from functools import lru_cache
from typing import Any

import numpy as np

from baton.config.generation import Decode
from baton.errors import UserError
from baton.model.policy import Policy
from baton.prompts import open_draft, render_prompt
from baton.task import BLANK, Task
from baton.trace import Ids

_REPLY, _OBSERVATION = "\ue000", "\ue001"  # private characters, which no template has


def template_ids(policy: Policy, template: str) -> Ids:
    """With the mask token for each blank."""
    pieces = [np.append(policy.encode(text), policy.mask_id) for text in template.split(BLANK)]
    return np.concatenate(pieces)[:-1]


def encode_template(policy: Policy, task: Task, settings: Decode) -> Ids:
    """The task's template, followed by an end token."""
    ids = template_ids(policy, task.template or "")
    budget = settings.chunk_size * settings.max_chunks
    if len(ids) > budget:
        raise UserError(
            f"{task.origin}: the template has {len(ids)} tokens, and a completion has at most "
            f"{budget}. Raise decode.chunk_size."
        )
    return np.append(ids, policy.end_ids[0])


def encode_observation(policy: Policy, text: str) -> Ids:
    """As a user's turn in the model's chat template. What looks like a special token stays text."""
    before, after = _around_observation(policy.tokenizer)
    backend = policy.tokenizer.backend_tokenizer
    backend.encode_special_tokens = True
    try:
        return np.concatenate([before, policy.encode(text), after])
    finally:
        backend.encode_special_tokens = False


@lru_cache(maxsize=4)
def _around_observation(tokenizer: Any) -> list[Ids]:
    turns = [("user", "."), ("assistant", _REPLY), ("user", _OBSERVATION)]
    rendered = render_prompt(tokenizer, [{"role": role, "content": text} for role, text in turns])
    before, _, after = rendered.partition(_REPLY)[2].partition(_OBSERVATION)
    encoded = tokenizer([before, after], add_special_tokens=False)["input_ids"]
    return [np.array(ids, np.int64) for ids in encoded]


def draft_of(policy: Policy, task: Task) -> str:
    """The tag that the task's prompt leaves open, unless its end could not show in the text."""
    tag = open_draft(task.prompt, render_prompt(policy.tokenizer, task.prompt))
    closing = tag.replace("<", "</")
    return tag if closing in policy.decode(policy.encode(closing)) else ""
