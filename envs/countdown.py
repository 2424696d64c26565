"""Countdown: reach a target with + − × ÷, using each given number once."""

import itertools
import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from baton.config.section import Fraction as Chance
from baton.data.keys import user_words
from baton.data.layouts import column
from baton.task import Prompt, Row, Task
from envs.base import ANSWER_TAGS, Env, whole_number
from rewards.countdown import solves

Numbers = tuple[int, ...]
MOST_NUMBERS = 12
MOST_TO_SEARCH = 5
QUESTION = (
    "Using each of the numbers {nums} exactly once, and any of +, -, * and /, write an expression "
    "that equals {target}. Reason first, then give only the expression in <answer></answer> tags."
)
_POSED = re.compile(r"using each of the numbers \[(\d+(?:, \d+)+)\] .{,99}? equals (-?\d+)\. ")
_POSED_TERSELY = re.compile(r"(\d+(?:,\d+)+)=(-?\d+)")


class Countdown(Env):
    stop: ClassVar[str] = "answer"

    numbers: Annotated[int, Field(ge=2, le=MOST_TO_SEARCH)] = 3
    """Numbers in a generated puzzle."""
    max_number: Annotated[int, Field(ge=1, le=10_000)] = 100
    """The largest of them."""
    max_target: PositiveInt = 100
    """The largest target."""
    operations: Literal["+-", "+-*/"] = "+-*/"
    """What generated puzzles can be solved with. Answers may always use all four."""
    terse: bool = False
    """Write prompts as `12,5,3=10`, largest number first, for small models."""
    teacher_aim: Chance = 1.0
    """Share of demonstrations that aim at the target. The rest just add the numbers up."""

    def generate(self, rng: np.random.Generator) -> Row:
        for _ in range(1000):
            nums = rng.integers(1, self.max_number + 1, self.numbers).tolist()
            reachable = expressions(_largest_first(nums), self.operations)
            if targets := [value for value in reachable if 1 <= value <= self.max_target]:
                return {"nums": nums, "target": targets[rng.integers(len(targets))]}
        raise ValueError("hardly any puzzle has a target within env.max_target")

    def task(self, row: Row) -> Task:
        given = column(row, "nums", "numbers", "input")
        if isinstance(given, str):
            given = re.split(r"\s*[,;]\s*|\s+", given.strip("[]() "))
        if not isinstance(given, list) or not 2 <= len(given) <= MOST_NUMBERS:
            raise ValueError(f"{given!r:.40} is not a list of 2 to {MOST_NUMBERS} numbers")
        nums = [whole_number(number) for number in given]
        if min(nums) < 0:
            raise ValueError(f"{min(nums)} is negative")
        target = whole_number(column(row, "target", "output"))
        prompt = QUESTION.format(nums=nums, target=target)
        if self.terse:
            prompt = f"{','.join(map(str, _largest_first(nums)))}={target}"
        return Task(prompt, row | {"nums": nums, "target": target})

    def key(self, task: Task) -> str:
        return _key(task.columns["nums"], task.columns["target"])

    def prompt_key(self, prompt: Prompt) -> str:
        words = user_words(prompt)
        if posed := _POSED.match(words) or _POSED_TERSELY.fullmatch(words):
            return _key([int(number) for number in posed[1].split(",")], int(posed[2]))
        return super().prompt_key(prompt)

    def demonstrate(self, task: Task, rng: np.random.Generator) -> str | None:
        """Try one expression and evaluate it, then give it as the answer."""
        nums, value = _largest_first(task.columns["nums"]), task.columns["target"]
        known = expressions(nums, "+-")
        if rng.random() >= self.teacher_aim:
            value = sum(nums)
        elif value not in known and len(nums) <= MOST_TO_SEARCH:
            known = expressions(nums, "+-*/")
        if value not in known:
            return None
        return f"{known[value]}={value};<answer>{known[value]}</answer>"

    def correct(self, text: str, task: Task) -> bool:
        return solves(text, task.columns["nums"], task.columns["target"])

    def words(self) -> list[str]:
        largest = max(self.numbers * self.max_number, self.max_target)
        return [*ANSWER_TAGS, *map(str, range(min(largest, 1000) + 1))]


def _key(nums: list[int], target: int) -> str:
    return f"{sorted(nums)} {target}"


def _largest_first(nums: list[int]) -> Numbers:
    return tuple(sorted(nums, reverse=True))


@lru_cache(maxsize=2**13)
def expressions(nums: Numbers, operations: str) -> dict[int, str]:
    """One expression for each whole value, from zero up, that the numbers reach."""
    found: dict[int, str] = {}
    for signs in itertools.product((1, -1), repeat=len(nums)):
        terms = sorted((sign * n for sign, n in zip(signs, nums, strict=True)), key=lambda t: t < 0)
        if sum(terms) >= 0:
            found.setdefault(sum(terms), "".join(f"{term:+}" for term in terms)[1:])
    for value, text in _trees(nums) if "*" in operations else ():
        if value >= 0 and value.denominator == 1:
            found.setdefault(int(value), text[1:-1])
    return found


def _trees(nums: Numbers) -> Iterator[tuple[Fraction, str]]:
    if len(nums) == 1:
        yield Fraction(nums[0]), str(nums[0])
    for sides in list(itertools.product((True, False), repeat=len(nums)))[1:-1]:
        left = dict(_trees(tuple(itertools.compress(nums, sides))))
        right = dict(_trees(tuple(n for n, side in zip(nums, sides, strict=True) if not side)))
        for (a, x), (b, y) in itertools.product(left.items(), right.items()):
            yield from ((a + b, f"({x}+{y})"), (a - b, f"({x}-{y})"), (a * b, f"({x}*{y})"))
            if b:
                yield a / b, f"({x}/{y})"
