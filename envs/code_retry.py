"""Code with another try: the model is shown a test that its program failed, and writes it again.

The first half of a problem's tests may be shown. The others are held back, and give the reward.
"""

from pydantic import PositiveInt

from baton.task import Row, Task
from envs.code import Code
from rewards.code import failure_reports, read_problem
from rewards.problems import Problem


class CodeRetry(Code):
    tries: PositiveInt = 2
    """Most programs that the model may write for a problem."""

    def task(self, row: Row) -> Task:
        if len(read_problem(row).tests) < 2:
            raise ValueError("it needs two tests or more, so that some can be held back")
        return super().task(row)

    def observe(self, task: Task, replies: list[str]) -> str | None:
        if not 0 < len(replies) < self.tries:
            return None
        shown, _ = _halves(read_problem(task.columns))
        (report,) = failure_reports(
            replies[-1:], [shown], seconds=self.seconds, memory_mb=self.memory_mb
        )
        return report and f"{report}\nWrite the whole program again."

    def problem(self, row: Row) -> Problem:
        return _halves(read_problem(row))[1]


def _halves(problem: Problem) -> tuple[Problem, Problem]:
    count = len(problem.tests)
    return problem.subset(range(count // 2)), problem.subset(range(count // 2, count))
