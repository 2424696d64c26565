"""Copies of a run's metrics, settings and samples, kept through accelerate's trackers."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

import yaml

from baton.formats import Json
from baton.store.directory import RunDirectory
from baton.store.paths import WARM_START
from baton.terminal import note

COLUMNS = ["prompt", "completion", "reward", "advantage", "correct"]
SECONDS_TO_CONNECT = 30


class Copy(Protocol):
    def metrics(self, row: Json) -> None: ...
    def samples(self, step: int, rows: Sequence[Json]) -> None: ...
    def close(self, failed: bool) -> None: ...


class WandbCopy:
    def __init__(self, run: RunDirectory) -> None:
        import wandb
        from accelerate.tracking import WandBTracker

        settings, path = run.config.wandb, run.path
        if not (path / "wandb-id").exists():  # kept, so that a resumed run continues its record
            run.write("wandb-id", uuid.uuid4().hex)
        name = settings.name or f"{path.parent.name}/{path.name}"
        if settings.name and path.name == WARM_START:
            name += f"/{WARM_START}"
        self.tracker = WandBTracker(
            settings.project,
            entity=settings.entity,
            name=name,
            group=settings.group,
            id=(path / "wandb-id").read_text(),
            config=run.config.model_dump(),
            dir=path,
            resume="allow",
            reinit="create_new",  # the script that calls Baton may have a record of its own open
            settings=wandb.Settings(console="off", quiet=True, init_timeout=SECONDS_TO_CONNECT),
        )
        self.tracker.start()
        # W&B's own step cannot go back, and the steps after a checkpoint may be taken twice.
        self.tracker.run.define_metric("*", step_metric="step")

    def metrics(self, row: Json) -> None:
        self.tracker.log(row)

    def samples(self, step: int, rows: Sequence[Json]) -> None:
        import wandb

        cells = [[_cell(row[name]) for name in COLUMNS] for row in rows]
        self.tracker.log({"step": step, "samples": wandb.Table([*COLUMNS], cells)})

    def close(self, failed: bool) -> None:
        self.tracker.run.finish(exit_code=int(failed))


class TensorboardCopy:
    def __init__(self, run: RunDirectory) -> None:
        from accelerate.tracking import TensorBoardTracker

        step = run.progress.step
        # TensorBoard hides what an earlier attempt logged from `purge_step` on.
        self.tracker = TensorBoardTracker("tensorboard", run.path, purge_step=step + 1)
        self.tracker.start()
        settings = yaml.safe_dump(run.config.model_dump(), sort_keys=False, allow_unicode=True)
        self.tracker.log({"settings": verbatim(settings)}, step=step)

    def metrics(self, row: Json) -> None:
        values = {name: x for name, x in row.items() if name != "step" and x is not None}
        self.tracker.log(values, step=row["step"])

    def samples(self, step: int, rows: Sequence[Json]) -> None:
        texts = ["\n".join(f"{name}: {_cell(row[name])}" for name in COLUMNS) for row in rows]
        self.tracker.log({"samples": verbatim("\n\n".join(texts))}, step=step)

    def close(self, failed: bool) -> None:
        self.tracker.finish()


class Tracker:
    """A copy that fails says so once and is dropped. The run directory has everything."""

    def __init__(self, run: RunDirectory) -> None:
        self.run = run
        self.copies: dict[str, Copy] = {}

    def __enter__(self) -> "Tracker":
        config = self.run.config
        for name, wanted, start in (
            ("Weights & Biases", config.wandb.project, WandbCopy),
            ("TensorBoard", config.tensorboard.enabled, TensorboardCopy),
        ):
            if wanted:
                with self._guard(name):
                    _start_accelerate()
                    self.copies[name] = start(self.run)
        return self

    def metrics(self, row: Json) -> None:
        for name, copy in list(self.copies.items()):
            with self._guard(name):
                copy.metrics(row)

    def samples(self, step: int, rows: Sequence[Json]) -> None:
        for name, copy in list(self.copies.items()):
            with self._guard(name):
                copy.samples(step, rows)

    def __exit__(self, failure: type | None, *_: object) -> None:
        for name in list(self.copies):
            with self._guard(name):
                self.copies.pop(name).close(failed=failure is not None)

    @contextmanager
    def _guard(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            remedy = ""
            if isinstance(error, ImportError):
                remedy = ". Install Baton's `wandb` or `tensorboard` extra."
            note(f"{name} failed, so training goes on without it: {error}{remedy}")
            if name in self.copies:
                with suppress(Exception):
                    self.copies.pop(name).close(failed=True)


def verbatim(text: str) -> str:
    """Markdown, which is what TensorBoard renders, that shows `text` as it is."""
    return "\n".join(f"    {line}" for line in text.splitlines())


def _cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def _start_accelerate() -> None:
    """Its trackers need its process state, which the driver must get without joining a group."""
    from accelerate import PartialState
    from accelerate.utils import patch_environment

    # Without the NCCL settings it refuses machines with several RTX 4000 cards.
    with patch_environment(LOCAL_RANK=-1, NCCL_P2P_DISABLE=1, NCCL_IB_DISABLE=1):
        PartialState()
