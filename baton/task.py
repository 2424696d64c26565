"""Tasks and their graded samples: the values that envs and the training loops exchange."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from baton.trace import Trace

GENERATED = "a generated task"

Row = dict[str, Any]  # of a data set, by column
# A `role` and its `content`, which is text. An assistant's may have `tool_calls`, and a prompt's
# first may have `tools`: the definitions of the tools that the conversation can call.
Message = dict[str, Any]
Prompt = str | list[Message]  # text is one message from the user
BLANK = "<|mask|>"  # in a template, for each token that the model fills in


@dataclass(frozen=True)
class Task:
    """One problem: a prompt, and the columns that its rewards need."""

    prompt: Prompt
    columns: dict[str, Any] = field(default_factory=dict)
    origin: str = field(default=GENERATED, compare=False)
    template: str | None = field(default=None, kw_only=True)  # a completion with blanks to fill in
    source: str | None = field(default=None, kw_only=True, compare=False)  # if there are several


@dataclass(frozen=True)
class Shown(Task):
    """A task that came with its completion, and perhaps without the columns to grade it by."""

    completion: str = ""
    turns: list[Message] = field(default_factory=list)  # all of them, the completion's too


@dataclass(frozen=True)
class Grade:
    reward: float
    parts: dict[str, float | None]  # each reward by name, unweighted
    correct: bool | None  # None where the env has no verdict


@dataclass(frozen=True)
class Group:
    """The traces of one task, with their grades."""

    task: Task
    traces: list[Trace]
    grades: list[Grade] = field(default_factory=list)
    logged: dict[str, float] = field(default_factory=dict)  # metrics from reward functions


def by_source(groups: Iterable[Group]) -> dict[str, list[Group]]:
    """Empty unless the tasks come from several sources."""
    found: dict[str, list[Group]] = {}
    for group in groups:
        if group.task.source is not None:
            found.setdefault(group.task.source, []).append(group)
    return found


def each_source(groups: Sequence[Group]) -> list[list[Group]]:
    """The groups, split by source. A run that mixes nothing has one."""
    return [*by_source(groups).values()] or [list(groups)]


class Grader(Protocol):
    """All that workers know about a task."""

    def finished(self, text: str, task: Task) -> bool: ...

    @property
    def takes_turns(self) -> bool: ...

    def observe(self, task: Task, replies: list[str]) -> str | None: ...

    def grade_groups(self, groups: list[Group], step: int) -> list[Group]: ...
