"""Problems given as input and expected output, reports of failures, and the env's prompts."""

import base64
import json
import pickle
import zlib

import pytest

from envs.code import Code
from rewards.code import failure_reports, pass_fractions, read_problem
from rewards.code_layouts import Example
from rewards.problems import Problem

SUMS = Problem((Example("1 2\n", "3\n"), Example("5 5\n", "10\n")))
CASES = [example._asdict() for example in SUMS.tests]
LISTS = {"inputs": ["1 2\n", "5 5\n"], "outputs": ["3\n", "10\n"]}
TOTAL = "sum(map(int, {}.split()))"


def packed(cases):
    return base64.b64encode(zlib.compress(pickle.dumps(json.dumps(cases)))).decode()


@pytest.mark.parametrize(
    "row",
    [
        {"tests": CASES},
        {"tests": json.dumps(LISTS)},
        LISTS,
        {name: json.dumps(cell) for name, cell in LISTS.items()},
        {"input_output": json.dumps({"inputs": [["1 2"], ["5 5"]], "outputs": [[3], [10]]})},
        {"verification_info": repr({"language": "python", "test_cases": CASES})},
        {"reward_model": {"style": "rule", "ground_truth": json.dumps(LISTS)}},
        {
            "public_tests": {"input": ["1 2\n"], "output": ["3\n"]},
            "private_tests": {"input": [], "output": []},
            "generated_tests": {"input": ["5 5\n"], "output": ["10\n"]},
        },
        {"public_test_cases": json.dumps(CASES[:1]), "private_test_cases": packed(CASES[1:])},
    ],
)
def test_every_layout_of_examples_is_read(row):
    assert read_problem(row) == SUMS


def test_one_example_may_fill_a_row():
    assert read_problem({"input": "1 2\n", "expected_output": "3\n"}) == SUMS.subset([0])


def test_a_script_runs_as_it_would_from_a_shell():
    show = f"print({TOTAL.format('input()')})"
    deep = "import functools, sys, threading\nsys.setrecursionlimit(10**6)\n@functools.cache\n"
    deep += f"def down(n): return n and down(n - 1)\ndef main(): down(400); {show}\n"
    scores = {
        f"if __name__ == '__main__': {show}": 1,
        f"{show}\nexit()": 1,
        f"print({TOTAL.format('open(0).read()')}, end=' \\r\\n\\n')": 1,
        f"print({TOTAL.format('open(stdin).read()')})".replace("stdin", "'/dev/stdin'"): 1,
        f"import os\nprint({TOTAL.format('os.read(0, os.fstat(0).st_size)')})": 1,
        f"out = open(1, 'w')\nout.write(str({TOTAL.format('input()')}))": 1,
        f"import atexit\natexit.register(lambda: {show})": 1,
        f"import math\nmath.runs = getattr(math, 'runs', 0) + 1\nif math.runs == 1: {show}": 1,
        f"{deep}threading.stack_size(1 << 26)\nthreading.Thread(target=main).start()": 1,
        "import numpy, sys\nprint(numpy.loadtxt(sys.stdin, int).sum())": 1,
        "print(3)": 0.5,
        f"{show}\nexit(1)": 0,
        f"{show}\n1 / 0": 0,
        f"{show}\nprint('done')": 0,
        f"print(float({TOTAL.format('input()')}))": 0,
        "pass": 0,
    }
    assert dict(zip(scores, pass_fractions(list(scores), [SUMS] * 16), strict=True)) == scores


def test_decimals_may_be_close_but_layout_counts():
    problem = Problem((Example("", " *\n0.3333333 7\n"),))
    outputs = {" *\n0.333333333333 7": 1, " *\n0.334 7": 0, "*\n0.3333333 7": 0, " *\nnan 7": 0}
    texts = [f"print({output!r})" for output in outputs]
    assert pass_fractions(texts, [problem] * 4) == list(outputs.values())


def test_an_empty_output_earns_nothing_but_must_hold():
    problem = Problem((Example("0", ""), Example("1", "1")))
    texts = ["pass", "print(1)", "print('1' * int(input()))"]
    assert pass_fractions(texts, [problem] * 3) == [0, 0.5, 1]


@pytest.mark.parametrize(
    "row",
    [
        {
            "input_output": {
                "fn_name": "split",
                "inputs": [[[1], 2]],
                "outputs": [[[{"1": 0.5}, 2]]],
            }
        },
        {"tests": [{"fn_name": "split", "input": [[1], 2], "output": [{"1": 0.5}, 2]}]},
        {
            "tests": [{"input": "[1]\n2", "output": '[{"1": 0.5}, 2]', "testtype": "functional"}],
            "metadata": '{"func_name": "split"}',
        },
    ],
)
def test_examples_may_be_a_functions_arguments_and_results(row):
    body = "xs: List[int], n): return {x: x / n + 1e-9 for x in xs}, n"
    texts = [f"def split({body}", f"class Solution:\n def split(self, {body}"]
    texts += ["def split(xs, n): return {1: 0.6}, n", "pass"]
    assert pass_fractions(texts, [read_problem(row)] * 4) == [1, 1, 0, 0]


def test_a_report_gives_the_first_failing_test_and_what_happened():
    doubles = Problem(("assert f(2) == 4", "assert f(3) == 6", "assert f(4) == 8"))
    checks = "".join(f"    assert candidate({x}) == {2 * x}\n" for x in range(20))
    long = Problem((f"def check(candidate):\n{checks}check(f)",))
    helped = Problem(("def same(a, b): assert a == b\nfor x in ([1, 2], []): same(f(x), 3)",))
    unit = "import unittest\nclass T(unittest.TestCase):\n def test(s): s.assertEqual(f(2), 4)"
    reports = {
        ("def f(x): return 2 * x", doubles): None,
        ("def f(x): return x * x", doubles): "Test: assert f(3) == 6\nGot: 9",
        ("def f(x): raise KeyError(x)", doubles): "Test: assert f(2) == 4\nRaised: KeyError: 2",
        ("g = 1", doubles): "Test: assert f(2) == 4\nThe program does not define f.",
        ("def f(x): exit()", doubles): "Test: assert f(2) == 4\nThe program exited.",
        ("def f(x):\n while x > 2: pass\n return 4", doubles): (
            "Test: assert f(3) == 6\nThe program ran out of time."
        ),
        ("[][0]", doubles): (
            "Raised: IndexError: list index out of range\nThe program failed before the first test."
        ),
        ("def f(:", doubles): "The program does not parse: invalid syntax (line 1).",
        ("def f(x): return x", long): "Test: assert candidate(1) == 2\nLast call: f(1)\nGot: 1",
        (
            "def f(x): return x.pop()",
            helped,
        ): f"Test: {helped.tests[0]}\nLast call: f([1, 2])\nGot: 2",
        ("def f(x): return 0", Problem((unit,))): (
            f"Test: {unit}\nLast call: f(2) returned 0\nRaised: AssertionError: 0 != 4"
        ),
        ("print(3)", SUMS): "Input: 5 5\nExpected output: 10\nGot: 3",
        ("[][0]", SUMS): (
            "Input: 1 2\nExpected output: 3\nRaised: IndexError: list index out of range"
        ),
        (f"print({TOTAL.format('input()')})", SUMS): None,
    }
    texts, problems = zip(*reports, strict=True)
    assert failure_reports(texts, problems, seconds=1) == list(reports.values())


def test_a_report_is_short_and_repeats():
    long = Problem((f"assert f({'1, ' * 5000}) == 0",))
    lines = Problem((Example("9" * 5000, "1\n" * 5000),))
    texts = ["def f(*x): raise ValueError('\\ud800' * 10**6)", "def f(*x): return [object()] * 99"]
    texts += ["print('1\\n' * 4000 + '2' * 10**6)"]
    reports = failure_reports(texts, [long, long, lines])
    assert all(len(report.encode().decode()) <= 1000 for report in reports)
    assert "ValueError" in reports[0] and "0x" not in reports[1] and "line 4001" in reports[2]


def test_a_subset_neither_runs_nor_reveals_the_other_tests():
    problem = Problem(("assert f(two) == 4", "assert f(3) == 6"), setup="two = 2")
    square = ["def f(x): return x * x"]
    assert failure_reports(square, [problem.subset([0])]) == [None]
    assert pass_fractions(square, [problem.subset([1])]) == [0]
    with pytest.raises(ValueError, match="at least one"):
        problem.subset([])


def test_the_prompt_says_what_the_tests_take_for_granted():
    def prompt(**row):
        return Code().task(row).prompt

    messages = [{"role": "user", "content": "Add."}]
    call = {"fn_name": "plus", "inputs": [[1, 2]], "outputs": [3]}
    test = "def check(f): assert f(1, 2) == 3"
    assert prompt(prompt=messages, tests=CASES) == messages
    assert prompt(prompt=messages, test=test, entry_point="plus") == messages
    assert prompt(prompt="Write plus.", test=test, entry_point="plus") == "Write plus."
    assert "1 2" not in prompt(question="Add.", input="1 2", expected_output="3")
    assert "Two numbers." in prompt(description="Add.", input_format="Two numbers.", tests=CASES)
    assert prompt(description="Add.", tests=CASES).endswith("prints the answer.")
    assert prompt(question="Add.", input_output=call).endswith("function plus.")
    assert "def plus(a, b):" in prompt(problem="Add.", tests=call, starter_code="def plus(a, b):")
