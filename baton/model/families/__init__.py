"""One file for each family of checkpoints. A package adds one under `baton.families`."""

import importlib
import inspect
import pkgutil
from functools import cache
from importlib import metadata

from baton.errors import UserError
from baton.formats import Json
from baton.model.families.base import Family
from baton.plugins import blaming

QUANTISED = ("quantization_config", "quantization", "compression_config")


@cache
def families() -> list[type[Family]]:
    """Those of installed packages, and then Baton's own."""
    found = [_installed(entry) for entry in metadata.entry_points(group="baton.families")]
    for file in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{file.name}")
        found += filter(_is_family, vars(module).values())
    return found


def family_of(published: Json) -> Family:
    """The family of a config.json. A model that Baton cannot run exactly is refused."""
    if quantised := [key for key in QUANTISED if published.get(key)]:
        raise UserError(
            f"Baton cannot run a quantised model, and this one's config has {quantised[0]}. "
            "Give the model that it was made from."
        )
    model_type, named = published.get("model_type"), published.get("architectures") or []
    candidates = [family(published) for family in families() if model_type in family.stock]
    if not candidates:
        known = ", ".join(dict.fromkeys(name for family in families() for name in family.stock))
        raise UserError(f"Models of type {model_type!r} are not supported. The types are {known}.")
    accepted: list[str] = []
    for family in candidates:
        own = family.architectures or (family.stock_class,)
        if all(name in own for name in named):
            family.check()
            return family
        accepted += own
    raise UserError(
        f"{' and '.join(named)} is not supported. It has the type {model_type}, but Baton can run "
        f"only {' and '.join(accepted)} exactly."
    )


def _is_family(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, Family) and hasattr(value, "stock")


def _installed(entry: metadata.EntryPoint) -> type[Family]:
    with blaming(f"Importing the family {entry.value}"):
        family = entry.load()
    if not _is_family(family):
        raise UserError(f"The family {entry.value} must be a subclass of Family that has `stock`.")
    return family
