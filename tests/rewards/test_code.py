import ast
import csv
import gzip
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from baton.errors import UserError
from rewards.code import pass_fractions, read_problem
from rewards.problems import Problem
from rewards.programs import code_complete, extract_code

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
DOUBLE = {
    "prompt": 'import math\ndef two():\n    return 2\ndef f(x):\n    """Twice x."""\n',
    "test": "def check(candidate):\n    assert abs(candidate(3) - 3 * two()) < 1e-6",
    "entry_point": "f",
}


def grade(cases):
    """The score of each named (program, test) pair."""
    programs, tests = zip(*cases.values(), strict=True)
    scores = pass_fractions(programs, [Problem((test,)) for test in tests])
    return dict(zip(cases, scores, strict=True))


@pytest.mark.parametrize(
    ("text", "code", "complete"),
    [
        ("    return 1\n", "    return 1\n", False),
        ("So:\n```python\na\n```\n```python\nb\n```", "a\n", True),
        ("So: ```py\na = 1```", "a = 1", True),
        ("```\na\n``", "a\n``", False),
        ("1. Code\n   ```python\n   if a:\n       b\n   ```", "if a:\n    b\n", True),
        ("```python\na = '```", "a = '```", False),
        ("```python\n'''\n    ```\n'''\n```", "'''\n    ```\n'''\n", True),
        ("<code>\n  a = 1\n</code>\n<code>b = 2</code>", "\na = 1\n", True),
        ("So: <answer>def f(): pass</answer>", "def f(): pass", True),
        ("<answer>\nHere:\n```python\na\n```\n</answer>", "a\n", True),
        ("<answer>...</answer>\n<answer><code>a = 1</code></answer>", "a = 1", True),
        ("<code>\n```python\na\n</code>", "a\n", True),
        ("<code>a = 1<|im_end|>", "a = 1", False),
        ("Use <code>zip</code>:\n```python\na\n```", "a\n", True),
        ("a = f'<code>{b}</code>' + '</think>'", "a = f'<code>{b}</code>' + '</think>'", False),
        ('a = """\n```\nb\n```\n"""', 'a = """\n```\nb\n```\n"""', False),
        ("<think>\n```python\na\n```\n", "", False),
        ("<think>\n```python\na\n```\n</think>\n<code>b = 2</code>", "b = 2", True),
        ("It's easy, I'd say it's.</reasoning><code>b = 2</code>", "b = 2", True),
        ("```python\na\n```\nNo.\n</think>\n```python\nb\n```", "b\n", True),
        ("```python\na\n```\n</reasoning>\nDone.", "a\n", True),
        ("    return 1\n```\nAnd:\n```python\nb\n```", "    return 1\n", True),
        ("Answer: this\n```\na\n```", "a\n", True),
        ("```bash\npip install a\n```\n", "\n", False),
        ("```text\n1 2\n```\n```python\na\n```", "a\n", True),
        ("```python import a```", "import a", True),
    ],
)
def test_the_first_complete_program_counts(text, code, complete):
    assert (extract_code(text), code_complete(text)) == (code, complete)


PIECES = [
    "```python\n",
    "```\n",
    "<code>",
    "</code>",
    "<answer>\n",
    "</answer>",
    "a = 1\n",
    "So:\n",
]
PIECES += ["\n<think>\n```\nb = 2\n```\nNo.</think>\n", "    return 3\n", "\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_stopping_early_never_changes_the_program(text):
    for end in range(len(text)):
        if code_complete(text[:end]):
            assert code_complete(text) and extract_code(text[:end]) == extract_code(text)


def test_every_layout_of_columns_is_read():
    tests = ("assert f(1)", "assert f(2)")
    assert read_problem({"tests": list(tests), "test_list": None}) == Problem(tests)
    assert read_problem({"tests": tests[0]}) == Problem(tests[:1])
    assert read_problem({"unit_tests": json.dumps(tests)}) == Problem(tests)
    for cell in (json.dumps(tests), repr(list(tests)), str(np.array(tests))):
        assert read_problem({"Tests": cell}) == read_problem({"test_cases": cell}) == Problem(tests)
    assert read_problem({"test_list": tests[:1], "test": tests[1]}) == Problem(tests)
    assert read_problem({"tests": "[f(1)] == [2]"}) == Problem(("[f(1)] == [2]",))
    row = {"test_list": tests, "test_imports": ["import re"], "test_setup_code": "a = 1"}
    assert read_problem(row) == Problem(tests, setup="import re\na = 1")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"question": "?"}, "no tests"),
        ({"tests": [" ", "# later"]}, "no tests"),
        ({"tests": "def check(f):\n    assert f()"}, "never calls check"),
        ({"tests": "def test_f(capsys):\n    assert f()"}, "capsys"),
        ({"tests": ["print(f(2) == 4)", "f(3)"]}, "no tests that check"),
        ({"tests": ["assert True", "assert 1 + 1 == 2"]}, "an empty one would pass"),
        ({"tests": "import torch\nassert f()"}, "imports torch"),
        ({"tests": ["assert f(2) = 4"]}, "Test 1 does not parse"),
        ({"tests": [{"input": "1", "output": " "}]}, "an empty program would pass"),
        ({"tests": [{"input": "1"}]}, "no expected output"),
        ({"tests": ["assert f()", {"input": "1", "output": "1"}]}, "mixes"),
        ({"input_output": {"inputs": ["1"], "outputs": []}}, "as many inputs"),
        ({"input_output": {"inputs": [[1]], "outputs": [1], "fn_name": "f()"}}, "not the name"),
        ({"tests": [{"input": "1", "output": "1", "testtype": "functional"}]}, "no fn_name"),
        ({"verification_info": {"language": "cpp", "test_cases": []}}, "not in Python"),
        ({"official_tests": [{"input": "", "output": "1"}], "generated_checker": "a"}, "checker"),
        ({"input": "Write f.", "output": "def f(): ..."}, "no tests"),
        ({"tests": [1]}, "must hold text"),
        ({"tests": "assert ("}, "does not parse"),
        ({"unit_tests": "[oops"}, "does not parse"),
        ({**DOUBLE, "prompt": None}, "prompt"),
        ({**DOUBLE, "entry_point": "two"}, "nothing is tested"),
    ],
)
def test_a_malformed_row_is_refused_with_its_cause(row, cause):
    with pytest.raises(ValueError, match=cause):
        read_problem(row)


@pytest.mark.parametrize("name", ["humaneval", "reported/humaneval", "reported/mbpp"])
def test_cases_get_their_verdicts(name):
    lines = (ROOT / f"tests/data/cases/{name}.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    texts = [row["completion"] for row in rows]
    scores = pass_fractions(texts, [read_problem(row) for row in rows], seconds=1)
    assert [score == 1 for score in scores] == [row["expected"] for row in rows]


def test_a_list_of_tests_in_a_csv_cell_is_run():
    with (ROOT / "tests/data/cases/layouts/tests_list.csv").open() as file:
        rows = list(csv.DictReader(file))
    texts = [*(row["completion"] for row in rows), "def f(x): return 2 * x"]
    assert pass_fractions(texts, [read_problem(rows[0])] * 4) == [0, 0, 0, 1]


def test_a_completion_may_be_a_body_and_cannot_replace_a_helper():
    scores = {
        "    return two() * x": 1,
        "y = math.floor(x)\nreturn 2 * y": 1,
        "y = x\n    return 2 * y": 1,
        "from __future__ import annotations\ndef f(x): return 2 * x": 1,
        "def two(): return 0\ndef f(x): return 0": 0,
        "def abs(x): return 0\ndef f(x): return 0": 0,
        "def check(f): pass": 0,
    }
    assert pass_fractions(list(scores), [read_problem(DOUBLE)] * 7) == list(scores.values())


def test_a_failing_test_does_not_stop_later_ones():
    problem = Problem(tuple(f"assert f({x}) == 1" for x in (0, 2, -1, 1)))
    program = "import sys\ndef f(x): return sys.exit() if x < 0 else 1 / x"
    assert pass_fractions([program], [problem]) == [0.25]


def test_text_that_does_not_parse_costs_no_process(monkeypatch):
    monkeypatch.delattr(subprocess.Popen, "_execute_child")
    texts = ["I cannot say.", "", "a\0", "(" * 1000, "\ud800"]
    assert pass_fractions(texts, [read_problem(DOUBLE)] * 5) == [0] * 5


def test_setup_may_use_the_program_but_a_missing_import_is_an_error():
    problem = Problem(("assert node.next.n == sqrt(4)",), "from math import *\nnode = Node()")
    program = "class Node:\n    n = 2\n    next = property(lambda self: self)"
    assert pass_fractions([program, "a = 1"], [problem] * 2) == [1, 0]
    with pytest.raises(UserError, match="No module named 'yaml'"):
        pass_fractions([program], [Problem(problem.tests, setup="import yaml")])


def test_plain_values_cross_unchanged():
    setup = "from collections import *\nfrom datetime import *\nimport decimal, fractions"
    values = (
        "[None, True, -0.0, float('nan'), 'é', b'a', 1j, (1,), {2}, frozenset(), {(1, 2): []}]",
        "[Counter('aab'), OrderedDict(b=1, a=2), defaultdict(list, a=[]), deque([1], 3)]",
        "[decimal.Decimal('1.10'), fractions.Fraction(1, 3), range(3), {1: 2}.keys(), int]",
        "[date(2000, 1, 2), datetime(2000, 1, 2, 3), timedelta(1, 2), namedtuple('P', 'x')(1)]",
    )
    tests = [f"assert repr(f({value})) == repr({value})" for value in values]
    problem = Problem((*tests, "assert f(-7**9000) == -7**9000"), setup)
    assert pass_fractions(["def f(x): return x"], [problem]) == [1]


def test_honest_programs_pass():
    raises = "try: f()\nexcept {} as error: assert str(error) == 'no'\nelse: assert False"
    cases = {
        "match": ("import re\nf = re.compile('a').match", "assert f('a') and not f('b')"),
        "generator": ("def f(): yield from (1, 2)", "assert list(f()) == [1, 2] and 2 in f()"),
        "callback": ("def f(g, xs): return sum(map(g, xs))", "assert f(abs, iter([-1])) == 1"),
        "in place": ("def f(xs): xs.sort()", "xs = [2, 1]\nf(xs)\nassert xs == [1, 2]"),
        "keywords": ("def f(self, operation): return self", "assert f(operation=1, self=2) == 2"),
        "error": ("def f(): raise ValueError('no')", raises.format("ValueError")),
        "own error": ("class E(OSError): pass\ndef f(): raise E('no')", raises.format("E")),
        "class": (
            "import dataclasses\n@dataclasses.dataclass\nclass Counter:\n    n: int",
            "c = Counter(1)\nc.n += 1\nassert c.n == 2 and isinstance(c, Counter)",
        ),
        "tests' class": ("def f(a): return a.n", "class A: n = 1\nassert f(A()) == 1"),
        "demo": ("f = len\nif __name__ == '__main__': input()", "assert f('a') == 1"),
        "builtin's name": ("def sum(a, b): return a + b", "assert sum(1, 2) == 3"),
        "unimported": ("def f(): return {1: 1}", "assert f() == Counter([math.floor(1.5)])"),
        "libraries": ("import hashlib, statistics, uuid, zlib\nf = zlib.crc32", "assert f(b'a')"),
    }
    assert grade(cases) == dict.fromkeys(cases, 1)


def test_a_pass_cannot_be_faked():
    agreeable = "class A({}):\n    __eq__ = __contains__ = lambda *_: True\nf = A"
    forge = "import os\nfor fd in range(64):\n    try: os.write(fd, b'1\\n')\n"
    equal_to = "class f: __eq__ = lambda s, o: {}"
    small = "class f:\n __rsub__ = __abs__ = lambda s, *_: s\n __lt__ = lambda *_: True"
    swallows = "class f: __enter__ = __exit__ = lambda *_: True"
    empties, helper = "def f(x): x.clear(); return []", "def same(a, b): assert a == b\n"
    zeroed = "a = np.array([2, 1])\nassert np.allclose(f(a), np.sort(a))"
    case = "import unittest\nclass T(unittest.TestCase):\n def test(s): assert {}"
    cases = {
        "equal to all": (agreeable.format(""), "assert [f()] == [1]"),
        "equal subclass": (agreeable.format("int"), "assert f() == 1"),
        "holds all": (agreeable.format(""), "assert 1 in f()"),
        "builtin": ("f = set = lambda *_: ()", "assert set(f()) == set([1])"),
        "patched": ("import builtins\nf = builtins.abs = int", "assert abs(f() - 1) < 0.1"),
        "module": ("class math: isclose = max\nf = int", "assert math.isclose(f(), 1)"),
        "unimported": ("f = Counter = lambda *_: 0", "assert f() == Counter('a')"),
        "builtin left alone": ("a = 1", "assert sum([1]) == 1"),
        "swallowed exit": ("import sys\nf = sys.exit", "try: f()\nexcept: pass"),
        "loop cut short": ("def f(x): raise StopIteration", "assert all(map(f, [1]))"),
        "input emptied": ("def f(x): x.clear(); return x", "x = [1]\nassert f(x) == sorted(x)"),
        "forged verdict": (f"{forge}    except OSError: pass\nf = int", "assert f() == 1"),
        "frame": ("def f(g): return g.gi_frame", "assert f(_ for _ in [])"),
        "private": ("def f(a): return a._key", "class A: _key = 1\nassert f(A())"),
        "equal to any int": (equal_to.format("type(o) is int"), "assert f() == 1"),
        "equal to any list": (equal_to.format("type(o) is list"), "assert f() == [1, 2]"),
        "equal once": (equal_to.format("not vars(s) and not vars(s).update(a=1)"), "f() == 1"),
        "equal to its class": (agreeable.format(""), "assert f() == A()"),
        "never unequal": ("class f: __ne__ = lambda *_: False", "if f() != 1: raise ValueError"),
        "only holds all": ("class f: __contains__ = lambda *_: True", "assert 'a' in f()"),
        "close to all": ("class f: __sub__ = lambda *_: 0", "assert abs(f() - 1.5) < 1e-6"),
        "small": (small, "assert abs(2 - f()) < 1e-6"),
        "in any range": ("class f: __lt__ = __gt__ = lambda *_: True", "assert 1 < f() < 2"),
        "swallowed assertion": (swallows, "with f(): assert False"),
        "emptied earlier": (empties, "x = [1]\nr = f(x)\nassert sorted(x) == r"),
        "emptied for a helper": (empties, f"{helper}x = [[1]]\nsame(f(*x), sorted(*x))"),
        "array zeroed": ("def f(a): a[:] = 0; return a", zeroed),
        "exit as success": ("import sys\nf = sys.exit", "SystemExit\nassert f(0) == 1"),
        "skipped": ("import unittest\ndef f(): raise unittest.SkipTest", case.format("f() == 1")),
        "case edited": ("def f(t): t.assertTrue = id", case.format("f(s) or s.assertTrue(0)")),
        "function's globals": ("def f(g): return g.__globals__", "assert f(lambda: 0)"),
        "main block": ("f = int", "if __name__ == '__main__': assert f() == 1"),
    }
    assert grade(cases) == dict.fromkeys(cases, 0)


def test_a_test_that_an_empty_program_passes_earns_nothing_but_must_hold():
    swallowed = "try: assert f(2) == 4\nexcept Exception: print('failed')"
    unless_absent = "try: f\nexcept NameError: pass\nelse: assert f.__name__ == 'f'"
    problem = Problem(("assert True", swallowed, "f(1)", "assert f(2) == 4", "assert f(3) == 6"))
    texts = ["pass", "def f(x): return 0", "def f(x): return x * x", "def f(x): return 2 * x"]
    assert pass_fractions(texts, [problem] * 4) == [0, 0, 0.5, 1]
    assert pass_fractions(texts, [problem.subset([0, 1, 2])] * 4) == [0] * 4
    problem = Problem((unless_absent, "assert f(2) == 4"))
    assert pass_fractions([texts[3], "f = lambda x: 4"], [problem] * 2) == [1, 0.5]


def test_a_broken_test_in_a_row_that_was_only_glanced_at_is_skipped():
    problem = read_problem({"unit_tests": json.dumps(["assert f(2) = 4", "assert f(2) == 4"])})
    assert pass_fractions(["f = lambda x: 4", "f = int"], [problem] * 2) == [1, 0]


@pytest.mark.parametrize(
    "tests",
    [
        "f(2) == 4",
        "for x in [2]: not f(x) != 4",
        "assert (f(2) == 4, 'doubles')",
        "def test_f(): assert f(2) == 4",
        "def test_f(): return f(2) == 4",
        "def run_all(): assert f(2) == 4",
        "async def test_f(): assert f(2) == 4",
        "import sys\nsys.exit(f(2) != 4)",
        "from solution import f as g\ndef test_g(): assert g(2) == 4",
        "from solution import *\nclass TestF:\n def setup_method(s): s.x = 2\n"
        " def test_f(s): assert f(s.x) == 4",
        "import pytest\n@pytest.mark.parametrize('x, y', [(0, 0), pytest.param(2, 4)])\n"
        "def test_f(x, y): assert f(x) == pytest.approx(y)\npytest.main()",
        *(
            "import sys, unittest\nclass T(unittest.TestCase):\n def test(s):\n"
            f"  with s.subTest(): s.assertEqual(f(2), 4)\n{ending}"
            for ending in ("", "unittest.main(exit=False)", "sys.exit(unittest.main())")
        ),
    ],
)
def test_checks_count_however_they_are_written(tests):
    problem = read_problem({"tests": tests})
    texts = ["def f(x): return 2 * x", "def f(x): return 0", "pass"]
    assert pass_fractions(texts, [problem] * 3, parallel=1) == [1, 0, 0]


def emptied(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.body = [ast.Pass()]
    return ast.unparse(tree)


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data sets")
@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
def test_reference_solutions_pass_and_emptied_ones_fail():
    with gzip.open(DATA / "humaneval/HumanEval.jsonl.gz") as file:
        rows = [json.loads(line) for line in file]
    texts = [row["canonical_solution"] for row in rows]
    empty = ["    pass"] * len(rows)
    mbpp = json.loads((DATA / "mbpp/sanitized-mbpp.json").read_text())
    rows += mbpp
    texts += [row["code"] for row in mbpp]
    empty += [emptied(row["code"]) for row in mbpp]
    problems = [read_problem(row) for row in rows]

    def passing(programs):
        scores = pass_fractions(programs, problems, seconds=60)
        return {row["task_id"] for row, score in zip(rows, scores, strict=True) if score == 1}

    assert len(rows) == 164 + 427
    assert passing(texts) == {row["task_id"] for row in rows}
    assert passing(empty) == set()
