"""Generate chunk after chunk: write the state, denoise, observe, and let finished rows go."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import takewhile
from multiprocessing.pool import AsyncResult, ThreadPool

import numpy as np
import torch

from baton.carry.base import Carry
from baton.carry.history import History
from baton.config.generation import Decode
from baton.decode.boundary import cross
from baton.decode.device import Device
from baton.decode.row import Row
from baton.decode.scheduler import Scheduler
from baton.decode.text import draft_of, encode_observation, encode_template
from baton.errors import UserError
from baton.task import Task
from baton.trace import NOTHING, Ids, Intervention, Trace

Observe = Callable[[Task, list[str]], str | None]
MOST_OBSERVING = 32  # calls to an env at a time


@dataclass(frozen=True)
class Engine:
    carry: Carry
    settings: Decode
    finished: Callable[[str, Task], bool] = lambda text, task: False  # whether a reply is complete
    observe: Observe | None = None  # for an env that takes turns with the model
    timeout: float | None = None  # seconds to wait for an observation
    intervention: Intervention | None = None
    relay_steps: int = 0  # of each chunk, to keep for a learner
    device: Device = field(default_factory=Device)

    def encode(self, task: Task) -> Ids:
        """The task's prompt. One that leaves no room for the completion is refused, never cut."""
        prompt = self.carry.policy.encode_prompt(task.prompt)
        if not len(prompt):
            raise UserError(f"{task.origin}: the prompt is empty.")
        if (needed := self.longest(prompt)) > self.carry.policy.context:
            raise UserError(
                f"{task.origin}: the prompt does not fit. It has {len(prompt)} tokens, {needed} "
                f"with the completion, and the model's context is {self.carry.policy.context}. "
                "Shorten it, or lower decode.chunk_size."
            )
        return prompt

    def longest(self, prompt: Ids) -> int:
        """The most positions that a completion of this prompt needs, observations aside."""
        size, chunks = self.settings.chunk_size, self.settings.max_chunks
        prefix = self.carry.prefix(History(prompt, [np.zeros(size, np.int64)] * (chunks - 1)))
        return self.carry.positions(prefix, size)

    @torch.no_grad()
    def generate(
        self,
        prompts: Sequence[Ids],
        rngs: Sequence[np.random.Generator],
        tasks: Sequence[Task] = (),
    ) -> list[Trace]:
        """One trace for each prompt, drawn from that prompt's random stream.

        The prompts' `tasks` are needed for templates, observations and the stopping rule.
        """
        rows = [Row(Trace(prompt), rng) for prompt, rng in zip(prompts, rngs, strict=True)]
        distinct = {id(task): task for task in tasks}
        drafts = {key: draft_of(self.carry.policy, task) for key, task in distinct.items()}
        for row, task in zip(rows, tasks, strict=False):
            row.task, row.trace.draft = task, drafts[id(task)]
            if task.template is not None:
                row.template = encode_template(self.carry.policy, task, self.settings)
        if rows:
            # Unlike an executor, this pool does not wait for a tool that hangs when it is left.
            with ThreadPool(MOST_OBSERVING) if self.observe else nullcontext() as threads:
                _Generation(self, rows, threads).run()
        return [row.trace for row in rows]


class _Generation:
    """A row goes round: observing → at a boundary → queued for a lane → denoising."""

    def __init__(self, engine: Engine, rows: list[Row], threads: ThreadPool | None) -> None:
        self.engine, self.policy, self.threads = engine, engine.carry.policy, threads
        rows = sorted(rows, key=lambda row: -len(row.trace.prompt))
        carry, settings = engine.carry, engine.settings
        longest = engine.longest(rows[0].trace.prompt)
        cache, lanes = engine.device.cache(carry, settings, len(rows), longest)
        stepper = engine.device.stepper(carry, settings)
        self.scheduler = Scheduler(carry, settings, cache, lanes, stepper, engine.relay_steps)
        self.observing: deque[tuple[Row, AsyncResult[str | None]]] = deque()
        self.at_boundary: list[Row] = []
        self.queued: deque[Row] = deque()
        for row in rows:
            self._next_chunk(row, new_turn=True)

    def run(self) -> None:
        scheduler = self.scheduler
        while scheduler.busy or self.queued or self.at_boundary or self.observing:
            # Observations are taken up only when nothing else can run. Tools then work while the
            # device does, and their timing never decides what is batched together.
            idle = not (scheduler.busy or self.queued)
            if idle and self.observing:
                self._take_observations()
            # An intervention needs all the rows at one boundary.
            if self.at_boundary and (not self.engine.intervention or (idle and not self.observing)):
                self._cross()
            self._admit()
            if scheduler.busy:
                self._finish(scheduler.step())

    def _next_chunk(self, row: Row, new_turn: bool) -> None:
        row.observation = NOTHING
        if new_turn and self.engine.observe and self.threads:
            future = self.threads.apply_async(self.engine.observe, (row.task, [*row.trace.replies]))
            self.observing.append((row, future))
        else:
            self.at_boundary.append(row)

    def _take_observations(self) -> None:
        for _ in range(min(len(self.observing), self.scheduler.lanes)):
            row, future = self.observing.popleft()
            future.wait(self.engine.timeout)
            if not future.ready():
                raise UserError(
                    f"The env gave no observation in {self.engine.timeout:g} s. Look for where it "
                    "hangs, or raise rollout.timeout."
                )
            text, index = future.get(), len(row.trace.chunks)
            if text is None and index:
                self.scheduler.release(row)
                continue
            if text:
                row.observation = encode_observation(self.policy, text)
                row.trace.observations[index] = text
            if index:
                row.trace.draft = ""
            row.reply_start = index
            self.at_boundary.append(row)

    def _cross(self) -> None:
        engine, rows, self.at_boundary = self.engine, self.at_boundary, []
        cross(engine.carry, engine.settings, rows, engine.intervention)
        for row in rows:
            row.trace.forward_passes += engine.carry.writes and bool(row.trace.chunks)
        # Those that hold a lane go first, or they could wait for ever behind one that needs it.
        self.queued.extendleft(row for row in reversed(rows) if row.lane is not None)
        self.queued.extend(row for row in rows if row.lane is None)

    def _admit(self) -> None:
        scheduler, queued, rows = self.scheduler, self.queued, []
        while queued and queued[0].lane is not None:
            rows.append(queued.popleft())
        if queued:  # rows that are waiting give up their lanes
            for row in [*self.at_boundary, *(row for row, _ in self.observing)]:
                scheduler.release(row)
        room = scheduler.free_lanes
        while queued and room:
            # A group goes in together, if it ever can, so that its prompt is computed once.
            size = len(list(takewhile(lambda row: row.prefix is queued[0].prefix, queued)))
            if room < size <= scheduler.lanes:
                break
            rows += [queued.popleft() for _ in range(min(size, room))]
            room -= min(size, room)
        if rows:
            scheduler.begin(rows, [self._window(row) for row in rows])

    def _window(self, row: Row) -> Ids:
        size = self.engine.settings.chunk_size
        assert row.prefix is not None
        window = np.full(self.policy.layout.window(row.prefix, size), self.policy.mask_id)
        if row.template is not None:
            given = row.template[(len(row.trace.chunks) - row.reply_start) * size :][: len(window)]
            window[:] = np.pad(
                given, (0, len(window) - len(given)), constant_values=row.template[-1]
            )
        return window

    def _finish(self, rows: list[Row]) -> None:
        engine, scheduler = self.engine, self.scheduler
        if written := [row for row in rows if row.writing]:
            scheduler.keep_writes(written)
        for row in rows:
            if not row.writing:
                row.trace.chunks.append(scheduler.chunk(row))
                row.replied = self._read_text(row)
                spent = len(row.trace.chunks) == engine.settings.max_chunks
                if spent or (row.replied and not engine.observe):
                    scheduler.release(row)
                    continue
                if engine.carry.writes and self.policy.layout.has_write_slots:
                    scheduler.write(row)
                    continue
            self._next_chunk(row, new_turn=row.replied)

    def _read_text(self, row: Row) -> bool:
        """Decode the row's newest chunk, and say whether it completes a reply."""
        trace, policy = row.trace, self.policy
        chunks = trace.chunks[row.reply_start :]
        trace.texts.append(policy.decode(chunks[-1].ids))
        if len(chunks) == 1:
            trace.replies.append(trace.texts[-1])
        else:
            trace.replies[-1] = policy.decode(np.concatenate([chunk.ids for chunk in chunks]))
        if self.engine.settings.ignore_eos:
            return False
        ended = chunks[-1].ids[-1] in policy.end_ids
        return ended or self.engine.finished(trace.draft + trace.text, row.task)
