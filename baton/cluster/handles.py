"""Typed calls to an object that may live in another process.

An editor and mypy follow them into the object's class, and the driver never has to import it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any


@dataclass(frozen=True)
class Future[R]:
    """The result of a call, which `Cluster.get` waits for."""

    reference: Any  # Ray's, or without Ray the result itself

    def as_argument(self) -> R:
        """For another actor's call, which gets the result without the driver ever holding it."""
        return self.reference

    def fetch(self) -> R:
        """In a Ray actor that was passed the future itself, so as to fetch it only if need be."""
        import ray

        return ray.get(self.reference)


class _Proxy:
    def __init__(self, send: Callable[..., Any]) -> None:
        self._send = send

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._send, method)


def proxy(send: Callable[..., Any]) -> Any:
    """An object whose `method(*arguments)` is `send("method", *arguments)`."""
    return _Proxy(send)


@dataclass(frozen=True)
class Handle[A]:
    """To an actor of class A."""

    send: Callable[..., Any]  # takes a method's name and arguments, and returns a reference
    device: Future[str]
    process: Any = None  # Ray's handle. The actor ends when this is let go of.

    def submit[R](self, call: Callable[[A], R]) -> Future[R]:
        """Start one method, as in `submit(lambda worker: worker.check(tasks))`.

        `call` runs here, on a stand-in, so only the method's arguments travel.
        """
        return Future(call(proxy(self.send)))
