"""Generate from a model, with the carry, decode settings and stopping rule that it brings."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from baton.config import cli
from baton.data.messages import read_prompt
from baton.data.source import read_tasks
from baton.errors import UserError
from baton.formats import Json
from baton.model.card import read_card
from baton.resolve import resolve
from baton.seeds import stream
from baton.task import BLANK, Prompt, Task
from baton.terminal import printable
from baton.trace import Trace
from envs.base import STOPPING_RULES, Env

WAVE = 256  # samples that are generated before any is printed


class Model:
    def __init__(self, given: Json) -> None:
        self.config = config = resolve(None, given)

        from baton.carry.load import read_carry
        from baton.decode.engine import Engine
        from baton.model.replica import Replica

        carry, stop = read_carry(config), STOPPING_RULES[read_card(given["model"]).stop]
        Replica(carry.policy)
        self.engine = Engine(carry, config.decode, lambda text, task: stop(text))

    def generate(
        self,
        *prompts: Prompt,
        samples: int = 1,
        seed: int | None = None,
        template: str | None = None,
    ) -> list[Trace]:
        """`samples` traces for each prompt, in order. A prompt is text, or a list of messages.

        A `template` is a completion to fill in, with `<|mask|>` for each token that is missing.
        """
        try:
            tasks = [
                Task(read_prompt(prompt), origin=f"Prompt {number}", template=template)
                for number, prompt in enumerate(prompts, 1)
            ]
        except ValueError as error:
            raise UserError(f"{error}. Give several prompts as generate(*prompts).") from None
        return list(self.traces(tasks, samples, self.config.seed if seed is None else seed))

    def traces(self, tasks: Sequence[Task], samples: int, seed: int) -> Iterator[Trace]:
        prompts = [self.engine.encode(task) for task in tasks]
        wanted = itertools.product(range(len(prompts)), range(samples))
        for wave in itertools.batched(wanted, WAVE):
            rngs = [stream(seed, "generation", *place) for place in wave]
            numbers = [number for number, _ in wave]
            yield from self.engine.generate(
                [prompts[n] for n in numbers], rngs, [tasks[n] for n in numbers]
            )


def main() -> Iterator[str]:
    parser = cli.Parser("rl.generate", __doc__, cli.COMMON, recipe=False)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--prompt", metavar="TEXT", help="one user message")
    source.add_argument("--prompts", metavar="FILE", help="rows with a `prompt`")
    parser.add_argument("--template", metavar="TEXT", help=f"a completion with {BLANK} to fill in")
    parser.add_argument("--samples", type=int, default=1, metavar="N", help="for each prompt")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each sample")
    arguments, given = parser.read()
    if not given.get("model"):
        raise UserError("Give a model with --model.")
    if arguments.samples < 1:
        raise UserError("--samples must be at least 1.")
    tasks = [Task(arguments.prompt, origin="--prompt")]
    if arguments.prompts is not None:
        tasks = list(read_tasks(arguments.prompts, Env()))
    if arguments.template is not None:
        tasks = [replace(task, template=arguments.template) for task in tasks]
    model = Model(given)
    for trace in model.traces(tasks, arguments.samples, model.config.seed):
        row = {
            "text": trace.text,
            "token_ids": trace.ids.tolist(),
            "chunks": len(trace.chunks),
            "forward_passes": trace.forward_passes,
        }
        yield json.dumps(row) if arguments.json else printable(trace.text)


if __name__ == "__main__":
    cli.run(main)
