"""Recall: facts arrive in parts, each cleared after one chunk, and then one of them is asked for.

A fact such as `c3` gives a letter a new digit. The model answers each part with `ok`, and the
question `a?` with `a`'s latest digit. The teacher follows `b` far more often, so a warm start
learns to use the slots, but for the wrong letter. Only reward can teach it what to write.
"""

import random
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from baton.config.section import Fraction
from baton.data.layouts import column
from baton.task import Row, Task
from envs.base import Env

LETTERS, DIGITS = "abcd", 5
ASKED = "a"
PROMPT, NOTED, QUESTION = f"Remember {ASKED}.", "ok", f"{ASKED}?"


class Recall(Env):
    stop: ClassVar[str] = "chunk"

    parts: Annotated[int, Field(ge=2, le=1000)] = 4
    """Observations before the question. Each has facts about two of the four letters."""
    delay: Annotated[int, Field(ge=0, le=1000)] = 0
    """Further observations, which say nothing about `a`."""
    teacher_letter: Literal["a", "b"] = "b"
    """The letter that the teacher favours. With `a`, SFT alone can teach the task."""
    teacher_habit: Fraction = 0.3
    """Share of demonstrations that keep track of that letter. The rest follow a random letter."""

    def generate(self, rng: np.random.Generator) -> Row:
        while True:
            order = rng.random((self.parts + self.delay, len(LETTERS)))
            order[self.parts :, LETTERS.index(ASKED)] = 1
            letters = order.argsort(1)[:, :2]
            if len(np.unique(letters)) == len(LETTERS):
                break
        digits = rng.integers(DIGITS, size=letters.shape)
        parts = (zip(*part, strict=True) for part in zip(letters, digits, strict=True))
        return {"facts": " ".join("".join(f"{LETTERS[n]}{d}" for n, d in part) for part in parts)}

    def task(self, row: Row) -> Task:
        facts = str(column(row, "facts"))
        if not _latest(facts, ASKED).isdigit():
            raise ValueError(f"its facts must give {ASKED} a digit, as in `c4a3 b1d0`")
        return Task(PROMPT, row | {"facts": facts})

    def key(self, task: Task) -> str:
        return task.columns["facts"]

    def observe(self, task: Task, replies: list[str]) -> str | None:
        observations = [*task.columns["facts"].split(), QUESTION]
        return observations[len(replies)] if len(replies) < len(observations) else None

    def demonstrate(self, task: Task, rng: np.random.Generator) -> list[str]:
        notes = [NOTED] * len(task.columns["facts"].split())
        return [*notes, self.state(task, "".join(notes))]

    def state(self, task: Task, text: str) -> str:
        """The digit that the teacher has in mind. The letter that it follows is the task's own."""
        chance = random.Random(self.key(task))
        habitual = chance.random() < self.teacher_habit
        letter = self.teacher_letter if habitual else chance.choice(LETTERS)
        return _latest("".join(task.columns["facts"].split()[: text.count(NOTED)]), letter)

    def correct(self, text: str, task: Task) -> bool:
        return text.strip() == _latest(task.columns["facts"], ASKED)

    def words(self) -> list[str]:
        facts = [f"{letter}{digit}" for letter in LETTERS for digit in range(DIGITS)]
        return [PROMPT, NOTED, QUESTION, *facts]


def _latest(facts: str, letter: str) -> str:
    return facts.rpartition(letter)[2][:1] if letter in facts else "?"
