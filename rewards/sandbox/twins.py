"""Stand-ins for the other process's classes and objects.

A twin is a real class with the original's name, bases and operators, so `isinstance`, `type`,
`except` and `with` need no help. Whatever is done to it or its instances is done to the original.
"""

import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .link import Link

_BINARY = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_OTHER = (
    "eq ne lt le gt ge hash bool repr str format bytes fspath array "
    "neg pos abs invert int float complex index round trunc floor ceil "
    "len iter next reversed contains getitem setitem delitem missing "
    "call enter exit aenter aexit aiter anext get set delete set_name"
)
OPERATORS = {f"__{name}__" for name in _OTHER.split()}
OPERATORS |= {f"__{side}{name}__" for name in _BINARY.split() for side in ("", "r", "i")}
LABELS = {"__name__", "__qualname__", "__module__", "__doc__"}
# Any other double-underscored attribute is the twin's own. Some would be dangerous to take on
# trust: numpy reads a raw address from `__array_interface__`.
FACTS = {"__annotations__", "__members__", "__slots__", "__match_args__", "__dataclass_fields__"}
INSTANCE_FACTS = {*LABELS, *FACTS, "__dict__", "__wrapped__"}
# The program must not raise the tests' own signals, such as the one that skips a test.
UNSHARED_MODULES = ("__main__", "program", "solution", "sandbox", "unittest", "_pytest", "builtins")


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_remote(value: Any) -> bool:
    return type(type(value)) is Twin


def methods_of(cls: type) -> tuple[str, ...]:
    """The methods that a twin of `cls` needs. The ordinary ones are there for `super()`."""
    return tuple(
        name
        for name, member in vars(cls).items()
        if member is not None and (name in OPERATORS or type(member) is types.FunctionType)
    )


def library_class(module: str, name: str) -> type | None:
    """This process's own class of that name, if it has loaded the library."""
    if (module, name) == ("builtins", "generator"):
        return types.GeneratorType
    if module not in sys.modules or module.partition(".")[0] in UNSHARED_MODULES:
        return None
    found = vars(sys.modules[module]).get(name)
    return found if isinstance(found, type) else None


class Twin(type):
    """The class of twins."""

    __link__: "Link"

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        """A class statement with a twin among its bases. The class is made beside that base."""
        link = next(base for base in bases if isinstance(base, Twin)).__link__
        cell = body.pop("__classcell__", None)
        body.pop("__classdictcell__", None)  # it holds `body` already, for the annotations' sake
        made = link.ask("subclass", name, bases, tuple(body.items()))
        if cell is not None:
            cell.cell_contents = made
        return made

    def __getattribute__(cls, name: str) -> Any:
        if is_dunder(name) and name not in FACTS and name != "__doc__":
            return super().__getattribute__(name)
        return cls.__link__.ask("getattr", cls, name)

    def __setattr__(cls, name: str, value: Any) -> None:
        cls.__link__.ask("setattr", cls, name, value)

    def __delattr__(cls, name: str) -> None:
        cls.__link__.ask("delattr", cls, name)

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        return cls.__link__.ask("call", cls, *args, **kwargs)

    def __getitem__(cls, key: Any) -> Any:
        return cls.__link__.ask("getitem", cls, key)

    def __iter__(cls) -> Any:
        return cls.__link__.ask("iter", cls)

    def __len__(cls) -> int:
        return cls.__link__.ask("len", cls)

    def __bool__(cls) -> bool:
        return True


def make_twin(
    link: "Link", module: str, name: str, bases: tuple[type, ...], methods: tuple[str, ...]
) -> type:
    original = library_class(module, name)

    def get(self: Any, attribute: str) -> Any:
        if attribute == "__class__" and original:
            return original  # which `isinstance` accepts as well as the type
        if not is_dunder(attribute):
            return link.ask("getattr", self, attribute)
        if attribute in INSTANCE_FACTS:
            try:
                return link.ask("getattr", self, attribute)
            except AttributeError:
                pass
        return object.__getattribute__(self, attribute)

    def put(self: Any, attribute: str, value: Any) -> None:
        if is_dunder(attribute) and attribute not in INSTANCE_FACTS:
            object.__setattr__(self, attribute, value)  # such as an exception's traceback
        else:
            link.ask("setattr", self, attribute, value)

    def forward(method: str) -> Callable[..., Any]:
        return lambda self, /, *args, **kwargs: link.method(twin, method, self, *args, **kwargs)

    body = {
        method: forward(method)
        for method in methods
        if method in OPERATORS or method == "__init__" or not is_dunder(method)
    }
    own = {
        "__link__": link,
        "__module__": module,
        "__getattribute__": get,
        "__setattr__": put,
        "__delattr__": lambda self, attribute: link.ask("delattr", self, attribute),
        "__dir__": lambda self: link.ask("dir", self),
        "__copy__": lambda self: link.ask("copy", self),
        "__deepcopy__": lambda self, memo: link.ask("deepcopy", self),
    }
    twin = type.__new__(Twin, name, bases, body | own)
    return twin
