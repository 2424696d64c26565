"""Runs tests that are written for unittest or pytest, and compares results given as JSON."""

import inspect
import itertools
import math
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .surroundings import finish
from .twins import Twin


class UnitTests:
    """unittest's verdict on each case, whoever runs it and whatever they do with the result."""

    def __init__(self) -> None:
        self.seen: set[type] = set()
        self.results: list[Any] = []
        # They would read the command line and exit. `conclude` runs the cases instead.
        for runner in filter(None, map(sys.modules.get, ("unittest", "pytest"))):
            runner.main = lambda *args, **kwargs: self._run_rest()  # type: ignore[attr-defined]
        if unittest := sys.modules.get("unittest"):
            run = unittest.TestCase.run

            def recorded(case: Any, result: Any = None) -> Any:
                self.seen.add(type(case))
                returned = run(case, result)
                self.results.append(result or returned)
                return returned

            unittest.TestCase.run = recorded

    def conclude(self) -> None:
        """Runs the cases that nobody has run. Raises if any case has failed since last time."""
        self._run_rest()
        results, self.results = self.results, []
        for result in results:
            if failed := result.errors + result.failures:
                _, trace = failed[0]
                raise CaseFailed(trace)
            if not result.wasSuccessful():
                raise AssertionError("a test that was expected to fail passed")

    def _run_rest(self) -> "Outcome":
        outcome = Outcome()
        if unittest := sys.modules.get("unittest"):
            suite = unittest.TestSuite()
            for value in list(vars(sys.modules["__main__"]).values()):
                is_case = type(value) is type and issubclass(value, unittest.TestCase)
                if is_case and value not in self.seen:
                    self.seen.add(value)
                    suite.addTest(unittest.defaultTestLoader.loadTestsFromTestCase(value))
            outcome.result = suite.run(unittest.TestResult())
            self.results.append(outcome.result)
        return outcome


class Outcome(int):
    """Stands for both `pytest.main`'s status of 0 and `unittest.main`'s holder of a result."""

    result: Any = None


class CaseFailed(AssertionError):
    """A failure that unittest caught, and kept only as the text of its traceback."""

    def __init__(self, trace: str) -> None:
        last = trace.rpartition("Traceback (most recent call last):\n")[2]
        super().__init__(re.sub(r"\A( .*\n)*", "", last).strip())
        self.lines = [int(line) for line in re.findall(r'File "<test>", line (\d+)', last)]


def run_uncalled(test: Any) -> None:
    """Runs a function, or a class's `test` methods, as pytest would."""
    if not isinstance(test, type):
        for arguments in _parameters(test):
            if inspect.iscoroutine(result := test(**arguments)):
                result = finish(result)
            if result is False:
                raise AssertionError(f"{test.__name__} returned False")
        return
    if isinstance(test, Twin) or any(base.__name__ == "TestCase" for base in test.__mro__):
        return
    _hook(test, "setup_class", test)
    for name in [name for name in dir(test) if name.startswith("test")]:
        instance = test()
        if callable(method := getattr(instance, name)):
            _hook(instance, "setup_method", method)
            run_uncalled(method)
            _hook(instance, "teardown_method", method)


def _hook(owner: Any, name: str, argument: Any) -> None:
    if hook := getattr(owner, name, None):
        hook(*[argument][: len(inspect.signature(hook).parameters)])


def _parameters(test: Callable[..., Any]) -> Iterator[dict[str, Any]]:
    marks = getattr(test, "pytestmark", [])
    if any(_excuses(mark) for mark in marks):
        return
    axes = [list(_axis(*mark.args[:2])) for mark in marks if mark.name == "parametrize"]
    for choice in itertools.product(*axes):
        yield {name: value for part in choice for name, value in part.items()}


def _excuses(mark: Any) -> bool:
    return mark.name in ("skip", "xfail") or (mark.name == "skipif" and bool(mark.args[0]))


def _axis(names: Any, rows: Any) -> Iterator[dict[str, Any]]:
    spelled = re.findall(r"\w+", names) if isinstance(names, str) else names
    for row in rows:
        if type(row).__name__ == "ParameterSet":
            if not any(map(_excuses, row.marks)):
                yield dict(zip(spelled, row.values, strict=True))
        elif isinstance(names, str) and len(spelled) == 1:
            yield {spelled[0]: row}
        else:
            yield dict(zip(spelled, row, strict=True))


def entry(name: str) -> Any:
    """The program's function of this name, or that method of a new `Solution`."""

    def call(*args: Any) -> Any:
        program = sys.modules["solution"]
        if hasattr(program, "Solution") and hasattr(program.Solution, name):
            return getattr(program.Solution(), name)(*args)
        return getattr(program, name)(*args)

    return call


def matches(got: Any, *accepted: Any) -> bool:
    """Whether `got` is one of these JSON values. JSON has no tuples, and only text as keys."""
    if type(got).__module__ == "numpy":
        got = got.tolist()
    return any(_same(got, expected) for expected in accepted)


def _same(got: Any, expected: Any) -> bool:
    if isinstance(expected, list | tuple) and isinstance(got, list | tuple):
        return len(got) == len(expected) and all(map(matches, got, expected))
    if isinstance(expected, dict) and isinstance(got, dict):
        found = {str(key): value for key, value in got.items()}
        if len(got) != len(expected) or found.keys() != set(map(str, expected)):
            return False
        return all(matches(found[str(key)], value) for key, value in expected.items())
    if isinstance(expected, float) and isinstance(got, int | float):
        return math.isclose(got, expected, rel_tol=1e-6, abs_tol=1e-6)
    return bool(got == expected)
