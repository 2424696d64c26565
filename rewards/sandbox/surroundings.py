"""What a program expects of an ordinary interpreter, supplied without giving it any rights."""

import contextlib
import importlib
import random
import site
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .values import add_numpy

# The first row saves most programs an import. The others link against system libraries, which a
# confined process cannot read.
PRELOADED = (
    *("bisect", "dataclasses", "heapq", "string"),
    *("zlib", "binascii", "_bz2", "_lzma", "_zstd", "_hashlib", "_sqlite3", "_uuid"),
    *("pyexpat", "_ssl"),
)


def prepare_interpreter() -> None:
    site.setquit()
    for name in PRELOADED:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def load_libraries(modules: list[str], folders: list[str]) -> list[Path]:
    """Imports `modules`, also from `folders`. Returns the packages that must stay readable."""
    standard, loaded = list(sys.path), set(sys.modules)
    sys.path += folders
    sys.modules["pyarrow"] = None  # type: ignore[assignment]  # pandas would start its threads
    for name in modules:
        importlib.import_module(name)
    sys.path[:] = standard
    if "numpy" in sys.modules:
        add_numpy()
    if "asyncio" in sys.modules:
        _loop_without_sockets()
    packages = {name.partition(".")[0] for name in set(sys.modules) - loaded if sys.modules[name]}
    # A wheel keeps the libraries that it links against beside its package.
    names = [name + suffix for name in packages for suffix in ("", ".libs")]
    paths = [Path(folder, name) for folder in folders for name in names]
    return [path for path in paths if path.is_dir()]


def generators() -> list[Any]:
    """The modules that draw random numbers."""
    return [random, *filter(None, [sys.modules.get("numpy.random")])]


def locate(dotted: str) -> tuple[Any, str]:
    """The object that holds a name such as `os.path.exists`, and the name's last part."""
    module, *path, name = dotted.split(".")
    owner = importlib.import_module(module)
    for part in path:
        owner = getattr(owner, part)
    return owner, name


def _loop_without_sockets() -> None:
    """asyncio's usual loop opens a pair of sockets. Its base class leaves these three hooks."""
    import asyncio

    class Loop(asyncio.BaseEventLoop):
        def __init__(self) -> None:
            super().__init__()
            self._selector = self

        def select(self, seconds: float | None) -> None:
            time.sleep(1 if seconds is None else seconds)

        def _process_events(self, events: None) -> None:
            pass

        def _write_to_self(self) -> None:
            pass

    asyncio.new_event_loop = asyncio.events.new_event_loop = Loop


_loops: list[Any] = []  # one, once it is needed, so that a program's queues outlast a call


def finish(awaitable: Any) -> Any:
    """Runs to its end a coroutine that the other side awaits."""
    if asyncio := sys.modules.get("asyncio"):
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            _loops[:] = _loops or [asyncio.new_event_loop()]
            return _loops[0].run_until_complete(awaitable)
    steps = awaitable.__await__()
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def run_threads_in_turn() -> Callable[[], None]:
    """Makes a started thread run when it is joined. Returns the function that runs all the rest.

    Contest programs start one thread for the sake of its larger stack.
    """
    waiting: list[threading.Thread] = []

    def join(thread: threading.Thread, timeout: float | None = None) -> None:
        if thread in waiting:
            waiting.remove(thread)
            thread.run()

    def join_all() -> None:
        while pending := [thread for thread in waiting if not thread.daemon]:
            join(pending[0])

    threading.Thread.start = lambda self: waiting.append(self)  # type: ignore[method-assign]
    threading.Thread.join = join  # type: ignore[method-assign, assignment]
    return join_all
