"""Makes a problem of a row, and refuses one whose tests cannot tell programs apart."""

import keyword
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from rewards.code_layouts import Call, Example, find_tests, tests_in
from rewards.programs import closed
from rewards.sandbox.names import BUILTINS
from rewards.sandbox.suite import UNPARSABLE, Suite, compile_suite, syntax_error

MAX_EXAMPLE_BYTES = 64 << 20  # as the sandbox's limit on a script's input and output
# Sites that call a function import these for it, and their starter code relies on that.
CALL_PREAMBLE = """\
from bisect import *
from collections import *
from functools import *
from heapq import *
from itertools import *
from math import ceil, comb, floor, gcd, inf, isqrt, lcm, nan, sqrt
from typing import Any, Dict, List, Optional, Set, Tuple, Union
import bisect, collections, functools, heapq, itertools, math, re, string
"""
_CODE_LINE = re.compile(r"^(?:(?:async )?def \w+\(|class \w+[:(]|import \w|from \S+ import )", re.M)


@dataclass(frozen=True)
class Problem:
    tests: tuple[str, ...] | tuple[Example, ...]  # a string is a snippet that raises if it fails
    setup: str = ""  # trusted code, run before the tests
    preamble: str = ""  # put before the program, such as HumanEval's prompt
    function: str = ""  # the one to write, where the tests came as arguments and results

    @property
    def is_script(self) -> bool:
        return any(isinstance(test, Example) for test in self.tests)

    def subset(self, numbers: Iterable[int]) -> "Problem":
        """The same problem with only these tests, counted from 0."""
        tests: Any = tuple(self.tests[number] for number in numbers)
        if not tests:
            raise ValueError("A problem needs at least one test.")
        return replace(self, tests=tests)


@lru_cache(maxsize=256)
def suite_of(problem: Problem) -> Suite:
    return compile_suite(closed(problem.preamble), problem.setup, list(map(str, problem.tests)))


def read_problem(row: Mapping[str, Any]) -> Problem:
    """Raises ValueError, with the cause, if the row's tests cannot tell programs apart."""
    row = {name.lower(): value for name, value in row.items() if value is not None and value != ""}
    if "entry_point" in row and "test" in row and "test_list" not in row:
        return _completion_problem(row)
    if "generated_checker" in row or "interaction_format" in row:
        raise ValueError("The problem needs a checker of its own, since several outputs are right.")
    tests = find_tests(row)
    if len(set(map(type, tests))) > 1:
        raise ValueError("The row mixes different kinds of test.")
    if isinstance(tests[0], Example):
        return _script_problem(tests)
    if isinstance(tests[0], Call):
        return _call_problem(tests)
    setup = [
        snippet
        for name in ("test_imports", "test_setup_code")
        if name in row
        for snippet in tests_in(row[name], name, "")
    ]
    problem = Problem(tuple(tests), "\n".join(setup))
    # OpenCodeInstruct is too large to parse, so a glance must do. Grading skips a broken test.
    if setup or not _are_assertions(tests, parse="unit_tests" not in row):
        _check(problem)
    return problem


def _check(problem: Problem) -> None:
    if flaws := suite_of(problem).flaws:
        raise ValueError(flaws[0])


def _are_assertions(tests: list[str], parse: bool) -> bool:
    """A quick way to accept the commonest kind of row."""
    if not all(test.lstrip().startswith("assert ") for test in tests):
        return False
    source = "\n".join(tests)
    if not parse:
        return 0 < source.count("(") == source.count(")")
    if "import " in source:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            code = compile(source, "<tests>", "exec", dont_inherit=True, optimize=0)
    except UNPARSABLE:
        return False
    return not BUILTINS.issuperset(code.co_names)


def _completion_problem(row: dict[str, Any]) -> Problem:
    """HumanEval's layout."""
    test, entry_point = _text(row, "test"), _text(row, "entry_point")
    if re.search(r"^def check\(", test, re.M) and not re.search(r"^check\(", test, re.M):
        test = f"{test}\ncheck({entry_point})"
    prompt = "" if isinstance(row.get("prompt"), list) else _text(row, "prompt")
    is_prose = "```" in prompt and syntax_error(closed(prompt))  # which may quote some code
    is_code = _CODE_LINE.search(prompt) and not is_prose
    problem = Problem((test,), preamble=prompt if is_code else "")
    name = re.split(r"\W", entry_point)[0]
    defines = re.search(rf"^(def|class) {name}\b", f"{problem.preamble}\n{test}", re.M)
    if defines and name not in suite_of(problem).job["wanted"]:
        raise ValueError(f"The row defines {name} itself, so nothing is tested.")
    _check(problem)
    return problem


def _script_problem(examples: list[Example]) -> Problem:
    if not any(example.output.strip() for example in examples):
        raise ValueError("Every expected output is empty, so an empty program would pass.")
    if any(len(text.encode(errors="replace")) > MAX_EXAMPLE_BYTES for e in examples for text in e):
        raise ValueError(f"An input or output is over {MAX_EXAMPLE_BYTES >> 20} MiB.")
    return Problem(tuple(examples))


def _call_problem(calls: list[Call]) -> Problem:
    name = calls[0].function
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"{name!r:.60} is not the name of a function.")
    # APPS and TACO wrap the results of some problems in a list each, and do not say of which.
    wrapped = all(isinstance(call.result, list) and len(call.result) == 1 for call in calls)
    matches = "matches" if name != "matches" else "same"
    tests = []
    for _, arguments, result in calls:
        accepted = f"{result[0]!r}, {result!r}" if wrapped else repr(result)
        tests.append(f"assert {matches}({name}({', '.join(map(repr, arguments))}), {accepted})")
    setup = f"from sandbox.frameworks import entry, matches as {matches}\n{name} = entry({name!r})"
    return Problem(tuple(tests), setup, CALL_PREAMBLE, function=name)


def _text(row: Mapping[str, Any], column: str) -> str:
    value = row.get(column)
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"The column {column} must hold text, not {value!r:.60}.")
    return value
