"""LongArithmetic: keep running totals through a list of operations that spans many chunks.

The prompt `7,2+3-1-4+5` starts two totals at 7 and 2, which the operations change in turn. The
text is `#1+3=10#2-1=1#3-4=6#4+5=6<answer>6,6</answer>`, three tokens an operation.
"""

import itertools
import re
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from baton.config.section import Fraction
from baton.data.layouts import column
from baton.task import Row, Task
from envs.base import ANSWER_TAGS, Env, whole_number
from rewards.answers import first_answer

Size = Annotated[int, Field(ge=1, le=1000)]


class LongArithmetic(Env):
    stop: ClassVar[str] = "answer"

    totals: Size = 1
    """Running totals that are kept at once."""
    operations: Size = 12
    """Operations in a task."""
    max_operand: Size = 9
    """The most that an operation adds or takes away."""
    max_total: Size = 19
    """Totals stay between 0 and this."""

    def generate(self, rng: np.random.Generator) -> Row:
        starts = rng.integers(0, self.max_total + 1, self.totals).tolist()
        totals, changes = list(starts), []
        for index, draw in enumerate(rng.random(self.operations)):
            total = totals[index % self.totals]
            low, high = -min(self.max_operand, total), min(self.max_operand, self.max_total - total)
            change = low + int(draw * (high - low))
            changes.append(change + (change >= 0))  # never zero
            totals[index % self.totals] += changes[-1]
        return {"starts": starts, "changes": changes}

    def task(self, row: Row) -> Task:
        lists = {name: column(row, name) for name in ("starts", "changes")}
        if not all(isinstance(values, list) and values for values in lists.values()):
            raise ValueError("starts and changes must be lists of whole numbers")
        starts, changes = ([whole_number(value) for value in values] for values in lists.values())
        prompt = ",".join(map(str, starts)) + "".join(f"{change:+}" for change in changes)
        return Task(prompt, row | {"starts": starts, "changes": changes})

    def demonstrate(self, task: Task, rng: np.random.Generator) -> str | list[str]:
        count = len(task.columns["starts"])
        steps = [
            f"#{index + 1}{change:+}={_totals(task, index + 1)[index % count]}"
            for index, change in enumerate(task.columns["changes"])
        ]
        return f"{''.join(steps)}<answer>{_join(_totals(task))}</answer>"

    def correct(self, text: str, task: Task) -> bool:
        return re.sub(r"\s*,\s*", ",", (first_answer(text) or "").strip()) == _join(_totals(task))

    def words(self) -> list[str]:
        totals = [f"{mark}{total}" for total in range(self.max_total + 1) for mark in ("", "=")]
        changes = [f"{sign}{size + 1}" for size in range(self.max_operand) for sign in "+-"]
        return [*ANSWER_TAGS, *totals, *changes, *(f"#{i + 1}" for i in range(self.operations))]

    def state(self, task: Task, text: str) -> str:
        done = text.count("=")
        return f"#{done}" + "".join(f"={total}" for total in _totals(task, done))

    def facts(self, task: Task, text: str) -> dict[str, float | str]:
        done = text.count("=")
        facts: dict[str, float | str] = {
            "running total": _totals(task, done)[0],
            "final answer": _totals(task)[0],
        }
        if upcoming := task.columns["changes"][done:]:
            facts["next operation"] = "+" if upcoming[0] > 0 else "-"
        return facts


class LongArithmeticInParts(LongArithmetic):
    """The prompt has only the starts. Each chunk is shown a few operations, and the last a `?`.

    A reply such as `+3=10-1=1-4=6` gives each operation with its total.
    """

    stop: ClassVar[str] = "chunk"

    part: Size = 3
    """Operations in an observation."""
    teacher_aim: Fraction = 1.0
    """Share of demonstrations that are right. The rest leave a total as it is at a minus sign."""

    def task(self, row: Row) -> Task:
        columns = super().task(row).columns
        return Task(_join(columns["starts"]), columns)

    def key(self, task: Task) -> str:
        return f"{task.columns['starts']} {task.columns['changes']}"

    def observe(self, task: Task, replies: list[str]) -> str | None:
        parts = ["".join(f"{change:+}" for change in part) for part in self._parts(task)]
        return next(iter([*parts, "?"][len(replies) :]), None)

    def demonstrate(self, task: Task, rng: np.random.Generator) -> list[str]:
        totals, aims = list(task.columns["starts"]), rng.random() < self.teacher_aim
        which, replies = itertools.cycle(range(len(totals))), []
        for part in self._parts(task):
            replies.append("")
            for change, index in zip(part, which, strict=False):
                added = change if aims else max(change, 0)
                totals[index] = min(totals[index] + added, self.max_total)
                replies[-1] += f"{change:+}={totals[index]}"
        return [*replies, "".join(f"={total}" for total in totals)]

    def correct(self, text: str, task: Task) -> bool:
        return text == "".join(f"={total}" for total in _totals(task))

    def _parts(self, task: Task) -> list[list[int]]:
        changes = task.columns["changes"]
        return [changes[first : first + self.part] for first in range(0, len(changes), self.part)]


def _totals(task: Task, done: int | None = None) -> list[int]:
    starts, changes = task.columns["starts"], task.columns["changes"][:done]
    return [start + sum(changes[index :: len(starts)]) for index, start in enumerate(starts)]


def _join(totals: list[int]) -> str:
    return ",".join(map(str, totals))
