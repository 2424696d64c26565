"""Generated one-line programming tasks, which a small model can learn on a CPU."""

import numpy as np

from baton.config.section import Fraction
from baton.task import Row, Task
from envs.code import Code

OPERATORS = {" plus ": "+", " minus ": "-", " times ": "*", " over ": "//", " mod ": "%"}
OPENING, CLOSING = "```python\ndef f(x):\n    return (x", "\n```"
LARGEST = 20


class ToyCode(Code):
    teacher_aim: Fraction = 0.5
    """Chance that a demonstration reads an operator. Otherwise it writes +, out of habit."""

    def generate(self, rng: np.random.Generator) -> Row:
        words = rng.choice(list(OPERATORS), 2).tolist()
        a, b = rng.integers(2, LARGEST + 1, 2).tolist()
        steps = [(OPERATORS[words[0]], a), (OPERATORS[words[1]], b)]
        tests = [f"assert f({x}) == ({x}{_spell(steps)}" for x in (3, 47, 1009)]
        return {"prompt": f"x{words[0]}{a}{words[1]}{b}", "tests": tests, "steps": steps}

    def demonstrate(self, task: Task, rng: np.random.Generator) -> str:
        steps = [
            (operator if rng.random() < self.teacher_aim else "+", number)
            for operator, number in task.columns["steps"]
        ]
        return OPENING + _spell(steps) + CLOSING

    def words(self) -> list[str]:
        return [*OPERATORS, *OPERATORS.values(), OPENING, CLOSING, *map(str, range(LARGEST + 1))]


def _spell(steps: list[tuple[str, int]]) -> str:
    return ")".join(f"{operator}{number}" for operator, number in steps)
