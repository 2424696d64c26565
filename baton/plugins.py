"""Users' code, found by name and able to travel to workers on other nodes."""

import atexit
import hashlib
import importlib
import importlib.util
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, reduce
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from baton.digest import describe_function
from baton.errors import UserError, nearest

OWN_PACKAGES = ("baton", "configs", "envs", "rewards", "rl", "sft")


@dataclass(frozen=True)
class Plugin:
    """A pickle of it holds the source of the user's files, which other nodes do not have."""

    spec: str
    module: str  # a file's name within `root`, or a dotted name
    attribute: str
    root: Path
    sources: dict[str, bytes] = field(default_factory=dict, repr=False)

    def load(self) -> Any:
        module = self._module()
        try:
            return reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            hint = nearest(self.attribute, dir(module))
            raise UserError(f"{self.spec}: {self.module} has no {self.attribute}.{hint}") from None

    def code(self) -> str:
        """Text that changes when the plugin is edited."""
        installed = None if self.sources else getattr(self._module(), "__file__", None)
        return repr(Path(installed).read_bytes() if installed else self.sources)

    def _module(self) -> ModuleType:
        root = _unpack(self.root, tuple(self.sources.items()))
        return _import(self.module, root, self.sources.get(self.module))


@dataclass(frozen=True)
class Given:
    """A function that was handed over in Python. Ray pickles a notebook's functions by value."""

    function: Any

    def load(self) -> Any:
        return self.function

    def code(self) -> str:
        return describe_function(self.function)


_given: dict[str, Given] = {}


def register(function: Any, taken: dict[str, Any]) -> str:
    """The spec under which `find` returns this function.

    `taken` holds those given with it, by spec. Namesakes, such as two lambdas, are numbered.
    """
    first = f"<python>:{getattr(function, '__name__', type(function).__name__)}"
    spec, number = first, 1
    while taken.setdefault(spec, function) is not function:
        number += 1
        spec = f"{first}_{number}"
    _given[spec] = Given(function)
    return spec


def find(spec: str, entry_points: str, built_in: list[str]) -> Plugin | Given:
    """`file.py:name`, `package.module:name`, or a name registered under `entry_points`."""
    if spec.startswith("<python>:"):
        if spec not in _given:
            raise UserError(f"{spec} was given in Python. Give it again.")
        return _given[spec]
    target = spec
    if ":" not in spec:
        registered = {
            entry.name: entry.value for entry in metadata.entry_points(group=entry_points)
        }
        if spec not in registered:
            known = [*built_in, *registered]
            raise UserError(
                f"{spec} is unknown.{nearest(spec, known)} Give file.py:name, "
                f"package.module:name, or one of {', '.join(known)}."
            )
        target = registered[spec]
    module, _, attribute = target.rpartition(":")
    root, sources = Path.cwd(), {}
    if module.endswith(".py"):
        path = Path(module).expanduser().absolute()
        if not path.is_file():
            raise UserError(f"{spec}: there is no file {path}.")
        module, root, sources = path.name, path.parent, {path.name: path.read_bytes()}
    elif module in OWN_PACKAGES:
        raise UserError(f"{module} is one of Baton's packages. Write {module}.py:{attribute}.")
    Plugin(spec, module, attribute, root, sources).load()
    return Plugin(spec, module, attribute, root, _sources_under(root) | sources)


def _sources_under(root: Path) -> dict[str, bytes]:
    """The imported modules whose name leads to their file from `root`. Libraries' names don't."""
    sources = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if file and file.endswith(".py") and Path(file).is_relative_to(root):
            relative = Path(file).relative_to(root)
            top = relative.parts[0].removesuffix(".py")
            if top == name.partition(".")[0] and top not in OWN_PACKAGES:
                sources[str(relative)] = Path(file).read_bytes()
    return sources


@cache
def _unpack(root: Path, sources: tuple[tuple[str, bytes], ...]) -> Path:
    """The user's own folder where it has these very files, and otherwise a copy of them."""
    if all(
        (root / name).is_file() and (root / name).read_bytes() == code for name, code in sources
    ):
        return root
    copy = Path(tempfile.mkdtemp(prefix="baton-plugin-"))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    for name, code in sources:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_bytes(code)
    return copy


@cache
def _import(module: str, root: Path, source: bytes | None) -> ModuleType:
    """A file is run again if its `source` has been edited, as between a notebook's calls."""
    if str(root) not in sys.path:
        sys.path.append(str(root))  # for the files beside it, and last, so that it hides nothing
    try:
        if not module.endswith(".py"):
            return importlib.import_module(module)
        # Under a name of its own, since the likeliest file name, rewards.py, is taken.
        name = "baton_plugin_" + hashlib.sha256(bytes(root / module)).hexdigest()[:12]
        spec = importlib.util.spec_from_file_location(name, root / module)
        assert spec and source is not None
        sys.modules[name] = loaded = importlib.util.module_from_spec(spec)
        exec(compile(source, root / module, "exec"), vars(loaded))
        return loaded
    except (Exception, SystemExit) as error:
        raise UserError(f"Importing {module} raised {describe(error)}") from error


@contextmanager
def blaming(who: str) -> Iterator[None]:
    """Around a call to a user's code, whose exceptions are then the user's to fix."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{who} raised {describe(error)}.") from error


def describe(error: BaseException) -> str:
    """An exception from a user's code, with where it was raised, on one line."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
