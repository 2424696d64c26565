"""What an env that takes turns says to the model, and what its rewards are told."""

from dataclasses import replace

from baton.errors import UserError
from baton.plugins import blaming
from baton.task import Task
from baton.trace import Trace
from envs.base import Env


def observation(env: Env, task: Task, replies: list[str]) -> str | None:
    name = f"The env {type(env).__name__}"
    with blaming(name):
        text = env.observe(task, replies)
    if not isinstance(text, str | None):
        raise UserError(f"{name} returned {text!r:.60} from `observe`. Return text, or None.")
    return text and text.encode(errors="replace").decode()  # a tool may cut a character in half


def with_turns(task: Task, trace: Trace) -> Task:
    """The task, with two more columns for the rewards of one of its samples."""
    turns = {"replies": trace.replies, "observations": list(trace.observations.values())}
    return replace(task, columns=task.columns | turns)
