"""Every setting, typed. The command line and the reference page are derived from this."""

from collections import Counter
from operator import attrgetter
from typing import Any, Literal, Self

from pydantic import BaseModel, NonNegativeInt, model_validator

from baton.config.generation import UNMASKING_RULES, CarrySettings, Decode, Scratch
from baton.config.records import Checkpoint, Eval
from baton.config.section import MAY_CHANGE, Adjustable, Section
from baton.config.servers import Judge, Teacher
from baton.config.tasks import MOST_SOURCES, OF_A_SOURCE, EnvChoice, MixSource
from baton.config.trackers import Tensorboard, Wandb
from baton.config.training import LearnerSettings, Lora, Rl, Rollout, Sft


class Config(Section):
    model: str | None = None
    """A model folder, a checkpoint, or a Hugging Face name."""
    output: Adjustable[str | None] = None
    """The run directory. Giving it again resumes the run."""
    seed: NonNegativeInt = 0
    """Every random draw derives from this."""
    rewards: list[str] = []
    """`file.py:function`, `package.module:function` or a name. Defaults to the env's."""
    reward_weights: list[float] = []
    """A weight for each reward. Defaults to ones."""
    mix: list[MixSource] = []
    """Several envs to train on together, in place of `env`; see [Data](data.md#several-tasks)."""
    causal_block: NonNegativeInt | None = None
    """Teach block-causal attention with blocks of this size. 0 keeps the model's own attention."""
    aligned_blocks: bool = False
    """Count those blocks from the prompt's first token, as Fast-dLLM v2 does."""
    precision: Literal["float32", "bf16"] | None = None
    """Of arithmetic. Defaults to bf16 on CUDA and float32 on a CPU. What trains stays float32."""
    env: EnvChoice = EnvChoice()
    scratch: Scratch = Scratch()
    carry: CarrySettings = CarrySettings()
    decode: Decode = Decode()
    sft: Sft = Sft()
    rl: Rl = Rl()
    lora: Lora = Lora()
    rollout: Rollout = Rollout()
    learner: LearnerSettings = LearnerSettings()
    eval: Eval = Eval()
    checkpoint: Checkpoint = Checkpoint()
    wandb: Wandb = Wandb()
    tensorboard: Tensorboard = Tensorboard()
    teacher: Teacher = Teacher()
    judge: Judge = Judge()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, stage in (("sft", self.sft), ("rl", self.rl)):
            if stage.weights and len(stage.weights) != len(stage.data):
                raise ValueError(f"{name}.weights needs one weight for each source in {name}.data")
        if self.learner.count > 1 and not self.rollout.workers:
            raise ValueError("several learners need Ray, so rollout.workers must be at least 1")
        return self

    @model_validator(mode="after")
    def _one_place_for_each_source(self) -> Self:
        if not self.mix:
            return self
        if len(self.mix) > MOST_SOURCES:
            raise ValueError(f"a mix has at most {MOST_SOURCES} sources")
        if repeated := [name for name, n in Counter(s.name for s in self.mix).items() if n > 1]:
            raise ValueError(f"two sources of the mix are called {repeated[0]}; give each a `name`")
        beside = {name: key for name, key in OF_A_SOURCE.items() if attrgetter(name)(self)}
        if self.env != EnvChoice():
            beside["env"] = "env"
        if beside:
            name, key = next(iter(beside.items()))
            raise ValueError(f"{name} cannot stand beside a mix; give it as `{key}` in a source")
        return self

    def of_source(self, source: MixSource) -> "Config":
        """The settings of a run on this source of the `mix` alone."""
        own = {name: getattr(source, key) for name, key in OF_A_SOURCE.items()}
        if source.rewards:
            own |= {"rewards": source.rewards, "reward_weights": source.reward_weights}
        elif source.reward_weights:
            own |= {"reward_weights": source.reward_weights}
        return self.updated(own | {"mix": [], "env": source.env.model_dump()})

    def updated(self, changes: dict[str, Any]) -> "Config":
        """A copy with these settings, by dotted name, checked again."""
        settings = self.model_dump()
        for name, value in changes.items():
            section, _, key = name.rpartition(".")
            (settings[section] if section else settings)[key] = value
        return Config.model_validate(settings)

    @property
    def sampling(self) -> Decode:
        """How RL decodes. It needs samples from the whole distribution, and not greedy ones."""
        decode, rollout = self.decode, self.rollout
        own = decode.temperature if decode.top_p == 1 else 0
        changes: dict[str, Any] = {"temperature": own or rollout.temperature, "top_p": 1.0}
        if rollout.rule:
            changes |= dict.fromkeys(UNMASKING_RULES) | {"rule": rollout.rule}
        return decode.model_copy(update=changes)


def leaves(schema: type[BaseModel] = Config, prefix: str = "") -> dict[str, Any]:
    """Each field of the schema, by its dotted name."""
    found: dict[str, Any] = {}
    for name, field in schema.model_fields.items():
        if isinstance(field.default, Section):
            found |= leaves(type(field.default), f"{prefix}{name}.")
        else:
            found[prefix + name] = field
    return found


def adjustable() -> set[str]:
    """The dotted names of the settings that may change when a run resumes."""
    return {name for name, field in leaves().items() if MAY_CHANGE in field.metadata}
