"""Programs judged by their tests: HumanEval, MBPP, OpenCodeInstruct and any problems with tests."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from baton.data.layouts import filled, prompt_of
from baton.task import Row, Task
from envs.base import Env, whole_number
from rewards.code import pass_fractions, read_problem
from rewards.problems import Problem
from rewards.programs import code_complete

MBPP_TEST_IDS = range(11, 511)
SCRIPT = "\nWrite a Python program that reads standard input and prints the answer."
STATEMENT = ("text", "question_content", "description")  # what only code sets call the prompt


class Code(Env):
    stop: ClassVar[str] = "code"
    score_names: ClassVar[tuple[str, ...]] = ("correct", "tests", "format")

    train_data: str | None = None
    """Hub name of the training problems."""
    test_data: str | None = None
    """Hub name of the test problems."""
    seconds: PositiveFloat = 10
    """Time limit for a program and all its tests, or for a script on one input."""
    memory_mb: int = Field(1024, ge=128)
    """Memory limit for a program."""

    def source(self, training: bool) -> str | None:
        return self.train_data if training else self.test_data

    def belongs(self, row: Row, training: bool) -> bool:
        task_id = row.get("task_id")
        if training and str(task_id).startswith("HumanEval/"):
            raise ValueError("it is from HumanEval, which is for evaluation only")
        # MBPP is published as one file, whose ids say which split a task is in.
        from_mbpp = "test_list" in row and row.keys() & {"source_file", "challenge_test_list"}
        return not from_mbpp or (whole_number(task_id) in MBPP_TEST_IDS) != training

    def task(self, row: Row) -> Task:
        problem, columns = read_problem(row), filled(row)
        if problem.preamble and not problem.function:
            if "problem_description" not in columns:
                return Task(f"Complete this function:\n```python\n{problem.preamble}```", row)
            columns = {"prompt": columns["problem_description"]}  # the preamble is only helpers
        if columns.keys() & {"expected_output", "stdout"}:
            columns.pop("input", None)  # it is the test's
        statements = [columns[name] for name in STATEMENT if name in columns]
        if statements and columns.keys().isdisjoint(("prompt", "question", "problem")):
            columns["prompt"] = statements[0]
        prompt = prompt_of(columns)
        if not isinstance(prompt, str):  # messages say all that their author wants said
            return Task(prompt, row)
        return Task(prompt + _directions(row, problem, prompt), row)

    def demonstrate(self, task: Task, rng: np.random.Generator) -> str | None:
        code = task.columns.get("code") or task.columns.get("solution")
        return f"```python\n{code.strip()}\n```" if code else None

    def problem(self, row: Row) -> Problem:
        """The tests that give the reward."""
        return read_problem(row)

    def scores(self, texts: Sequence[str], tasks: Sequence[Task]) -> dict[str, Sequence[Any]]:
        rows = {id(task): task.columns for task in tasks}  # a group's samples share their task
        read = {key: self.problem(row) for key, row in rows.items()}
        problems = [read[id(task)] for task in tasks]
        distinct = list(dict.fromkeys(zip(texts, problems, strict=True)))
        programs, checks = zip(*distinct, strict=True)
        run = pass_fractions(programs, checks, seconds=self.seconds, memory_mb=self.memory_mb)
        passed = dict(zip(distinct, run, strict=True))
        fractions = [passed[pair] for pair in zip(texts, problems, strict=True)]
        return {
            "correct": [fraction == 1 for fraction in fractions],
            "tests": fractions,
            "format": [code_complete(text) for text in texts],
        }


def _directions(row: Row, problem: Problem, prompt: str) -> str:
    """What the tests take for granted and the problem's words may leave out."""
    if row.get("test_list"):  # MBPP's words do not name the function
        return f"\nIt must pass this test:\n{problem.tests[0]}"
    formats = [str(row[name]) for name in ("input_format", "output_format") if row.get(name)]
    if missing := [text for text in formats if text not in prompt]:
        return "\n\n".join(["", *missing]) + SCRIPT
    starter = str(row.get("starter_code") or "").strip()
    if starter and starter not in prompt:
        return f"\nStart from this code:\n```python\n{starter}\n```"
    if problem.function not in prompt:
        return f"\nName the Python function {problem.function}."
    if problem.is_script:
        return SCRIPT
    return ""
