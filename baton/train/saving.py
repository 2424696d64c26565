"""When a stage saves: now and then, at its end, and whatever else ends it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from baton.errors import UserError
from baton.store.directory import REPORT, RunDirectory
from baton.terminal import note
from baton.train.learner_group import LearnerGroup
from baton.train.stopping import Stopping

if TYPE_CHECKING:
    from baton.train.learner import Learner


class Saver[L: Learner]:
    def __init__(self, run: RunDirectory, learners: LearnerGroup[L], stop: str) -> None:
        self.run, self.learners, self.stop = run, learners, stop
        self.saved_step = run.progress.step
        self.began = time.monotonic() - run.progress.seconds

    @property
    def seconds(self) -> float:
        """Of the whole run, before any resume too."""
        return time.monotonic() - self.began

    def checkpoint(self) -> None:
        state = self.run.progress
        if state.step != self.saved_step:
            state.seconds = self.seconds
            with self.run.checkpoint() as folder:
                self.learners.all.save(folder, self.stop, True, self.run.latest)
            self.saved_step = state.step

    def model(self) -> None:
        with self.run.staging("model") as folder:
            self.learners.all.save(folder, self.stop, False, self.run.latest)

    def report(self) -> None:
        from baton.report.page import render

        self.run.write(REPORT, render([self.run.path]))

    @contextmanager
    def guarding(self, stopping: Stopping) -> Iterator[None]:
        """However the steps end, keep those that were taken."""
        with stopping.listening():
            try:
                yield
                self.checkpoint()
                stopping.check()
            except BaseException as error:
                if stopping.signals < 2 and self._rescue():
                    stopped = f"Stopped, and saved step {self.saved_step}."
                    if isinstance(error, KeyboardInterrupt):
                        raise KeyboardInterrupt(stopped) from None
                    note(stopped)
                raise

    def _rescue(self) -> bool:
        try:
            if self.learners.between_steps and self.learners.answering:
                self.checkpoint()
            self.report()
        except UserError as error:
            note(str(error))
        if self.saved_step != self.run.progress.step:
            note(f"The steps after step {self.saved_step} could not be saved.")
        return self.saved_step == self.run.progress.step
