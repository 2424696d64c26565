"""The test sets of one `rl.eval` command, and a model's scores on them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from baton.carry import CARRIES
from baton.cluster.actors import connect
from baton.config.generation import UNMASKING_RULES
from baton.config.layering import explain, merge, resolve_without_model
from baton.config.schema import Config
from baton.errors import UserError
from baton.formats import Json
from baton.resolve import resolve
from baton.rollout.evaluation import scores
from baton.rollout.pool import Pool
from baton.store.directory import is_run
from baton.task import Group, Task
from baton.terminal import note
from baton.trace import Intervention
from baton.train import launch
from envs.grading import Grading
from envs.mixture import MixedGrading
from envs.setup import open_env, open_tasks
from rl.diagnostics import probes

ATTENTION_TRACES = 32
# Recipes that agree on these, and on `decode.shift`, share one loaded model.
OF_THE_WORKERS = {"model", "seed", "causal_block", "aligned_blocks", "precision", "carry", "lora"}


@dataclass(frozen=True)
class Plan:
    """What to measure, beside the settings."""

    recipes: Sequence[str]
    data: Sequence[str] = ()
    thresholds: Sequence[float] = ()
    budgets: Sequence[float] = ()
    intervention: Intervention | None = None
    diagnose: bool = False

    def decodings(self, config: Config) -> list[Config]:
        rules = [("threshold", x) for x in self.thresholds] + [("budget", x) for x in self.budgets]
        unset = {f"decode.{rule}": None for rule in UNMASKING_RULES}
        try:
            return [config.updated(unset | {f"decode.{rule}": x}) for rule, x in rules] or [config]
        except ValidationError as error:
            raise explain(error, []) from error


@dataclass(frozen=True)
class Benchmark:
    name: str  # which is also its tasks' `source`
    grading: Grading
    tasks: list[Task]


def open_benchmarks(plan: Plan, given: Json) -> list[Benchmark]:
    """Reads all the test sets, so that a mistake in the last is found before the first is run."""
    if plan.data and len(plan.recipes) > 1:
        raise UserError(
            "--data goes with one recipe. For several, write each as a file with its eval.data."
        )
    if (plan.thresholds or plan.budgets) and {*UNMASKING_RULES} & {*given.get("decode", {})}:
        raise UserError(
            "--thresholds and --budgets say how many tokens a step reveals, so leave out "
            "decode.threshold, decode.budget and decode.tokens_per_step."
        )
    each = [merge(given, {"eval": {"data": name}}) for name in dict.fromkeys(plan.data)]
    return [
        benchmark
        for recipe in dict.fromkeys(plan.recipes)
        for settings in each or [given]
        for benchmark in _open(recipe, settings, plan)
    ]


def measure(benchmarks: Sequence[Benchmark], plan: Plan) -> Iterator[tuple[Json, list[Group]]]:
    """A result, with its samples, for each benchmark at each threshold or budget."""
    for _, alike in itertools.groupby(benchmarks, _workers_settings):
        sharing = list(alike)
        config = sharing[0].grading.config
        grading = MixedGrading({each.name: each.grading for each in sharing}, config)
        with connect(config, training=False) as cluster:
            pool = Pool(cluster, config, grading)
            for benchmark in sharing:
                _check(pool, benchmark)
            for benchmark in sharing:
                for decoding in plan.decodings(benchmark.grading.config):
                    yield _measure(pool, benchmark, decoding, plan)


def _open(recipe: str, given: Json, plan: Plan) -> Iterator[Benchmark]:
    """One for each source of the recipe's test tasks."""
    config = resolve(recipe, given)
    if config.model is None:
        raise UserError("Give the model to evaluate with --model.")
    if (plan.intervention or plan.diagnose) and not CARRIES.load(config.carry.kind).has_slots:
        raise UserError(f"carry.kind {config.carry.kind} has no slots to tamper with or probe.")
    if config.eval.samples > 1 and not config.decode.temperature:
        raise UserError("Greedy samples are all alike, so eval.samples needs decode.temperature.")
    plan.decodings(config)
    grading, model = open_env(launch.stay_in_process(config, given)).required(), Path(config.model)
    if grading.config.eval.data:
        _note_training_data(model.absolute(), grading.config.eval.data)

    is_own = Path(recipe).resolve().parent in model.resolve().parents[:2]
    own_name = "test tasks" if is_own and Path(recipe).name == "config.yaml" else recipe
    name = given.get("eval", {}).get("data") or own_name
    tasks = open_tasks(grading.handle.env, grading.config).reported
    for source in dict.fromkeys(task.source for task in tasks):
        label = name if source is None else f"{name}: {source}"
        own = [task for task in tasks if task.source == source]
        yield Benchmark(label, grading.for_task(own[0]), [replace(t, source=label) for t in own])


def _note_training_data(model: Path, data: str) -> None:
    for run in filter(is_run, model.parents[:2]):
        stored = resolve_without_model(str(run / "config.yaml"), {})
        each = [stored, *map(stored.of_source, stored.mix)]
        if any(data in config.rl.data + config.sft.data for config in each):
            note(
                f"This model was trained on {data}. For its held-out tasks alone, give "
                f"{run / 'config.yaml'} as the recipe, and no --data."
            )


def _workers_settings(benchmark: Benchmark) -> object:
    config = benchmark.grading.config
    return config.model_dump(include=OF_THE_WORKERS), config.decode.shift


def _check(pool: Pool, benchmark: Benchmark) -> None:
    tasks, decode = benchmark.tasks, benchmark.grading.config.decode
    pool.ask(lambda worker: worker.check(tasks, decode))


def _measure(
    pool: Pool, benchmark: Benchmark, config: Config, plan: Plan
) -> tuple[Json, list[Group]]:
    label = f"Evaluating on {benchmark.name}"
    groups = list(pool.evaluate(benchmark.tasks, label, plan.intervention, config))
    result = {"data": benchmark.name} | config.decode.model_dump(include={"threshold", "budget"})
    result |= scores(groups) | {"intervention": plan.intervention}
    if plan.diagnose:
        traces = [group.traces[0] for group in groups[:ATTENTION_TRACES]]
        attention = pool.ask(lambda worker: worker.attention(traces))
        result |= {"probes": probes(benchmark.grading.handle.env, groups), "attention": attention}
    return result, groups
