"""Grade completions with a recipe's verdict and rewards. Needs no model."""

import itertools
import json
from collections.abc import Iterator
from contextlib import suppress

from baton.config import cli
from baton.config.layering import resolve_without_model
from baton.data.messages import read_messages, unpacked
from baton.data.source import read_tasks
from baton.errors import UserError
from baton.prompts import message_text
from baton.task import Task
from envs.setup import open_env
from rewards.contract import Batch

WAVE = 1024  # rows that are graded together


def main() -> Iterator[str]:
    parser = cli.Parser("rl.score", __doc__, ("rewards", "reward_weights", "env", "judge"))
    parser.add_argument("file", metavar="FILE", help="rows of task columns and a `completion`")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each row")
    arguments, given = parser.read()
    grading = open_env(resolve_without_model(arguments.recipe, given)).required()
    env = grading.handle.env
    for task in read_tasks(arguments.file, env):  # a bad row is found before any is printed
        _completion(task)

    count, right, total = 0, 0, 0.0
    for wave in itertools.batched(read_tasks(arguments.file, env), WAVE):
        texts = [_completion(task) for task in wave]
        ids = [list(text.encode(errors="replace")) for text in texts]  # there is no tokenizer
        for grade in grading.grade(Batch(wave, texts, ids)):
            count, right, total = count + 1, right + bool(grade.correct), total + grade.reward
            row = {"correct": grade.correct, "reward": grade.reward, "rewards": grade.parts}
            verdict = {True: "right", False: "wrong", None: ""}[grade.correct]
            yield json.dumps(row) if arguments.json else f"{count:>6}  {verdict}  {grade.reward:g}"
    if not arguments.json:
        verdicts = f"{right} of {count} right ({right / count:.1%}), " * env.has_verdict
        yield f"{verdicts}mean reward {total / count:.3f}"


def _completion(task: Task) -> str:
    given = {name.lower(): value for name, value in task.columns.items()}.get("completion")
    with suppress(ValueError):
        given = given if isinstance(task.prompt, str) else unpacked(given)
        return given if isinstance(given, str) else message_text(read_messages(given)[-1])
    raise UserError(f"{task.origin}: it needs a completion, as text or as messages.")


if __name__ == "__main__":
    cli.run(main)
