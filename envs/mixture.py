"""Several envs as one. A task's `source` says whose it is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from baton.config.schema import Config
from baton.data.keys import fingerprint
from baton.data.layouts import column
from baton.errors import UserError
from baton.task import Grade, Row, Task
from envs.base import Env
from envs.grading import Grading
from envs.registry import EnvHandle
from rewards.contract import Batch


class Mixture(Env):
    """Whatever concerns one task is asked of `for_task(task)`."""

    handles: dict[str, Any]
    """Each source's EnvHandle, by its name."""

    def for_task(self, task: Task) -> Env:
        return self.handles[str(task.source)].env

    def task(self, row: Row) -> Task:
        if (source := str(column(row, "source"))) not in self.handles:
            raise ValueError(f"its source must be one of {', '.join(self.handles)}")
        return replace(self.handles[source].env.task(row), source=source)

    def words(self) -> list[str]:
        every = (word for handle in self.handles.values() for word in handle.env.words())
        return list(dict.fromkeys(every))

    @property
    def takes_turns(self) -> bool:
        return any(handle.env.takes_turns for handle in self.handles.values())

    @property
    def has_verdict(self) -> bool:
        return all(handle.env.has_verdict for handle in self.handles.values())


class MixedGrading(Grading):
    """Each task gets the verdict and the rewards of its own source."""

    def __init__(self, parts: dict[str, Grading], config: Config) -> None:
        handles = {name: part.handle for name, part in parts.items()}
        self.handle = EnvHandle(f"{__name__}:Mixture", {"handles": handles})
        self.parts, self.config = parts, config
        each = [part.weights for part in parts.values()]
        self.weights = {name: x for own in each for name, x in own.items()} if all(each) else {}

    def for_task(self, task: Task) -> Grading:
        return self.parts[str(task.source)]

    def required(self) -> Grading:
        for name, part in self.parts.items():
            if not part.weights:
                raise UserError(f"The source {name} has no verdict of its own. Give it `rewards`.")
        return self

    @property
    def stop(self) -> str:
        first, *others = {part.stop for part in self.parts.values()}
        return "end" if others else first

    def digests(self) -> dict[str, int]:
        each = [part.digests() for part in self.parts.values()]
        return {name: fingerprint([digests[name] for digests in each]) for name in each[0]}

    def grade(self, batch: Batch, timed: bool = True, drafts: Sequence[str] = ()) -> list[Grade]:
        places: dict[str, list[int]] = defaultdict(list)
        for place, task in enumerate(batch.tasks):
            places[str(task.source)].append(place)
        grades: dict[int, Grade] = {}
        for source, own in places.items():
            tasks, texts, ids = (_at(own, of) for of in (batch.tasks, batch.texts, batch.ids))
            share = replace(batch, tasks=tasks, texts=texts, ids=ids)
            graded = self.parts[source].grade(share, timed, drafts and _at(own, drafts))
            grades |= zip(own, graded, strict=True)
        return [grades[place] for place in range(len(grades))]


def _at(places: Sequence[int], values: Sequence[Any]) -> list[Any]:
    return [values[place] for place in places]
