"""Sudoku: any valid grid that keeps the clues is right."""

import re
from collections.abc import Iterable
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeInt, field_validator

from baton.config.section import Fraction
from baton.data.layouts import column
from baton.task import BLANK, Prompt, Row, Task
from envs.base import ANSWER_TAGS, Env
from envs.sudoku_grids import complete, disguised, unique_puzzle
from rewards.sudoku import solves

SIZES = {size**2: size for size in (4, 6, 9)}
QUESTION = (
    "Solve this {size}x{size} Sudoku, given row by row with 0 for an empty cell: {puzzle}\n"
    "Give the whole grid, as {cells} digits, in <answer></answer> tags."
)
IN_PLACE = "Fill in this Sudoku, which is given row by row."
ORIGINS = 8000  # puzzles with one solution are slow to find, so each serves in many disguises


class Sudoku(Env):
    stop: ClassVar[str] = "answer"

    size: Literal[4, 6, 9] = 4
    """Side of a generated grid."""
    blanks: NonNegativeInt = 8
    """Empty cells in a generated puzzle. With many, it has several solutions."""
    unique: bool = False
    """Keep one solution, and leave fewer `blanks` if no more clues can go."""
    in_place: bool = False
    """Give the puzzle as a template to fill in, and not in the prompt."""
    terse: bool = False
    """Make the prompt the puzzle's digits alone, for small models."""
    teacher_aim: Fraction = 1.0
    """Share of demonstrations that heed the boxes. The rest heed only rows and columns."""

    @field_validator("size", mode="before")
    @classmethod
    def _from_command_line(cls, size: str | int) -> int:
        return int(size)

    def generate(self, rng: np.random.Generator) -> Row:
        if self.unique:
            origin = int(rng.integers(ORIGINS))
            puzzle, grid = disguised(*unique_puzzle(self.size, self.blanks, origin), rng)
            return {"puzzle": _spelled(puzzle), "solution": _spelled(grid), "origin": origin}
        return self._with_any_solutions(rng)

    def _with_any_solutions(self, rng: np.random.Generator) -> Row:
        grid = complete([0] * self.size**2, rng)
        assert grid is not None
        blank = set(rng.permutation(len(grid))[: self.blanks].tolist())
        puzzle = (0 if cell in blank else digit for cell, digit in enumerate(grid))
        return {"puzzle": _spelled(puzzle), "solution": _spelled(grid)}

    def task(self, row: Row) -> Task:
        puzzle = "".join(str(column(row, "puzzle")).split()).replace(".", "0")
        size = SIZES.get(len(puzzle), 0)
        if not size or not set(puzzle) <= set("0123456789"[: size + 1]):
            raise ValueError(
                f"{puzzle!r:.90} is not a grid of 16, 36 or 81 digits. "
                "Keep the column as text, so that it keeps its leading zeros"
            )
        if self.in_place:
            template = f"<answer>{puzzle.replace('0', BLANK)}</answer>"
            return Task("" if self.terse else IN_PLACE, row | {"puzzle": puzzle}, template=template)
        question = QUESTION.format(size=size, puzzle=puzzle, cells=len(puzzle))
        return Task(puzzle if self.terse else question, row | {"puzzle": puzzle})

    def key(self, task: Task) -> str:
        """Generated puzzles of one origin are the same puzzle in disguise."""
        generated = self.unique and "origin" in task.columns
        return f"origin {task.columns['origin']}" if generated else task.columns["puzzle"]

    def prompt_key(self, prompt: Prompt) -> str:
        words = super().prompt_key(prompt)
        grids = [digits for digits in re.findall(r"\d+", words) if len(digits) in SIZES]
        return grids[0] if grids else words

    def demonstrate(self, task: Task, rng: np.random.Generator) -> str | None:
        listed = f"<answer>{task.columns.get('solution')}</answer>"
        aims = rng.random() < self.teacher_aim
        if aims and self.correct(listed, task):
            return listed
        grid = complete([int(digit) for digit in task.columns["puzzle"]], rng, boxes=aims)
        solved = f"<answer>{_spelled(grid or ())}</answer>"
        return solved if grid and (not aims or self.correct(solved, task)) else None

    def correct(self, text: str, task: Task) -> bool:
        return solves(text, task.columns["puzzle"])

    def words(self) -> list[str]:
        return list(ANSWER_TAGS)


def _spelled(digits: Iterable[int]) -> str:
    return "".join(map(str, digits))
