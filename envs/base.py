"""What an env is. Its fields are its settings: `size: int = 4` becomes `--env.size`."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, ClassVar

import numpy as np
from pydantic import ConfigDict

from baton.config.section import Section
from baton.data.keys import plain_words
from baton.data.layouts import filled, prompt_of
from baton.task import Prompt, Row, Task
from rewards.answers import has_answer
from rewards.programs import code_complete

ANSWER_TAGS = ("<answer>", "</answer>")
STOPPING_RULES: dict[str, Callable[[str], bool]] = {
    "answer": has_answer,
    "code": code_complete,
    "chunk": lambda text: True,
    "end": lambda text: False,
}


class Env(Section):
    """Only `task` is needed. As it stands, this is the generic env: any file of prompts."""

    model_config = ConfigDict(frozen=False)  # a user's env may fill in its own fields

    stop: ClassVar[str] = "end"
    score_names: ClassVar[tuple[str, ...]] = ("correct", "format")
    default_rewards: ClassVar[tuple[str, ...]] = ("correct",)

    def for_task(self, task: Task) -> "Env":
        """The env that the task belongs to. Only a mixture has others."""
        return self

    def task(self, row: Row) -> Task:
        """The task in a row of data. Raise ValueError, naming the cause, if it is malformed."""
        return Task(prompt_of(filled(row)), row)

    def generate(self, rng: np.random.Generator) -> Row | None:
        """A random row, for envs that need no data."""
        return None

    def source(self, training: bool) -> str | None:
        """The file or Hub name of the training or test tasks, unless the settings give one."""
        return None

    def belongs(self, row: Row, training: bool) -> bool:
        """Whether a row is for training, or for testing, in sets that come as one file."""
        return True

    def key(self, task: Task) -> str:
        """Tasks with the same key are the same problem, and never stand in two splits."""
        return plain_words(task.prompt)

    def prompt_key(self, prompt: Prompt) -> str:
        """The same key from a prompt alone, which may be all that a row of SFT data has."""
        return plain_words(prompt)

    def demonstrate(self, task: Task, rng: np.random.Generator) -> str | list[str] | None:
        """A completion for SFT to learn, or for an env that takes turns, a reply for each."""
        return None

    def observe(self, task: Task, replies: list[str]) -> str | None:
        """Text that the next chunk sees, and that is then cleared. None ends the episode.

        It is called before the first reply, where None shows nothing, and after each. Calls for
        different samples run on threads at the same time. The last reply is the one that is graded.
        """
        return None

    def correct(self, text: str, task: Task) -> bool | None:
        """The verdict on a completion, where there is one."""
        return None

    def scores(self, texts: Sequence[str], tasks: Sequence[Task]) -> dict[str, Sequence[Any]]:
        """A batch's verdicts and the env's other rewards, under their `score_names`."""
        verdicts = [self.correct(text, task) for text, task in zip(texts, tasks, strict=True)]
        return {"correct": verdicts, "format": [has_answer(text) for text in texts]}

    def finished(self, text: str) -> bool:
        """Whether a reply is complete after the chunk that ends this text."""
        return STOPPING_RULES[self.stop](text)

    def words(self) -> list[str]:
        """Strings that a new tokenizer should give a token each."""
        return []

    def state(self, task: Task, text: str) -> str | None:
        """What is worth carrying after `text`, for state supervision."""
        return None

    def facts(self, task: Task, text: str) -> dict[str, float | str]:
        """Numbers and classes that hold after `text`, for probes of the state."""
        return {}

    @property
    def takes_turns(self) -> bool:
        return type(self).observe is not Env.observe

    @property
    def generates(self) -> bool:
        return type(self).generate is not Env.generate

    @property
    def has_verdict(self) -> bool:
        return type(self).correct is not Env.correct or type(self).scores is not Env.scores


def whole_number(value: Any) -> int:
    """An integer as JSON or a spreadsheet writes it."""
    if match := re.fullmatch(r"[+-]?(\d{1,18}(\.0{1,2})?|\d(\.\d+)?E\+\d\d)", str(value).strip()):
        number = Decimal(match[0])
        if number == int(number) and int(number.as_tuple().exponent) <= 0:  # 1.2E+05 lost digits
            return int(number)
    raise ValueError(f"{value!r:.40} is not a whole number with all its digits")
