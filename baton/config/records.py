"""Settings of what a run measures and keeps."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from baton.config.section import Adjustable, Section


class Eval(Section):
    data: str | None = None
    """File or Hub name of test tasks. Defaults to the env's."""
    split: Literal["test", "validation"] = "test"
    """The tasks that results are reported on. Tune on `validation`."""
    hold_out: Literal["task", "rank"] = "task"
    """What puts a row in a split: its own task, or its rank among the rows, as in 0.1.0's runs."""
    examples: PositiveInt | None = None
    """Most tasks to evaluate. Defaults to a whole test set, or to 1,000 generated tasks."""
    samples: PositiveInt = 1
    """Samples of each task, for pass@k."""
    before: Adjustable[bool] = True
    """Evaluate on the test tasks before training, as well as after."""
    every: Adjustable[NonNegativeInt] = 0
    """Steps between validations. 0 never validates."""


class Checkpoint(Section):
    every: Adjustable[PositiveInt] = 100
    """Steps between checkpoints."""
    keep: Adjustable[PositiveInt] = 2
    """Latest checkpoints to keep, beside the best by validation."""
