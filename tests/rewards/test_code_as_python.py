"""An honest program gets the verdict that it gets in one ordinary interpreter with its tests."""

import contextlib
import io
import random
import sys
from pathlib import Path
from types import ModuleType

import pytest

from rewards.code import failure_reports, pass_fractions
from rewards.problems import Problem

NODE = "class Node:\n def __init__(s, value, next=None): s.value, s.next = value, next\n"
POINT = (
    "from dataclasses import dataclass\n@dataclass(frozen=True, order=True)\nclass P:\n x: int\n"
)
LISTING = (Path(__file__).parents[1] / "data/honest_programs.txt").read_text()
KINDS = {
    entry.partition("\n")[0]: entry.partition("\n")[2].split("\n--\n")
    for entry in LISTING.split("\n== ")[1:]
}


def plainly(program, tests):
    """Whether each test holds, and the variables that they leave."""
    module, verdicts = ModuleType("plain"), []
    sys.modules["plain"] = module  # where dataclasses look for it
    with contextlib.redirect_stdout(io.StringIO()):
        exec(program, vars(module))
        for test in tests:
            try:
                exec(test, vars(module))
                verdicts.append(True)
            except Exception:
                verdicts.append(False)
    return verdicts, vars(module)


def test_each_kind_of_program_passes_when_right_and_fails_when_wrong():
    problems = [Problem((test,)) for _, test in KINDS.values()]
    for n, verdict in ((1, True), (2, False)):
        texts = [f"N = {n}\n{program}" for program, _ in KINDS.values()]
        for kind, text, problem in zip(KINDS, texts, problems, strict=True):
            assert plainly(text, problem.tests)[0] == [verdict], kind
        reports = dict(zip(KINDS, failure_reports(texts, problems), strict=True))
        assert {kind: text for kind, text in reports.items() if (text is None) != verdict} == {}


def test_the_preambles_classes_are_the_same_on_both_sides():
    preamble = f"{POINT}{NODE}import enum\nclass C(enum.Enum): A = 1\ndef f(node): ...\n"
    program = """
def f(node):
    last = None
    while isinstance(node, Node):
        node.next, node, last = last, node.next, node
    return last, {P(1): C.A}
"""
    test = """
first = node = Node(0)
for value in range(1, 5000):
    node = Node(value, node)
head, points = f(node)
assert head is first and head.next.value == 1 and points == {P(1): C.A}
"""
    assert failure_reports([program], [Problem((test,), preamble=preamble)]) == [None]


# Generated programs: two functions and a class whose statements are drawn at random, under tests
# that pass containers and objects back and forth and change them on both sides.
VALUES = ["[]", "[3, 1, 2]", "[[1], [2]]", "{'k': [1]}", "{1, 2}", "([1], 2)", "deque([1], 3)"]
VALUES += ["Counter('aab')", "bytearray(b'a')", "Box([1])", "Box(2)", "Stack([1])", "2", "'s'"]
STATEMENTS = [
    *("{0}.append({1})", "{0}.extend([{1}, 1])", "{0}[0] = {1}", "{0}['k'] = {1}", "{0}.add(7)"),
    *("{0}.pop()", "{0}.reverse()", "{0}.clear()", "del {0}[0]", "{0}.sort()", "{0} += [4]"),
    *("{0} = {1}[0]", "{0} = {1}['k']", "{0} = {1}", "{0} = [{0}, {1}]", "{0} = Box({1})"),
    *("{0}.item = {1}", "{0} = {1}.item", "{0} = {0} == {1}", "{0} = {0} is {1} is not None"),
    *("{0} = 1 in {1}", "{0} = {0} + {1}", "{0} = {1}.top()", "{0} = len({1})", "print({0} == 2)"),
]
CLASSES = """
from collections import Counter, deque
kept = [[]]
class Box:
    def __init__(self, item): self.item = item
    def __eq__(self, other): return isinstance(other, Box) and self.item == other.item
    def __add__(self, other): return Box([self.item, other])
    def __contains__(self, item): return item == self.item
class Stack(list):
    def top(self): return self[-1]
"""
SHOW = """
from collections import Counter, deque
def show(value, depth=4):
    if not depth: return '...'
    if isinstance(value, Box): return 'Box', show(value.item, depth - 1)
    if isinstance(value, dict): value = [type(value).__name__, *value.items()]
    if isinstance(value, set): return sorted(map(repr, value))
    if isinstance(value, list | tuple | deque):
        return type(value).__name__, [show(item, depth - 1) for item in value]
    return repr(value)
"""


def statement(rng, names):
    """One that cannot stop the rest, and that records the error if it fails."""
    action = rng.choice(STATEMENTS).format(*rng.sample(names, 2))
    if " is " in action:  # only containers and objects keep their identity
        action = f"if not isinstance({action[0]}, tuple | str): {action}"
    return f"try:\n {action}\nexcept Exception as e: log.append(type(e).__name__)\n"


def function(rng, name):
    body = "c = kept[0]\n" + "".join(statement(rng, "abc") for _ in range(4))
    body += f"kept[0] = {rng.choice('abc')}\nreturn {rng.choice('abc')}"
    return f"def {name}(a, b, log):\n" + "".join(f"    {line}\n" for line in body.splitlines())


def generated(seed):
    """A program, a variant of it, and tests that record what the first does in plain Python."""
    rng = random.Random(seed)
    first = CLASSES + function(rng, "f")
    program, variant = first + function(rng, "g"), first + function(rng, "g")
    steps = [SHOW + "log = []\n" + "".join(f"{name} = {rng.choice(VALUES)}\n" for name in "xyz")]
    for number in range(6):
        call = "{} = {}({}, {}, log)".format(
            rng.choice("xyz"), rng.choice("ffg"), *rng.sample("xyz", 2)
        )
        steps.append(f"{statement(rng, 'xyz')}{call}\nseen{number} = show([x, y, z]), log[:]\n")
    seen = plainly(program, steps)[1]
    checks = [f"{step}assert seen{n} == {seen[f'seen{n}']!r}" for n, step in enumerate(steps[1:])]
    return program, variant, (steps[0] + checks[0], *checks[1:])


@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 2000), marks=pytest.mark.soak)]
)
def test_generated_programs_score_as_in_plain_python(seeds):
    cases = {
        (seed, which): (text, tests)
        for seed in seeds
        for *texts, tests in [generated(seed)]
        for which, text in enumerate(texts)
    }
    expected = {key: sum(plainly(*case)[0]) / 6 for key, case in cases.items()}
    texts, tests = zip(*cases.values(), strict=True)
    scores = pass_fractions(texts, [Problem(own) for own in tests])
    assert dict(zip(cases, scores, strict=True)) == expected
    assert len(set(expected.values())) > 4
