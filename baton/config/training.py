"""Settings of SFT and RL, and of the actors that run them."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from baton.config.section import Adjustable, Fraction, Names, Section


class Training(Section):
    steps: NonNegativeInt = 1000
    """Number of steps."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon updates the layers' matrices, and leaves the rest to AdamW."""
    lr: NonNegativeFloat = 2e-5
    """Peak learning rate."""
    weight_decay: NonNegativeFloat = 0.1
    """Decoupled weight decay on matrices."""
    warmup: NonNegativeInt = 0
    """Steps over which the learning rate rises."""
    cooldown: Fraction = 0.0
    """Last fraction of the steps, over which the learning rate falls linearly."""
    max_grad_norm: PositiveFloat = 1.0
    """Gradients are clipped to this norm."""


class Sft(Training):
    data: list[str] = []
    """Files or Hub names of demonstrations. Defaults to the env's, on the RL tasks."""
    weights: list[PositiveFloat] = []
    """How often each source in `sft.data` is drawn. Defaults to their sizes."""
    batch_size: PositiveInt = 16
    """Demonstrations in a step."""
    objective: Literal["chunked", "full", "unrolled"] = "chunked"
    """Mask chunks at random, mask whole texts at random, or unroll decoding, as relays need."""
    turns: bool = False
    """Learn every reply of a conversation, with the messages between them as observations."""
    passes: PositiveInt = 4
    """Maskings of each chunk in a step. The first masks everything."""
    hide_prompt: Fraction = 0.3
    """Chance that a continuation chunk cannot see the prompt, under carries that write."""
    hide_in_write: bool = False
    """Hide the prompt from that chunk's write too."""
    state_weight: NonNegativeFloat = 0.0
    """Weight of a loss that ties the slots to the env's true state, gone by half-way."""
    unroll: PositiveInt = 2
    """Denoising steps in an unrolled update."""
    reveal_noise: NonNegativeFloat = 0.1
    """Standard deviation of the noise on the budget or threshold, drawn once an unrolled step."""
    relay_gradient: bool = True
    """Let the gradient flow through the relay from one unrolled step to the one before."""


class Rl(Training):
    lr: NonNegativeFloat = 3e-6
    """Peak learning rate."""
    max_grad_norm: PositiveFloat = 0.2
    """Gradients are clipped to this norm."""
    data: Names = []
    """Files or Hub names of training tasks. Defaults to the env's."""
    weights: list[PositiveFloat] = []
    """How often each source in `rl.data` is drawn. Defaults to their sizes."""
    tasks_per_step: PositiveInt = 8
    """Groups in a step."""
    group_size: Annotated[int, Field(ge=2)] = 6
    """Traces sampled for each task."""
    updates: PositiveInt = 1
    """Optimiser updates on each step's traces."""
    resample: NonNegativeInt = 0
    """Most rounds of sampling other tasks, to replace groups whose rewards are all equal."""
    advantage: str = "centered"
    """`centered` on the group's mean reward, also `scaled` by its spread, or your function."""
    estimator: str = "one-step"
    """Of log-probabilities: `one-step`, `coupled`, `elbo`, `trace`, `block-wise`, or yours."""
    loss: str = "grpo"
    """`grpo`, `wd1`, `spg`, or yours."""
    prompt_masking: Fraction = 0.15
    """Chance that the one-step estimator masks a prompt token."""
    trace_steps: PositiveInt = 4
    """Most denoising steps of a chunk that the trace estimator runs again."""
    dense_relay: bool = False
    """With a relay, score all that was still masked at a step, not only what it revealed."""
    recompute_state: bool = True
    """Redo the write inside the graph, so that reward trains what is carried."""
    clip: PositiveFloat = 0.5
    """The ratio to the old policy is clipped to 1 ± this."""
    clip_high: PositiveFloat | None = None
    """Clip the ratio at 1 + this from above, instead."""
    beta: NonNegativeFloat = 0.04
    """Weight of the KL to the policy at step 0."""


class Lora(Section):
    rank: NonNegativeInt = 0
    """Rank of the adapters on every layer's matrices. 0 trains all the weights."""
    alpha: PositiveInt = 64
    """Adapters are scaled by alpha / rank."""


class Placement(Section):
    cpus: Adjustable[NonNegativeFloat] = 0.25
    """CPUs reserved from Ray for each. A fraction, as learner and workers take turns."""
    gpus: Adjustable[Fraction | None] = None
    """The part of a GPU for each. Defaults to a whole one if there are enough, or else a share."""
    threads: Adjustable[PositiveInt | None] = None
    """CPU threads for each. Defaults to a fair share of the machine."""


class Rollout(Placement):
    workers: Adjustable[NonNegativeInt] = 1
    """Rollout actors. 0 runs everything in this process, without Ray."""
    reward_workers: Adjustable[NonNegativeInt] = 0
    """CPU actors for slow rewards. 0 grades in the rollout workers."""
    tasks_per_call: PositiveInt = 8
    """Tasks in a unit of work. Results depend on this, and not on the number of workers."""
    temperature: PositiveFloat = 0.9
    """Temperature of RL rollouts while `decode.temperature` is 0."""
    rule: str | None = None
    """An unmasking rule for RL rollouts alone. They then reveal one token a step."""
    max_staleness: NonNegativeInt = 0
    """Steps that rollouts may run ahead of the learner. 0 is synchronous."""
    timeout: Adjustable[PositiveFloat] = 1800
    """Seconds without an answer, after which a worker is replaced and its work is redone."""
    broadcast: Adjustable[bool] = False
    """Send weights to the workers by a collective, unless they run ahead. Untested on a GPU."""


class LearnerSettings(Placement):
    count: Adjustable[PositiveInt] = 1
    """Learner actors, which share each update."""
    fsdp: Adjustable[bool] = False
    """Split the weights and the optimiser's state between them, instead of copying."""
    checkpoint_activations: Adjustable[bool] = False
    """Keep only each layer's input for the backward pass, and compute the rest again."""
    compile: Adjustable[bool] = False
    """Fuse each layer's small kernels with `torch.compile`, in the learners."""
    micro_batch_tokens: Adjustable[PositiveInt] = 4096
    """Positions computed for a backward pass. Changes memory and speed, and not the result."""
    micro_batch: Adjustable[PositiveInt | None] = None
    """Most chunks in a backward pass, as a further limit."""
