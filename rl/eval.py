"""Score a model on the test tasks of one recipe or several, and look into what it carries."""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from baton.config import cli
from baton.config.layering import flatten, merge
from baton.errors import UserError
from baton.formats import Json, read_json
from baton.rollout.evaluation import sample_rows
from baton.store.directory import EVALUATIONS, REPORT, SUMMARY, is_run, locked
from baton.store.paths import output_folder
from baton.task import Group
from baton.terminal import printable
from baton.trace import Intervention
from rl.benchmarks import Benchmark, Plan, measure, open_benchmarks

CONDITIONS = ("data", "threshold", "budget")  # what tells a command's results apart


def evaluate(
    benchmarks: Sequence[Benchmark], plan: Plan, given: Json, results: str | None = None
) -> Iterator[Json]:
    """Each result is stored as soon as it is known, so a later failure loses none."""
    file = _claim(output_folder(results, "")) if results else None
    model = Path(str(benchmarks[0].grading.config.model)).absolute()
    run = model.parent if model.name == "model" and is_run(model.parent) else None
    for result, groups in measure(benchmarks, plan):
        if file:
            _write_samples(file, result, groups)
        if run:
            _add_to_report(run, {"command": _command(plan, given)} | result)
        yield result


def main() -> Iterator[str]:
    sections = (*cli.COMMON, "rewards", "reward_weights", "env", "eval", "rollout", "judge")
    parser = cli.Parser("rl.eval", __doc__, sections)
    add = parser.add_argument
    add("others", nargs="*", metavar="RECIPE", help="more recipes, for the same table")
    several: Json = {"nargs": "+", "default": [], "metavar": "X"}
    add("--data", **several, help="files or Hub names of test tasks, each scored by itself")
    add("--thresholds", **several, type=float, help="evaluate at each of these decode.threshold")
    add("--budgets", **several, type=float, help="evaluate at each of these decode.budget")
    add("--intervene", choices=get_args(Intervention), help="tamper with the carried state")
    add("--diagnose", action="store_true", help="probe the slots, and measure their attention")
    add("--results", metavar="FILE", help="write every sample and its verdict to a new file")
    add("--json", action="store_true", help="print a line of JSON for each result")
    asked, given = parser.read()
    if asked.data == ["null"]:
        asked.data, given = [], merge(given, {"eval": {"data": None}})
    recipes = [asked.recipe, *asked.others]
    plan = Plan(
        recipes, asked.data, asked.thresholds, asked.budgets, asked.intervene, asked.diagnose
    )
    results = evaluate(open_benchmarks(plan, given), plan, given, asked.results)
    yield from map(json.dumps, results) if asked.json else map(printable, _shown(list(results)))


def _command(plan: Plan, given: Json) -> str:
    """The arguments that repeat the evaluation, with `--model`."""
    options = {name: value for name, value in flatten(given).items() if name != "model"}
    own = {"data": plan.data, "thresholds": plan.thresholds, "budgets": plan.budgets}
    options |= {name: list(values) for name, values in own.items() if values}
    if plan.intervention:
        options["intervene"] = plan.intervention
    words = list(plan.recipes)
    for name, value in options.items():
        values = (value or [None]) if isinstance(value, list) else [value]
        words += [f"--{name}", *("null" if x is None else str(x) for x in values)]
    return shlex.join(words + ["--diagnose"] * plan.diagnose)


def _write_samples(file: Path, result: Json, groups: Sequence[Group]) -> None:
    conditions = {name: result[name] for name in CONDITIONS}
    with file.open("a") as lines:
        for number, group in enumerate(groups):
            for sample in sample_rows(group):
                del sample["source"]  # it is `data`
                row = conditions | {"task": number} | sample | {"columns": group.task.columns}
                lines.write(json.dumps(row, default=str) + "\n")


def _add_to_report(run: Path, row: Json) -> None:
    """If the run has finished, and is free to be written to."""
    from baton.report.page import render

    with suppress(UserError, OSError), locked(run):
        step = read_json(run / SUMMARY)["steps"]
        with (run / EVALUATIONS).open("a") as log:
            log.write(json.dumps({"step": step} | row) + "\n")
        (run / REPORT).write_text(render([run]), encoding="utf-8")


def _claim(path: Path) -> Path:
    """Find out now, and not after the evaluation, whether the file can be written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        path.unlink()
    except OSError as error:
        raise UserError(f"Cannot create {path}: {error.strerror}.") from error
    return path


def _shown(results: Sequence[Json]) -> Iterator[str]:
    if len(results) == 1:
        yield from _lines(results[0])
        yield from _diagnosis(results[0])
        return
    rows = [_cells(result) for result in results]
    heads = dict.fromkeys(head for row in rows for head in row)
    columns = [[head, *(row.get(head, "") for row in rows)] for head in heads]
    columns = [column for column in columns if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for name, *figures in zip(*columns, strict=True):
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
    for result in results:
        if diagnosis := list(_diagnosis(result)):
            conditions = [f"{name} {result[name]}" for name in CONDITIONS if result[name]]
            yield from ["", f"For {', '.join(conditions)}:", *diagnosis]


def _cells(result: Json) -> dict[str, str]:
    def cell(name: str, form: str) -> str:
        return "" if result[name] is None else format(result[name], form)

    rates = list(result.get("pass_at", {}).items())[1:]
    return {
        "Benchmark": result["data"],
        "Threshold": cell("threshold", "g"),
        "Budget": cell("budget", "g"),
        "Tasks": cell("examples", "d"),
        "Accuracy": cell("accuracy", ".1%"),
        "95% interval": " to ".join(f"{end:.1%}" for end in result.get("interval", ())),
        "Mean reward": cell("reward", ".3f"),
        "Forward passes": cell("forward_passes", ".1f"),
    } | {f"pass@{k}": f"{rate:.1%}" for k, rate in rates}


def _lines(summary: Json) -> Iterator[str]:
    if summary["accuracy"] is not None:
        low, high = summary["interval"]
        yield f"Accuracy        {summary['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})"
        for k, rate in list(summary["pass_at"].items())[1:]:
            yield f"pass@{k:<11}{rate:.1%}"
    yield f"Tasks           {summary['examples']}"
    yield f"Mean reward     {summary['reward']:.3f}"
    yield f"Forward passes  {summary['forward_passes']:.1f} an answer"
    for chunk, share in summary.get("by_finishing_chunk", {}).items():
        yield f"Ended in chunk {chunk}: {share['samples']} samples, {share['accuracy']:.1%} right"


def _diagnosis(summary: Json) -> Iterator[str]:
    for fact, scores in summary.get("probes", {}).items():
        yield f"Probe of {fact}: " + ", ".join(f"{name} {x:.3f}" for name, x in scores.items())
    for source, shares in summary.get("attention", {}).items():
        for target, layers in shares.items():
            by_layer = " ".join(f"{share:.2f}" for share in layers)
            yield f"Attention from {source.replace('_', ' ')} to {target}, by layer: {by_layer}"


if __name__ == "__main__":
    cli.run(main)
