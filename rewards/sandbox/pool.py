"""Spreads jobs over fork servers that last for one batch."""

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

from baton.cluster.machine import usable_cpus
from baton.errors import UserError

BOOT = """
import json, sys
sys.path.append(sys.argv[1])
from sandbox.server import serve
sys.path.pop()
sys.tracebacklimit = 0
settings = json.loads(sys.argv[2])
del sys.argv[1:]
serve(*settings)
"""
_NUMPY = ("numpy", "numpy.random", "numpy.testing")
# What is loaded before a job that names one of these words. Only these packages can be imported,
# because another might hold a benchmark's solutions.
PACKAGES = {
    "numpy": _NUMPY,
    "pandas": (*_NUMPY, "pandas"),
    "pytest": ("pytest",),
    "sortedcontainers": ("sortedcontainers",),
    "sympy": ("sympy",),
}
LIBRARIES = PACKAGES | {"asyncio": ("asyncio",), "unittest": ("unittest", "unittest.mock")}
_LIBRARY = re.compile(rf"\b({'|'.join(LIBRARIES)})\b")

Server = subprocess.Popen[bytes]


class Reply(NamedTuple):
    status: int | None  # None if the time ran out
    output: bytes  # a script's, or a byte for each test that ended
    remarks: bytes


def libraries_in(source: str) -> frozenset[str]:
    return frozenset(filter(is_installed, _LIBRARY.findall(source)))


@cache
def is_installed(library: str) -> bool:
    return library in LIBRARIES and find_spec(library) is not None


class Pool:
    """A context in which jobs run. Raises UserError if the sandbox itself fails."""

    def __init__(self, seconds: float, memory_mb: int, parallel: int | None) -> None:
        if sys.platform != "linux":
            raise UserError(f"The code sandbox needs Linux, and this is {sys.platform}.")
        self.limits = seconds, memory_mb
        self.threads = ThreadPoolExecutor(parallel or usable_cpus())
        self.servers: list[Server] = []
        self.idle: dict[frozenset[str], list[Server]] = defaultdict(list)
        self.lock, self.closed = threading.Lock(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.closed = True
        for server in self.servers:
            server.terminate()
        self.threads.shutdown(cancel_futures=True)
        for server in self.servers:
            with contextlib.suppress(BrokenPipeError), server:  # closes the pipes
                server.wait()

    def map[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Does `work`, which may call `run`, on as many items at once as the pool allows."""
        futures = [self.threads.submit(work, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]

    def run(self, job: Mapping[str, Any], libraries: frozenset[str]) -> Reply:
        """A job with an `input` runs its program as a script. Any other runs it under tests."""
        with self.lock:
            if self.closed:
                raise _failure("it was closed")
            if not self.idle[libraries]:
                self.servers.append(_start(*self.limits, libraries))
                self.idle[libraries].append(self.servers[-1])
            server = self.idle[libraries].pop()
        reply = _exchange(server, job)
        self.idle[libraries].append(server)
        return reply


def _start(seconds: float, memory_mb: int, libraries: frozenset[str]) -> Server:
    # The flags are those of -I without -E, which would ignore the hash seed. The seed fixes the
    # order of sets, so that a program gets the same verdict every time.
    flags = ["-S", "-s", "-P", "-X", "utf8", *["-B"] * sys.dont_write_bytecode]
    environment = {"PYTHONHASHSEED": "0", "LD_LIBRARY_PATH": os.getenv("LD_LIBRARY_PATH", "")}
    environment |= {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    modules = [module for library in sorted(libraries) for module in LIBRARIES[library]]
    specs = [find_spec(module) for module in modules if module in PACKAGES]
    folders = sorted({str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin})
    settings = json.dumps([seconds, memory_mb, modules, folders])
    home = Path(__file__).resolve().parents[1]
    try:
        return subprocess.Popen(
            [sys.executable, *flags, "-c", BOOT, home, settings],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            cwd="/",
            start_new_session=True,
        )
    except OSError as error:
        raise _failure(str(error)) from error


def _exchange(server: Server, job: Mapping[str, Any]) -> Reply:
    assert server.stdin and server.stdout and server.stderr
    kind = b"S" if "input" in job else b"T"
    with contextlib.suppress(BrokenPipeError):
        server.stdin.write(kind + json.dumps(job).encode() + b"\n")
        server.stdin.flush()
    if header := server.stdout.readline().split():
        ending, sizes = header[0], list(map(int, header[1:]))
        results = [server.stdout.read(size) for size in sizes]
        if list(map(len, results)) == sizes:
            return Reply(None if ending == b"timeout" else int(ending), *results)
    reasons = server.stderr.read().decode(errors="replace").splitlines()
    raise _failure("; ".join(reasons) or f"its server ended with status {server.wait()}")


def _failure(reason: str) -> UserError:
    return UserError(f"The code sandbox failed: {reason}. See docs/sandbox.md for what it needs.")
