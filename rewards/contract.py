"""Call a reward function as TRL does, and believe nothing that it returns unchecked."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from baton.errors import UserError
from baton.plugins import describe
from baton.prompts import as_messages
from baton.task import Task
from rewards.waiting import finish

Scores = list[float | None]


@dataclass(frozen=True)
class Batch:
    """Completions to score, each with its task."""

    tasks: Sequence[Task]
    texts: Sequence[str]
    ids: Sequence[list[int]]
    step: int = 0
    max_steps: int = 0
    logged: dict[str, float] = field(default_factory=dict)

    def arguments(self, conversational: bool) -> dict[str, Any]:
        """Completions are messages where their prompt is, or where the function needs that."""
        prompts: list[Any] = [task.prompt for task in self.tasks]
        if conversational:
            prompts = list(map(as_messages, prompts))
        completions = [
            text if isinstance(prompt, str) else [{"role": "assistant", "content": text}]
            for prompt, text in zip(prompts, self.texts, strict=True)
        ]
        names = {name for task in self.tasks for name in task.columns}
        columns = {name: [task.columns.get(name) for task in self.tasks] for name in sorted(names)}
        lower_case = {name.lower(): values for name, values in columns.items()}
        return (
            lower_case
            | columns
            | {
                "prompts": prompts,
                "completions": completions,
                "completion_ids": list(self.ids),
                "trainer_state": SimpleNamespace(global_step=self.step, max_steps=self.max_steps),
                "log_metric": lambda name, value: self.logged.update({name: float(value)}),
                "log_extra": lambda column, values: None,
            }
        )


def call(name: str, function: Callable[..., Any], batch: Batch) -> Scores:
    """One score for each completion, or None where the reward does not apply."""
    from_trl = (getattr(function, "__module__", None) or "").startswith("trl.")
    arguments = batch.arguments(conversational=from_trl)
    try:
        result = function(**arguments)
        if inspect.isawaitable(result):
            result = finish(result)
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        hint = " It must accept **kwargs." if "unexpected keyword" in str(error) else ""
        if isinstance(error, KeyError) or "required positional argument" in str(error):
            hint = f" Its keywords are {', '.join(arguments)}."
        raise UserError(f"The reward {name} raised {describe(error)}.{hint}") from error
    return checked(name, result, batch)


def checked(name: str, result: Any, batch: Batch) -> Scores:
    result = result.tolist() if hasattr(result, "tolist") else result
    if not isinstance(result, list | tuple):
        raise UserError(f"The reward {name} returned {result!r:.60}, and must return a list.")
    if len(result) != len(batch.texts):
        raise UserError(
            f"The reward {name} returned {len(result)} scores for {len(batch.texts)} completions."
        )
    return [_score(name, value, task) for value, task in zip(result, batch.tasks, strict=True)]


def _score(name: str, value: Any, task: Task) -> float | None:
    if value is None:
        return None
    try:
        if not isinstance(value, str) and math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    shown = "NaN" if str(value) == "nan" else f"{value!r:.60}"
    raise UserError(
        f"The reward {name} returned {shown} for {task.origin}. "
        "Return a finite number, or None where it does not apply."
    )
