"""What the methods of a user's piece must return: a table of checks for each base class.

A check is given the result, the piece and the arguments. For a wrong result, it says what is due.
"""

from typing import Any

import numpy as np
import torch


def _tensor(result: Any, *shape: int) -> str | None:
    if torch.is_tensor(result) and result.shape == shape:
        return None
    found = list(result.shape) if torch.is_tensor(result) else type(result).__name__
    return f"a tensor of shape {list(shape)}, not {found}"


def _revealed(result: Any, rule: Any, scores: Any, masked: Any, *_: Any) -> str | None:
    if due := _tensor(result, *masked.shape):
        return due
    if result.dtype != torch.bool:
        return f"booleans, not {result.dtype}"
    if (masked.any(1) & ~(result & masked).any(1)).any():
        return "at least one masked position of each row that has any, or decoding would not end"
    return None


def _loss(result: Any, loss: Any, tokens: Any) -> str | None:
    if due := _tensor(result, *tokens.logp_N.shape):
        return f"each token's loss, as {due}"
    if tokens.logp_N.requires_grad and not result.requires_grad:
        return "a loss that has a gradient"
    return None


def _reweighed(result: Any, loss: Any, advantages: np.ndarray) -> str | None:
    fits = np.shape(result) == advantages.shape and np.isfinite(result).all()
    return None if fits else "a finite number for each trace"


def _estimates(result: Any, estimator: Any, chunk: Any, *_: Any) -> str | None:
    if not (isinstance(result, list) and result and all(getattr(e, "views", 0) for e in result)):
        return "a list of at least one Estimate, each with at least one View"
    for view in (view for estimate in result for view in estimate.views):
        arrays = all(isinstance(x, np.ndarray) for x in (view.masked, view.share))
        if not (arrays and view.masked.shape == view.share.shape == chunk.tokens.shape):
            return f"views whose arrays have an entry for each of the {len(chunk.tokens)} tokens"
        if view.masked.dtype != bool:
            return f"views whose `masked` is boolean, not {view.masked.dtype}"
        if view.share[~view.masked].any():
            return "views that give a share only to the tokens that they mask"
    return None


CARRY = {
    "initial": lambda result, carry, rows: _tensor(result, rows, carry.slots, carry.policy.width),
    "write": lambda result, carry, older, *_: _tensor(result, *older.shape),
    "for_task": lambda result, carry, state: _tensor(result, *state.shape),
    "own_losses": lambda result, carry, histories, *_: _tensor(result, len(histories)),
    "relayed": lambda result, carry, hidden: _tensor(result, *hidden.shape),
    "in_view": None,
}
RULE = {
    "score": lambda result, rule, draw: _tensor(result, *draw.tokens_N.shape),
    "order": lambda result, rule, scores, *_: _tensor(result, *scores.shape),
    "reveal": _revealed,
}
LOSS = {
    "__call__": _loss,
    "reweigh": _reweighed,
    "clipped": lambda result, loss, tokens: _tensor(result, *tokens.logp_N.shape),
}
ESTIMATOR = {
    "estimates": _estimates,
    "kl": lambda result, estimator, log_ratio, *_: _tensor(result, *log_ratio.shape),
    "prompt": None,
}
