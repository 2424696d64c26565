"""Layer the publishers' settings, a recipe, a saved model's and the command line into a Config."""

from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from baton.config import UNMASKING_RULES, Config, Training, leaves
from baton.errors import UserError, nearest
from baton.model.card import Card, check_format, read_card
from baton.model.family import Json, is_autoregressive
from baton.run.paths import latest_checkpoint, output_folder
from baton.run.terminal import note

MOST_RECIPE_BYTES = 2**20
MOST_EXTENDS = 8


def shipped_recipes() -> dict[str, Path]:
    folder = Path(str(resources.files("configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_recipe(recipe: str, beside: Path = Path(), depth: int = 0) -> Json:
    """A shipped recipe or a YAML file, over the recipe that it `extends`."""
    shipped = shipped_recipes()
    path = shipped.get(recipe, beside / recipe)
    if not path.is_file():
        raise UserError(
            f"There is no recipe or file {recipe}.{nearest(recipe, shipped)} "
            f"The recipes are {', '.join(shipped)}."
        )
    if path.stat().st_size > MOST_RECIPE_BYTES or depth > MOST_EXTENDS:
        raise UserError(f"A recipe is at most 1 MiB and extends {MOST_EXTENDS} deep; see {path}.")
    try:
        content = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold settings, such as `seed: 1`.")
    parent = content.pop("extends", None)
    content = nest({str(key): value for key, value in content.items()})
    return merge(read_recipe(str(parent), path.parent, depth + 1), content) if parent else content


def nest(dotted: Json) -> Json:
    """{"a.b": 1} becomes {"a": {"b": 1}}."""
    nested: Json = {}
    for name, value in dotted.items():
        section, dot, key = name.partition(".")
        value = {key: value} if dot else value
        both = isinstance(value, dict) and isinstance(nested.get(section), dict)
        nested[section] = nested[section] | value if both else value
    return nested


def merge(*layers: Json) -> Json:
    """Later layers win. An unmasking rule replaces another, and an env's options go with it."""
    merged: Json = {}
    for layer in layers:
        for name, value in layer.items():
            old = merged.get(name)
            if isinstance(value, dict) and isinstance(old, dict):
                if name == "decode" and any(value.get(r) is not None for r in UNMASKING_RULES):
                    old = {key: kept for key, kept in old.items() if key not in UNMASKING_RULES}
                if name == "env" and value.get("name", old.get("name")) != old.get("name"):
                    old = {}
                value = old | value
            merged[name] = value
    return merged


def validate(settings: Json) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise explain(error, [*leaves(), *Config.model_fields]) from error


def explain(error: ValidationError, known: list[str], prefix: str = "") -> UserError:
    def describe(problem: Any) -> str:
        name = prefix + ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            return f"There is no setting {name}.{nearest(name, known)}"
        if problem["type"] == "value_error":
            return f"{name or 'Settings'}: {problem['ctx']['error']}."
        given = problem["input"] if isinstance(problem["input"], str | int | float) else "…"
        return f"{name} cannot be {given!r}: {problem['msg']}."

    return UserError("\n".join(describe(problem) for problem in error.errors()[:5]))


def _layers(recipe: str | None, given: Json) -> tuple[Json, Json]:
    """What a saved model overrides, and what overrides it, as a run's config.yaml must."""
    base = read_recipe(recipe) if recipe else {}
    if "format" not in base:
        return base, given
    check_format(base, Path(str(recipe)))
    return {}, merge({name: value for name, value in base.items() if name != "format"}, given)


def resolve_without_model(recipe: str | None, given: Json) -> Config:
    base, given = _layers(recipe, given)
    return validate(_with_relay_needs(merge(base, given), given))


def resolve(recipe: str | None, given: Json, *, teaches: bool = False) -> Config:
    """`given` is the command line, nested. A command that `teaches` may introduce a carry."""
    plain = resolve_without_model(recipe, given)  # finds mistakes before any download
    base, given = _layers(recipe, given)
    if plain.model is None:
        if not plain.scratch.width:
            raise UserError("This recipe creates no model. Give one with --model.")
        if plain.lora.rank:
            note("LoRA over random weights learns little. Warm-start without it, and give --model.")
        plain.decode.shift = bool(plain.decode.shift)
        _check_attention(plain, plain.causal_block)
        return plain

    card = _card(plain.model, plain.output)
    if base.get("scratch") and not card.saved.get("from_scratch"):
        base = _without_scratch_training(base)
    brought = {name: kept for name, kept in card.saved.items() if name in Config.model_fields}
    config = validate(_with_relay_needs(merge(card.defaults, base, brought, given), given))
    if config.decode.shift is None:
        config.decode.shift = card.defaults["decode"]["shift"]
    if "lora" in brought and config.lora.model_dump() != brought["lora"]:
        raise UserError(f"{config.model} has an adapter with {brought['lora']}; keep those.")
    _check_attention(config, config.causal_block or card.published.get("bd_size"))
    if not teaches:
        _check_learned(config, card, recipe, insists="kind" in given.get("carry", {}))
    return config


def _card(model: str, output: str | None) -> Card:
    """A run resumes from its own checkpoint, even if the model that it began with is gone."""
    try:
        return read_card(model)
    except UserError:
        if checkpoint := output and latest_checkpoint(output_folder(output, "")):
            return read_card(str(checkpoint))
        raise


def _with_relay_needs(settings: Json, given: Json) -> Json:
    """Choosing a relay is one changed setting: it brings the only methods that can train it."""
    carry = settings.get("carry")
    if not isinstance(carry, dict) or not str(carry.get("kind")).endswith("relay"):
        return settings
    return merge(settings, {"sft": {"objective": "unrolled"}, "rl": {"estimator": "trace"}}, given)


def _without_scratch_training(recipe: Json) -> Json:
    note(
        "This recipe is for a small model from scratch. For a pretrained model, its optimiser, "
        "KL and memory settings are replaced by the defaults. Its tasks and chunks still apply."
    )
    dropped = {*Training.model_fields, "beta", "micro_batch", "threads"} - {"steps"}
    return recipe | {
        stage: {key: value for key, value in recipe.get(stage, {}).items() if key not in dropped}
        for stage in ("sft", "rl", "learner", "rollout")
    }


def _check_attention(config: Config, causal_block: int | None) -> None:
    if causal_block and config.carry.writes:
        raise UserError(
            f"carry.kind {config.carry.kind} writes slots, and slots cannot see the chunk under "
            "this model's block-causal attention. Use none, context, text or relay."
        )


def _check_learned(config: Config, card: Card, recipe: str | None, insists: bool) -> None:
    kind = config.carry.kind
    teach = f"python -m sft.train {recipe or 'RECIPE'} --model {config.model} --carry.kind {kind}"
    if is_autoregressive(card.published):
        raise UserError(f"{config.model} is not a diffusion model yet. Adapt it with:\n  {teach}")
    if kind not in ("none", "context", card.learned):
        problem = f"{config.model} never learned the carry {kind}. Teach it with:\n  {teach}"
        if not insists:
            raise UserError(f"{problem}\nor pass --carry.kind {kind} to use it untrained.")
        note(f"{problem}\nUntrained, a carry can make a model's answers much worse.")
