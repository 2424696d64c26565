"""Grades Python programs by their tests. docs/sandbox.md says what counts as a pass."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from rewards import reports
from rewards.code_layouts import Example
from rewards.problems import Problem, read_problem, suite_of
from rewards.programs import assemble, extract_code
from rewards.sandbox.pool import Pool, Reply, libraries_in
from rewards.sandbox.suite import Suite

__all__ = ["failure_reports", "pass_fractions", "read_problem"]

MIN_MEMORY_MB = 128  # with less, the interpreter itself would fail correct programs
TOLERANCE = 1e-6  # for a printed number that is expected to have a decimal point
_DECIMAL = re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?")


class Run(NamedTuple):
    """What became of one program. Tests are known by their places in the problem."""

    held: set[int]
    failed: set[int]
    report: Callable[[], str] | None = None  # of the first failure


def pass_fractions(
    texts: Sequence[str],
    problems: Sequence[Problem],
    *,
    seconds: float = 10,
    memory_mb: int = 1024,
    parallel: int | None = None,
) -> list[float]:
    """The fraction of its problem's tests that each completion passes.

    A test that an empty program passes counts only when it fails. The limits are per program, and
    `parallel` defaults to the number of usable cores. Raises UserError if the sandbox fails, and
    ValueError for a malformed problem.
    """
    runs = _grade(texts, problems, seconds, memory_mb, parallel, explain=False)
    return [len(run.held) / (len(run.held) + len(run.failed) or 1) for run in runs]


def failure_reports(
    texts: Sequence[str],
    problems: Sequence[Problem],
    *,
    seconds: float = 10,
    memory_mb: int = 1024,
    parallel: int | None = None,
) -> list[str | None]:
    """For each completion, its first failing test and what was got or raised, in plain text.

    A report has at most 1,000 characters, and is None where `pass_fractions` would give 1.
    """
    runs = _grade(texts, problems, seconds, memory_mb, parallel, explain=True)
    return [run.report() if run.report else None if run.held else reports.UNTESTED for run in runs]


def _grade(
    texts: Sequence[str],
    problems: Sequence[Problem],
    seconds: float,
    memory_mb: int,
    parallel: int | None,
    explain: bool,
) -> list[Run]:
    """Each run's `held` is left with only the tests that earn credit."""
    if len(texts) != len(problems):
        raise ValueError(f"There are {len(texts)} completions for {len(problems)} problems.")
    if not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be positive and finite, not {seconds}.")
    if memory_mb < MIN_MEMORY_MB:
        raise ValueError(f"memory_mb must be at least {MIN_MEMORY_MB}, not {memory_mb}.")
    if parallel is not None and parallel < 1:
        raise ValueError(f"parallel must be at least 1, not {parallel}.")

    # All parsing happens on this thread, because silencing its warnings is not thread-safe.
    suites = {problem: suite_of(problem) for problem in problems if not problem.is_script}
    with Pool(seconds, memory_mb, parallel) as pool:
        plans = [
            _plan(pool, text, problem, suites.get(problem), explain)
            for text, problem in zip(texts, problems, strict=True)
        ]
        runs = pool.map(lambda plan: plan(), plans)
        passed = list({p: None for p, run in zip(problems, runs, strict=True) if run.held})
        earning = pool.map(lambda problem: _earning(pool, problem, suites.get(problem)), passed)
    real = dict(zip(passed, earning, strict=True))
    return [
        run._replace(held=run.held & real.get(problem, set()))
        for problem, run in zip(problems, runs, strict=True)
    ]


def _plan(
    pool: Pool, text: str, problem: Problem, suite: Suite | None, explain: bool
) -> Callable[[], Run]:
    try:
        program = assemble(problem.preamble, extract_code(text))
    except SyntaxError as error:
        report = partial(reports.report, f"The program does not parse: {error}.")
        return partial(Run, set(), set(range(len(problem.tests))), report)
    if suite is None:
        return partial(_run_script, pool, program, problem, explain)
    return partial(_run_tests, pool, program, problem, suite, explain)


def _earning(pool: Pool, problem: Problem, suite: Suite | None) -> set[int]:
    """The tests that check something, and that an empty program does not pass."""
    if suite is None:
        examples = enumerate(problem.tests)
        return {n for n, test in examples if isinstance(test, Example) and test.output.strip()}
    # A test that wants any exception passes when the function is missing. It is a test all the
    # same if a function that does nothing fails it.
    idle = "".join(f"def {name}(*args, **kwargs): pass\n" for name in suite.job["wanted"])
    free = suite.checking - suite.demanding
    for program in ("", idle):
        if free:
            free = free & _run_tests(pool, [program], problem, suite, blank=True).held
    return suite.checking - free


def _run_tests(
    pool: Pool,
    program: list[str],
    problem: Problem,
    suite: Suite,
    explain: bool = False,
    blank: bool = False,
) -> Run:
    job = suite.job | {"program": program, "explain": explain, "blank": blank}
    reply = pool.run(job, suite.libraries | libraries_in("\n".join(program)))
    verdicts = zip(suite.numbers, reply.output.decode(), strict=False)
    held = {number for number, verdict in verdicts if verdict == "1"}
    failed = set(suite.numbers) - held
    if not failed:
        return Run(held, failed)
    test = str(problem.tests[min(failed)])
    return Run(held, failed, partial(reports.of_snippet, test, reply.remarks, reply.status is None))


def _run_script(pool: Pool, program: list[str], problem: Problem, explain: bool) -> Run:
    held, report = set(), None
    libraries = libraries_in("\n".join(program))
    for number, example in enumerate(problem.tests):
        assert isinstance(example, Example)
        reply = pool.run({"program": program, "input": example.input}, libraries)
        printed = reply.output.decode(errors="replace")
        line = _first_difference(printed, example.output)
        if reply.status == 0 and line is None:
            held.add(number)
        elif explain:
            text = reports.of_example(example, printed, _ending(reply), line or 0)
            report = partial(str, text)  # made now, so that a long output is not kept
            break
        elif reply.status is None:
            break
    return Run(held, set(range(len(problem.tests))) - held, report)


def _ending(reply: Reply) -> str:
    if reply.status is None:
        return reports.SLOW
    if reply.status and reply.remarks:
        return f"Raised: {reply.remarks.decode(errors='replace')}"
    return reports.CRASHED if reply.status else ""


def _first_difference(printed: str, expected: str) -> int | None:
    lines = zip_longest(reports.lines_of(printed), reports.lines_of(expected))
    for number, (got, wanted) in enumerate(lines):
        if got != wanted and (got is None or wanted is None or not _close(got, wanted)):
            return number
    return None


def _close(got: str, wanted: str) -> bool:
    """Whether two lines differ only in how closely they give the decimal numbers."""
    words, expected = got.split(" "), wanted.split(" ")
    try:
        return all(
            word == other
            or (
                bool(_DECIMAL.fullmatch(other))
                and math.isclose(float(word), float(other), rel_tol=TOLERANCE, abs_tol=TOLERANCE)
            )
            for word, other in zip(words, expected, strict=True)
        )
    except ValueError:  # a word is no number, or the lines differ in length
        return False
