"""Sample solutions from a served teacher, and write those that the env verifies as SFT data."""

import copy
import itertools
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout

from baton.config import cli
from baton.config.layering import flatten, resolve_without_model
from baton.config.schema import Config
from baton.data.layouts import CONVERSATION, filled
from baton.data.splits import DEFAULT_EXAMPLES, Splits
from baton.errors import UserError
from baton.formats import FORMAT, Json, check_format, read_json
from baton.prompts import as_messages, conversation, opening_words
from baton.seeds import stream
from baton.store.paths import output_folder
from baton.task import Message, Task
from baton.terminal import note, progress
from envs.base import Env
from envs.setup import open_env
from rewards.server import Client, Rejected


def solve(client: Client, env: Env, config: Config, number: int, task: Task) -> Json | None:
    """A row of SFT data from the first sampled solution that is right, if one is."""
    teacher, (messages, tools) = config.teacher, conversation(task.prompt)
    options: Json = {"temperature": teacher.temperature} | ({"tools": tools} if tools else {})
    if opening_words(task.prompt):
        options |= {"continue_final_message": True, "add_generation_prompt": False}  # vLLM's
    for seed in stream(config.seed, "teacher", number).integers(2**31, size=teacher.attempts):
        try:
            text, whole = client.chat(list(map(_as_sent, messages)), seed=int(seed), **options)
        except Rejected as error:
            if number == 0:  # the settings are the likelier cause
                raise
            note(f"Skipped {task.origin}. {error}")
            return None
        if whole and env.scores([text], [task])["correct"][0]:
            return _row(task, text)
    return None


def _as_sent(message: Message) -> Message:
    """OpenAI's API takes a tool call's arguments as JSON text."""
    calls = copy.deepcopy(message.get("tool_calls") or [])
    for call in calls:
        call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    return message | {"tool_calls": calls} if calls else message


def _row(task: Task, text: str) -> Json:
    """The env must find the same task in it, so no column that it reads is overwritten."""
    columns = filled(task.columns)
    is_reworded = columns.get("prompt", task.prompt) != task.prompt
    if not is_reworded and columns.keys().isdisjoint(CONVERSATION):
        return task.columns | {"prompt": task.prompt, "completion": text}
    turns = [*as_messages(task.prompt), {"role": "assistant", "content": text}]
    return task.columns | {"messages": turns}


def resume(output: Path, record: Path, settings: Json) -> Json:
    """How far an earlier call got. What it wrote after its last record is dropped."""
    if not output.exists():
        return {"format": FORMAT, "settings": settings, "tasks": 0, "kept": 0, "bytes": 0}
    if not record.exists():
        raise UserError(f"{output} exists, and sft.distill did not write it. Choose another name.")
    state = read_json(record)
    check_format(state, record)
    old, new = flatten(state["settings"]), flatten(settings)  # an env may have gained a setting
    if changed := [name for name in old if old[name] != new.get(name)]:
        raise UserError(f"{output} was begun with another {changed[0]}. Choose another name.")
    if output.stat().st_size < state["bytes"]:
        raise UserError(f"{output} has been cut since it was written. Choose another name.")
    return state


def distill(config: Config, env: Env, output: Path) -> Json:
    record = output.with_name(output.name + ".progress")
    if output.exists() and record.exists() and read_json(record).get("format") == 1:
        config = config.updated({"eval.hold_out": "rank"})  # or its tasks would come in a new order
    splits = Splits(env, config, config.rl.data)
    count = config.teacher.tasks or splits.training_size or DEFAULT_EXAMPLES
    count = min(count, splits.training_size or count)
    client = Client(config.teacher)
    settings = config.model_dump(include={"seed", "env"})
    settings["data"] = ", ".join(config.rl.data) or None
    settings |= {"teacher": client.model, "eval.data": splits.config.eval.data}
    state = resume(output, record, settings)

    def save() -> None:
        (partial := record.with_suffix(".partial")).write_text(json.dumps(state))
        partial.replace(record)

    save()
    with ExitStack() as stack:
        file = stack.enter_context(output.open("ab", buffering=0))
        show = stack.enter_context(progress("Distilling", count, state["tasks"]))
        threads = ThreadPoolExecutor(config.teacher.concurrency)
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        file.truncate(state["bytes"])
        # Rows are written in order, so that one number says how far the work has got.
        started = (
            threads.submit(solve, client, env, config, number, splits.training(number))
            for number in range(state["tasks"], count)
        )
        ahead = list(itertools.islice(started, 4 * config.teacher.concurrency))
        while ahead:
            if row := ahead.pop(0).result():
                state["bytes"] += file.write(json.dumps(row, default=str).encode() + b"\n")
                state["kept"] += 1
            state["tasks"] += 1
            save()
            show(state["tasks"], f"{state['kept']} kept")
            ahead += itertools.islice(started, 1)
    return state


def main() -> Iterator[str]:
    aliases = {"teacher": "teacher.url", "data": "rl.data"}
    parser = cli.Parser("sft.distill", __doc__, ("output", "seed", "env", "teacher"), aliases)
    arguments, given = parser.read()
    config = resolve_without_model(arguments.recipe, given)
    if not config.teacher.url or not str(config.output).endswith(".jsonl"):
        raise UserError("Give the server with --teacher URL, and a file with --output FILE.jsonl.")
    if config.mix:
        raise UserError("sft.distill takes one env at a time. Give a recipe without a mix.")
    grading = open_env(config)
    config, env = grading.config, grading.handle.env
    if not env.has_verdict:
        raise UserError(f"The env {config.env.name} has no verdict, so it can verify nothing.")
    output = output_folder(config.output, arguments.recipe)
    try:
        with FileLock(output.with_name(f".{output.name}.lock"), blocking=False):
            state = distill(config, env, output)
    except Timeout:
        raise UserError(f"Another process is writing {output}.") from None
    except OSError as error:
        raise UserError(f"Cannot write {output}: {error}") from error
    yield f"Kept verified solutions of {state['kept']} of {state['tasks']} tasks in {output}"


if __name__ == "__main__":
    cli.run(main)
