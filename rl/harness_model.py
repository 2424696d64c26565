"""A Baton model, as lm-evaluation-harness asks things of it."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched, pairwise
from typing import Any

import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from baton.config.layering import nest
from baton.data.keys import fingerprint
from baton.decode.engine import Engine
from baton.errors import UserError
from baton.formats import Json
from baton.prompts import render_prompt
from baton.rollout.likelihood import Likelihood
from baton.seeds import stream
from baton.task import Message
from baton.terminal import note, progress
from baton.trace import Ids
from rl.generate import WAVE, Model

# The harness gives these to every model. Baton has its own device and `decode.batch_tokens`.
UNUSED = ("batch_size", "max_batch_size", "device", "trust_remote_code")
LENGTHS = ("max_gen_toks", "max_new_tokens", "max_tokens")  # a task may use any of these names
WINDOWS_IN_CONTEXT = 3  # for a long text: the window before, the one that is scored, and slack


class BatonLM(LM):
    """`mc_samples` is the number of masks for a likelihood. Other keywords are Baton's settings."""

    def __init__(self, pretrained: str | None = None, mc_samples: int = 128, **settings: Any):
        super().__init__()
        if not pretrained:
            raise UserError("Give the model as --model_args pretrained=FOLDER.")
        if not isinstance(mc_samples, int) or mc_samples < 1:
            raise UserError(f"mc_samples must be a whole number above 0, not {mc_samples!r}.")
        self.given = {name: value for name, value in settings.items() if name not in UNUSED}
        model = Model(nest(self.given | {"model": str(pretrained)}))
        self.settings, self.engine, self.mc_samples = model.config, model.engine, mc_samples
        self.policy = model.engine.carry.policy
        self.likelihood = Likelihood(model.engine.carry, model.config.decode)

    @property
    def tokenizer_name(self) -> str:
        return str(self.settings.model).replace("/", "__")

    def chat_template(self, chat_template: bool | str = False) -> str | None:
        return self.policy.tokenizer.chat_template if chat_template else None

    def apply_chat_template(
        self, chat_history: list[Message], add_generation_prompt: bool = True
    ) -> str:
        """The harness adds no generation prompt just when the last message opens the reply."""
        return render_prompt(self.policy.tokenizer, chat_history)

    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        results = []
        with progress("Scoring", len(requests)) as show:
            for request in requests:
                prompt, text = self._encode_pair(*request.args)
                results.append((self._elbo(prompt, text), self.likelihood.is_greedy(prompt, text)))
                self.cache_hook.add_partial("loglikelihood", request.args, results[-1])
                show(len(results), "")
        return results

    def loglikelihood_rolling(self, requests: list[Instance]) -> list[float]:
        """A text is scored in windows, each after the one before it."""
        size, results = self.policy.context // WINDOWS_IN_CONTEXT, []
        with progress("Scoring", len(requests)) as show:
            for request in requests:
                ids = self.policy.encode(request.args[0])
                windows = [self._encode_prompt(""), *np.split(ids, range(size, len(ids), size))]
                results.append(sum(self._elbo(*pair) for pair in pairwise(windows)))
                show(len(results), "")
        return results

    def generate_until(self, requests: list[Instance]) -> list[str]:
        prompts = [self._encode_prompt(request.args[0]) for request in requests]
        alike, seen, rngs = defaultdict(list), Counter[int](), []
        for number, request in enumerate(requests):
            alike[json.dumps(request.args[1], sort_keys=True)].append(number)
            seen[print_ := fingerprint(request.args[0])] += 1  # a repeat is a new sample
            rngs.append(stream(self.settings.seed, "generation", print_, seen[print_]))
        texts: dict[int, str] = {}
        with progress("Generating", len(requests)) as show:
            for numbers in alike.values():
                asked = requests[numbers[0]].args[1]
                engine = self._engine(asked, max((prompts[n] for n in numbers), key=len))
                for wave in batched(numbers, WAVE):
                    traces = engine.generate([prompts[n] for n in wave], [rngs[n] for n in wave])
                    for number, trace in zip(wave, traces, strict=True):
                        text = self.policy.decode(trace.ids[: _most_tokens(asked)])
                        texts[number] = _cut(text, _stops(asked))
                    show(len(texts), "")
        return [texts[number] for number in range(len(requests))]

    def _engine(self, asked: Json, longest: Ids) -> Engine:
        """The task says whether to sample, unless the user has given `decode.temperature`."""
        decode, stops = self.engine.settings, _stops(asked)
        if "decode.temperature" not in self.given:
            temperature = asked.get("temperature", 1.0 if asked.get("do_sample") else 0.0)
            temperature = float(temperature) if asked.get("do_sample", True) else 0.0
            top_p = self.given.get("decode.top_p", asked.get("top_p", 1.0))
            decode = decode.model_copy(update={"temperature": temperature, "top_p": top_p})
        if (budget := decode.chunk_size * decode.max_chunks) < (_most_tokens(asked) or 0):
            note(
                f"A task allows {_most_tokens(asked)} tokens, and this model generates at most "
                f"{budget}. For more, raise decode.chunk_size or decode.max_chunks."
            )
        if (needed := self.engine.longest(longest)) > self.policy.context:
            raise UserError(
                f"A prompt needs {needed} positions with its completion, and the model's context "
                f"is {self.policy.context}. Give fewer examples, or lower decode.chunk_size."
            )
        return replace(
            self.engine, settings=decode, finished=lambda text, task: _cut(text, stops) != text
        )

    def _elbo(self, prompt: Ids, text: Ids) -> float:
        rng = stream(self.settings.seed, "likelihood", fingerprint([prompt.tolist(), len(text)]))
        return self.likelihood.elbo(prompt, text, self.mc_samples, rng)

    def _encode_prompt(self, text: str) -> Ids:
        """With the start token, if the model's prompts have one and the text lacks it."""
        tokenizer = self.policy.tokenizer
        start = tokenizer.bos_token or ""
        if render_prompt(tokenizer, "?").startswith(start) and not text.startswith(start):
            text = start + text
        return self.policy.encode(text or start or tokenizer.eos_token)

    def _encode_pair(self, context: str, continuation: str) -> tuple[Ids, Ids]:
        """Tokenised together. A token that spans the two belongs to the continuation."""
        alone, whole = self._encode_prompt(context), self._encode_prompt(context + continuation)
        both = min(len(alone), len(whole))
        shared = int(np.cumprod(alone[:both] == whole[:both]).sum())
        return (whole[:shared], whole[shared:]) if shared else (self._encode_prompt(""), whole)


def _stops(asked: Json) -> list[str]:
    until = asked.get("until") or []
    return [stop for stop in ([until] if isinstance(until, str) else until) if stop]


def _most_tokens(asked: Json) -> int | None:
    return next((int(asked[name]) for name in LENGTHS if asked.get(name)), None)


def _cut(text: str, stops: Sequence[str]) -> str:
    return text[: min((text.index(stop) for stop in stops if stop in text), default=None)]
