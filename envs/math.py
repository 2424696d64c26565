"""Maths word problems with one final answer: GSM8K, MATH and sets with the same columns."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np

from baton.data.keys import plain_words, user_words
from baton.data.layouts import filled, first_of, prompt_of
from baton.data.messages import literal
from baton.data.text import Cells
from baton.prompts import as_messages, opening_words
from baton.task import Prompt, Row, Task
from envs.base import Env
from rewards.answers import has_answer
from rewards.math import grade, reference_answer

ANSWER = (
    *("answer", "expected_answer", "final_answer", "ground_truth_answer", "ground_truth"),
    *("reward_model", "target", "solution"),
)
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # to their ASCII forms


class Math(Env):
    stop: ClassVar[str] = "answer"

    train_data: str | None = None
    """Hub name of the training split."""
    test_data: str | None = None
    """Hub name of the test split."""
    instruction: str = "\n\nReason step by step, and put the final answer in \\boxed{}."
    """Follows each question."""
    chat: bool = False
    """Give reward functions messages, and the final answer alone as `answer`, as d1's expect."""

    def source(self, training: bool) -> str | None:
        return self.train_data if training else self.test_data

    def belongs(self, row: Row, training: bool) -> bool:
        marks = {
            "GSM-Hard": {"input", "code", "target"} <= row.keys(),
            "MATH500": str(row.get("unique_id")).startswith("test/"),
            "Omni-MATH": {"domain", "difficulty", "source", "problem"} <= row.keys(),
        }
        if training and (names := [name for name, marked in marks.items() if marked]):
            raise ValueError(f"it is from {names[0]}, which is for evaluation only")
        return True

    def task(self, row: Row) -> Task:
        columns = filled(row)
        posed, reference = _posed(columns), _reference(columns, row)
        question = posed if isinstance(posed, str) else _question_in(posed, columns)
        prompt, added = self._instructed(posed), {"question": question, "reference": reference}
        if self.chat:
            prompt = as_messages(prompt)
            added |= {"answer": reference, "solution": _working(columns)}
        return Task(prompt, row | added)

    def _instructed(self, prompt: Prompt) -> Prompt:
        """With the instruction after the user's last words, unless it is there already."""
        if isinstance(prompt, str):
            return prompt if prompt.endswith(self.instruction) else prompt + self.instruction
        asking = [place for place, turn in enumerate(prompt) if turn["role"] == "user"]
        if not asking:
            raise ValueError("its messages hold no question from the user")
        turns, last = list(prompt), prompt[asking[-1]]
        turns[asking[-1]] = last | {"content": self._instructed(last["content"])}
        return turns

    def key(self, task: Task) -> str:
        return self.prompt_key(task.columns["question"])

    def prompt_key(self, prompt: Prompt) -> str:
        """The question is the task, whatever the system prompt."""
        return user_words(prompt).removesuffix(_plain_instruction(self.instruction)).rstrip()

    def demonstrate(self, task: Task, rng: np.random.Generator) -> str | None:
        """The row's own working, which GSM8K writes with calculator notes and a `####` line."""
        working = _working(filled(task.columns))
        if "####" in working:
            steps = re.sub(r"<<[^<>]*>>", "", working.partition("####")[0])
            return f"{steps}The answer is \\boxed{{{task.columns['reference']}}}."
        return working if has_answer(working) else None

    def scores(self, texts: Sequence[str], tasks: Sequence[Task]) -> dict[str, Sequence[Any]]:
        pairs = zip(texts, tasks, strict=True)
        texts = [opening_words(task.prompt) + text for text, task in pairs]
        verdicts = grade(texts, [task.columns["reference"] for task in tasks])
        return {"correct": verdicts, "format": [has_answer(text) for text in texts]}


_plain_instruction = cache(plain_words)


def _posed(columns: Row) -> Prompt:
    """Where a row has its question beside another program's wording of it, the question."""
    question, prompt = columns.get("question", columns.get("problem")), columns.get("prompt")
    if isinstance(question, str) and isinstance(prompt, str) and question in prompt:
        worded = prompt_of({"prompt": prompt})
        if isinstance(worded, str):
            columns = {name: value for name, value in columns.items() if name != "prompt"}
    return prompt_of(columns)


def _question_in(messages: list[Row], columns: Row) -> str:
    asked = "\n\n".join(turn["content"] for turn in messages if turn["role"] == "user")
    question = columns.get("question", columns.get("problem"))
    return question if isinstance(question, str) and question in asked else asked


def _working(columns: Row) -> str:
    return str(columns.get("solution") or columns.get("answer") or "")


def _reference(columns: Row, row: Row) -> str:
    given = first_of(columns, ANSWER)
    if given is columns.get("reward_model"):  # verl's
        given = literal(given) if isinstance(given, str) else given
        given = first_of(filled(given) if isinstance(given, dict) else {}, ["ground_truth"])
    if isinstance(given, list) and len(given) == 1:
        given = given[0]
    if isinstance(given, dict) or (isinstance(given, list) and str in map(type, given)):
        raise ValueError(f"its answer {given!r:.60} is not one text or number")
    text = str(given).strip().translate(FULL_WIDTH)
    if isinstance(row, Cells) and _is_ambiguous(text, row.delimiter):
        raise ValueError(
            f"its answer {text} may have a decimal comma. Write a number as 1234.5, a list as "
            f"1, 2, or keep it as it is with \\boxed{{{text}}}"
        )
    return reference_answer(text)


def _is_ambiguous(text: str, delimiter: str) -> bool:
    """Whether a spreadsheet's number is another in another country.

    Where the comma is decimal, 1,234 and 1.234 swap meanings, and cells are parted by semicolons.
    """
    if not (number := re.fullmatch(r"\W{,2}(\d(?:\d|[.,'\s]\d)*)\W{,2}", text)):
        return False
    digits = number[1]
    if re.fullmatch(r"[1-9]\d{,2}(\.\d{3})+", digits):
        return delimiter == ";"
    if re.fullmatch(r"[1-9]\d{,2}(,\d{3})+(\.\d+)?", digits):
        return delimiter == ";" and bool(re.fullmatch(r"\d+,\d+", digits))
    is_bracketed = text.startswith(("(", "[", "{"))
    return not is_bracketed and bool(re.fullmatch(r"\d+([.'\s]\d{3})*,\d+", digits))
