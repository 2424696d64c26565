"""Wait for a user's reward in a way that a signal or a time limit can always end."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from functools import cache
from typing import Any

LONGEST_LIMIT = 1e8  # seconds; timers take no more


class OutOfTime(BaseException):
    """Not an Exception, which a reward that retries would swallow."""


def within[T](seconds: float | None, work: Callable[[], T]) -> T:
    """The result of `work`, or OutOfTime. It stays on the main thread, as some rewards need."""
    if seconds is None:
        return work()
    seconds = min(seconds, LONGEST_LIMIT)
    if threading.current_thread() is not threading.main_thread():
        return _on_another_thread(seconds, work)

    def ring(*_: object) -> None:
        raise OutOfTime

    handler = signal.signal(signal.SIGALRM, ring)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)


def _on_another_thread[T](seconds: float, work: Callable[[], T]) -> T:
    """Only the main thread gets signals, so elsewhere work that hangs is left behind."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not wait([future], seconds).done:
        raise OutOfTime
    return future.result()


def finish(pending: Awaitable[Any]) -> Any:
    """Await it on this process's one event loop, to which a reward's clients may be bound."""

    async def outcome() -> tuple[Any, SystemExit | None]:
        try:
            return await pending, None
        except SystemExit as error:  # which would end the loop
            return None, error

    future = asyncio.run_coroutine_threadsafe(outcome(), _event_loop())
    try:
        result, error = future.result()
    finally:
        future.cancel()
    if error:
        raise error
    return result


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()  # on a thread of its own, as the caller may be inside another
    threading.Thread(target=loop.run_forever, name="rewards", daemon=True).start()
    return loop
