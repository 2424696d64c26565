"""The carries on LongArithmetic after SFT, and what the registers hold."""

from typing import get_args

import torch

from baton.carry.history import History
from baton.carry.load import read_carry
from baton.config.layering import nest
from baton.model.replica import Replica
from baton.resolve import resolve
from baton.rollout.request import Request
from baton.rollout.worker import Worker
from baton.trace import Intervention
from benchmarks.cells import each_seed, evaluate, over_seeds, run, spread
from benchmarks.table import show
from envs.setup import open_env, open_tasks
from rl import api
from rl.diagnostics import probes

RECIPE = "long-arithmetic"
KINDS = ("registers", "registers+relay", "memory", "text", "context")
INTERVENTIONS = get_args(Intervention)
FACTS = {"running total": "r", "final answer": "r", "next operation": "accuracy"}
TOTALS = (1, 3)  # the last four tokens of a chunk hold two, so three tell `text` from the rest
CASES = [*((kind, 1) for kind in KINDS), ("registers", 3), ("text", 3)]


def tasks(totals=1):
    operations = 9 if totals == 1 else 15
    chunks = operations // 3 + 1  # the last is for the answer
    sizes = {"env.totals": totals, "env.operations": operations, "decode.max_chunks": chunks}
    return sizes | {"eval.examples": 500}


def trained(kind, seed, variant="", totals=1, **settings):
    settings |= tasks(totals) | {"carry.kind": kind, "sft.steps": 1400}
    if "relay" in kind:  # an unrolled step takes one chunk of each example, and a chunked step all
        settings["sft.batch_size"] = 8 * settings["decode.max_chunks"]
    return run(api.fine_tune, RECIPE, f"arithmetic-{totals}-{kind}{variant}", seed, **settings)


def cell(kind, totals, seed):
    model = trained(kind, seed, totals=totals)
    result = {"intact": model["accuracy_after"]}
    if kind == "registers":
        for how in INTERVENTIONS:
            result[how] = evaluate(RECIPE, model, how, intervene=how, **tasks(totals))["accuracy"]
        result |= probed(model["model"], totals, seed)
    return result


@torch.no_grad()
def probed(model, totals, seed):
    """The same completions, written into the slots by the trained model and by an untrained one."""
    torch.set_num_threads(1)
    grading = open_env(resolve(RECIPE, nest(tasks(totals) | {"model": str(model), "seed": seed})))
    config, env = grading.config, grading.handle.env
    request = Request("evaluation", open_tasks(env, config).reported, samples=1)
    groups = Worker(config, grading).sample(request)
    as_trained = probes(env, groups)

    untrained = read_carry(config.updated({"model": None}), env.words())
    Replica(untrained.policy)
    for index in range(1, config.decode.max_chunks):
        live = [group.traces[0] for group in groups if index < len(group.traces[0].chunks)]
        states = untrained.state([History.before(trace, index) for trace in live])
        for trace, state in zip(live, states.cpu().numpy(), strict=True):
            trace.chunks[index].state[:] = state
    return {"trained": as_trained, "untrained": probes(env, groups)}


def scores_of(found, how):
    if not found:
        return ["", ""]
    return [spread(found[how]), each_seed(found[how])]


if __name__ == "__main__":
    found = over_seeds(cell, CASES)
    cases = [(f"`{kind}`", kind, "intact") for kind in KINDS]
    cases += [(f"`registers`, under `{how}`", "registers", how) for how in INTERVENTIONS]
    rows = [
        [label, *(x for totals in TOTALS for x in scores_of(found.get((kind, totals)), how))]
        for label, kind, how in cases
    ]
    show(["Carry", "One total, %", "For each seed", "Three totals, %", "For each seed"], rows)

    columns = [(totals, write) for totals in TOTALS for write in ("trained", "untrained")]
    scores = [found["registers", totals][write] for totals, write in columns]
    rows = [
        [f"{fact} ({score})", *(spread([p[fact][score] for p in seeds], 1, 2) for seeds in scores)]
        for fact, score in FACTS.items()
    ]
    show(["Probe", *(f"{totals} total(s), {write}" for totals, write in columns)], rows)
