"""The run directory: one writer at a time, atomic saves, and resuming only the same run."""

import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import yaml
from filelock import FileLock, Timeout

from baton.config.recipes import Origin
from baton.config.schema import Config
from baton.errors import UserError
from baton.formats import FORMAT, RUN_RECORD, Json, read_json, read_run_record
from baton.store.integrity import PROGRESS, damage, manifest
from baton.store.paths import checkpoint_name, checkpoints, has_begun, latest_checkpoint, step_of
from baton.store.permissions import follow_umask
from baton.store.resuming import refuse_changes
from baton.terminal import note

LOGS = METRICS, SAMPLES = "metrics.jsonl", "samples.jsonl"
EVALUATIONS, REPORT, SUMMARY = "evaluations.jsonl", "report.html", "summary.json"


@dataclass
class Progress:
    """The driver's share of a checkpoint."""

    step: int = 0
    seconds: float = 0.0
    before: Json | None = None  # the evaluation at step 0
    best_step: int | None = None  # by validation
    best_score: float | None = None
    validation_due: bool = False  # this step's was interrupted
    digests: dict[str, int] = field(default_factory=dict)  # of what those scores were measured by


def is_run(folder: Path) -> bool:
    has_saves = (folder / "checkpoints").is_dir() or (folder / "model/baton.json").exists()
    return (folder / "config.yaml").exists() and has_saves


def stage_of(metrics: Json) -> str:
    """Of the run that logged this row. Format 1 records it nowhere else."""
    return "rl" if "reward" in metrics else "sft"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder. The system drops the lock when its process dies, however it dies."""
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # A run that ended as it began may have left an empty `checkpoints`.
        held = (path for path in folder.glob("[!.]*") if not path.is_dir() or any(path.iterdir()))
        if not is_run(folder) and any(held):
            raise UserError(f"{folder} holds files and is not a run. Choose another --output.")
        lock.acquire()
    except Timeout:
        raise UserError(f"Another run is writing to {folder}. Choose another --output.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error}") from error
    try:
        yield
    finally:
        lock.release()


def read_log(path: Path) -> Iterator[Json]:
    """Its rows, without any line that a kill left half written or an editor left blank."""
    if path.exists():
        with path.open("rb") as lines:
            for line in lines:
                try:
                    row = json.loads(line)
                except ValueError:
                    continue
                if isinstance(row, dict) and isinstance(row.get("step"), int):
                    yield row


class RunDirectory:
    """Open under `locked`. Opening changes nothing, and refuses whatever would lose work.

    `free` names settings that this stage may change, beside its steps and the adjustable ones.
    """

    def __init__(
        self,
        path: Path,
        config: Config,
        stage: Literal["sft", "rl"],
        origin: Origin | None = None,
        free: Collection[str] = (),
    ) -> None:
        self.path, self.config, self.stage, self.origin = path, config, stage, origin
        self.steps = (config.sft if stage == "sft" else config.rl).steps
        self.progress = Progress()
        self.result: Json | None = None  # the summary, if there is nothing more to do
        self.finished = False  # whether model/ is that of the last step
        if has_begun(path):
            self._refuse_other_stage()
            written = origin.written if origin else []
            refuse_changes(path, config, {f"{stage}.steps", *free}, written)
            self._read_progress()
            self._protect_finished_steps()

    @property
    def latest(self) -> Path | None:
        return latest_checkpoint(self.path)

    def _refuse_other_stage(self) -> None:
        first = next(self._metrics(), None)
        if first and (stage := stage_of(first)) != self.stage:
            raise UserError(f"{self.path} holds a run of {stage}.train. Choose another --output.")

    def _read_progress(self) -> None:
        if latest := self.latest:
            state = read_json(latest / PROGRESS)
            del state["format"]
            state.pop("files", None)
            self.progress = Progress(**state)

    def _protect_finished_steps(self) -> None:
        """model/ is replaced only by a later step's, which a checkpoint must lead to."""
        has_model, summary = (self.path / "model").exists(), {}
        with suppress(UserError):
            summary = read_json(self.path / SUMMARY) if has_model else {}
        reached = max(self.progress.step, summary.get("steps", 0))
        if self.steps < reached:
            raise UserError(f"{self.path} is already at step {reached}, past {self.steps}.")
        self.finished = summary.get("steps") == self.steps
        if self.finished and self.progress.step < self.steps:
            self.result = summary
        elif not self.latest and (found := checkpoints(self.path)):
            raise UserError(
                f"{self.path} has no whole checkpoint: in {found[-1].name}, {damage(found[-1])}. "
                "Restore that file, or choose another --output."
            )
        elif not self.latest and has_model and (reached if summary else any(self._metrics())):
            raise UserError(
                f"{self.path} has a finished model, and no checkpoint to go on from. To train it "
                f"further, give --model {self.path / 'model'} and another --output."
            )

    def _metrics(self) -> Iterator[Json]:
        return read_log(self.path / METRICS)

    def rendezvous(self) -> Path:
        """A new file's name, for learners to find each other by."""
        for old in self.path.glob(".rendezvous-*"):
            old.unlink(missing_ok=True)
        return self.path / f".rendezvous-{uuid.uuid4().hex}"

    def begin(self, devices: Json | None = None) -> None:
        """Record the settings, and forget what was logged after the checkpoint."""
        settings = {"format": FORMAT} | self.config.model_dump(exclude={"output"})
        (self.path / "checkpoints").mkdir(exist_ok=True)
        self.write("config.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
        self.write(RUN_RECORD, json.dumps(self._record(devices), indent=2) + "\n")
        self._set_damaged_checkpoints_aside()
        for name in LOGS:
            with self.staging(name) as partial, partial.open("w") as log:
                for row in read_log(self.path / name):
                    if row["step"] <= self.progress.step:
                        log.write(json.dumps(row) + "\n")

    def _record(self, devices: Json | None) -> Json:
        record = read_run_record(self.path)
        if self.origin:
            record["written"] = self.origin.written
            if self.origin.recipe or not has_begun(self.path):  # its config.yaml names none
                record["recipe"] = self.origin.recipe
        if devices:
            record.setdefault("devices", []).append({"from_step": self.progress.step} | devices)
        return record | {"format": FORMAT, "stage": self.stage, "folder": str(self.path.resolve())}

    def _set_damaged_checkpoints_aside(self) -> None:
        """Or they would count among those to keep, and push a whole one out."""
        for checkpoint in checkpoints(self.path):
            if problem := damage(checkpoint):
                aside = checkpoint.with_name(f"damaged-{checkpoint.name}-{uuid.uuid4().hex[:6]}")
                note(f"In {checkpoint}, {problem}. It is set aside as {aside.name}.")
                with self._reporting():
                    checkpoint.rename(aside)
        if self.progress.best_step not in [step_of(path) for path in checkpoints(self.path)]:
            self.progress.best_step = self.progress.best_score = None

    def log(self, name: str, rows: Iterable[Json]) -> None:
        with self._reporting(), (self.path / name).open("a") as log:
            log.writelines(json.dumps(row, default=str) + "\n" for row in rows)

    def write(self, name: str, text: str) -> None:
        with self.staging(name) as partial:
            partial.write_text(text, encoding="utf-8")

    @contextmanager
    def checkpoint(self) -> Iterator[Path]:
        """Yields the folder for the learner to fill."""
        with self.staging(checkpoint_name(self.progress.step)) as partial:
            partial.mkdir()
            yield partial
            state = {"format": FORMAT, "files": manifest(partial)} | asdict(self.progress)
            (partial / PROGRESS).write_text(json.dumps(state))
            _flush(self.path / name for name in LOGS)
        for old in checkpoints(self.path)[: -self.config.checkpoint.keep]:
            if step_of(old) != self.progress.best_step:
                self._discard(old)

    @contextmanager
    def staging(self, name: str) -> Iterator[Path]:
        """Yields a path to write, which takes the place of `name` only once it is whole."""
        partial, target = self.path / ".partial", self.path / name
        with self._reporting():
            _remove(partial)
            try:
                yield partial
                if partial.is_dir():
                    follow_umask(partial)
                _flush([*partial.rglob("*"), partial])
                if target.is_dir():
                    self._discard(target)
                partial.replace(target)
                _flush([target.parent])
            finally:
                _remove(partial)

    def _discard(self, folder: Path) -> None:
        # Moved first, so that a kill leaves no half of a folder under its own name.
        _remove(self.path / ".discarded")
        _remove(folder.replace(self.path / ".discarded"))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.path}: {error}. Earlier checkpoints are intact."
            ) from error


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _flush(paths: Iterable[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
