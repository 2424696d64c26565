"""Several sources, and several envs, in one run."""

from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest
import yaml
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from baton.config.layering import resolve_without_model
from baton.data.mixed import turns
from baton.data.source import labels
from baton.formats import read_json
from envs.setup import open_env, open_tasks
from tests.support import IN_PROCESS, VARIED, command, rows, same_weights, settings, write_rows

SUMS = [{"question": f"{n}+1?", "answer": str(n + 1), "id": n} for n in range(300)]
MIX = [
    {"name": "puzzles", "weight": 3, "env": {"name": "countdown", "max_number": 9}},
    {"env": "math", "data": "sums.jsonl", "rewards": [VARIED]},
]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    write_rows(Path("sums.jsonl"), [row | {"solution": "\\boxed{1}"} for row in SUMS])


def recipe(mix, **more):
    Path("mix.yaml").write_text(yaml.safe_dump({"extends": "countdown", "mix": mix} | more))
    return "mix.yaml"


def opened(mix, **more):
    grading = open_env(settings(recipe=recipe(mix, eval={"examples": 20}, **more)))
    return grading, open_tasks(grading.handle.env, grading.config)


@examples(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(0, 900))
def test_every_stretch_of_tasks_has_the_stated_shares(weights, start):
    order = turns(weights)
    drawn = Counter(which for which, _ in order[start : start + 32])
    for which, weight in enumerate(weights):
        assert abs(drawn[which] - 32 * weight / sum(weights)) < len(weights)
        own = [count for whose, count in order if whose == which]
        assert own == list(range(len(own)))


def test_a_source_repeats_no_task_before_it_has_given_them_all():
    _, splits = opened(MIX)
    size = splits.parts["math"].training_size
    tasks = [splits.training(number) for number in range(4 * size)]
    ids = [task.columns["id"] for task in tasks if task.source == "math"]
    assert len(set(ids)) == len(ids) == size


def test_no_source_trains_on_what_another_holds_out():
    write_rows(Path("test.jsonl"), SUMS[:150])
    write_rows(Path("others.jsonl"), [{"question": f"{n}?", "answer": "1"} for n in range(50)])
    tested = {"name": "b", "env": "math", "data": "others.jsonl", "eval_data": "test.jsonl"}
    _, splits = opened([{"env": "math", "data": "sums.jsonl"}, tested])
    tasks = [splits.training(number) for number in range(400)]
    assert min(task.columns["id"] for task in tasks if task.source == "math") >= 150


def test_each_source_has_its_own_stopping_rule_and_observations():
    grading, splits = opened(["countdown", "recall"])
    puzzle, recall = splits.training(0), splits.training(1)
    assert [grading.finished("1", task) for task in (puzzle, recall)] == [False, True]
    assert grading.takes_turns and grading.observe(puzzle, []) is None
    assert grading.observe(recall, []) and grading.stop == "end"


def test_a_mixed_run_reports_by_source_and_resumes_after_a_move(monkeypatch):
    line = [recipe([*MIX, "recall"]), *IN_PROCESS, "--rl.tasks_per_step", 5]
    line += ["--decode.max_chunks", 5]
    said = command("rl.train", *line, "--steps", 2, "--output", "whole").ok()
    assert "  puzzles: " in said.out and "  math: " in said.out
    for row in rows("whole/metrics.jsonl"):
        assert row["sources/math/reward"] == pytest.approx(row["rewards/varied/mean"])
        assert row["sources/puzzles/reward"] == row["sources/puzzles/accuracy"]
        each = [row[f"sources/{name}/reward"] for name in ("puzzles", "math", "recall")]
        assert row["reward"] == pytest.approx(fmean(each, [3, 1, 1]))
    after = read_json(Path("whole/summary.json"))["after"]
    assert [own["examples"] for own in after["sources"].values()] == [8, 8, 8]
    page = Path("whole/report.html").read_text()
    assert "Reward on math" in page and 'id="sources"' in page
    assert "<dd>puzzles, math, recall</dd>" in page and "<dd>generic</dd>" not in page

    command("rl.train", *line, "--steps", 1, "--output", "parts", "--eval.before", "false").ok()
    monkeypatch.chdir(Path.cwd().rename(Path.cwd().with_name("moved")))
    command("rl.train", *line, "--steps", 2, "--output", "parts").ok()
    assert same_weights("whole", "parts")
    assert read_json(Path("parts/summary.json"))["reward_before"] is None
    results = command("rl.eval", "parts/config.yaml", "--model", "parts/model", "--json").json
    assert {r["data"]: r["reward"] for r in results} == {
        f"test tasks: {name}": pytest.approx(own["reward"])
        for name, own in after["sources"].items()
    }
    recipe([MIX[0] | {"weight": 2}, MIX[1], "recall"])
    command("rl.train", *line, "--steps", 3, "--output", "parts").refused("different run", "mix")


def test_samples_come_from_every_source():
    command("rl.train", recipe(MIX), *IN_PROCESS, "--steps", 1, "--output", "run").ok()
    logged = Counter(row["source"] for row in rows("run/samples.jsonl"))
    held_out = Counter(row["source"] for row in read_json(Path("run/summary.json"))["samples"])
    assert logged == held_out == {"puzzles": 4, "math": 4}


def test_a_source_with_no_demonstrations_is_not_passed_over():
    write_rows(Path("sums.jsonl"), SUMS)
    command("sft.train", recipe(MIX), *IN_PROCESS).refused("source math", "sft_data")


def test_several_files_are_reported_under_their_names():
    write_rows(Path("more.jsonl"), [row | {"question": f"{row['id']}?"} for row in SUMS])
    line = ["countdown", *IN_PROCESS, "--env.name", "math", "--steps", 1, "--output", "run"]
    line += ["--data", "sums.jsonl", "more.jsonl", "--rl.tasks_per_step", 8]
    command("rl.train", *line, "--rl.weights", 1).refused("one weight for each")
    command("rl.train", *line, "--rl.weights", 1, 1).ok()
    assert {"sources/sums/accuracy", "sources/more/reward"} <= {*rows("run/metrics.jsonl")[0]}
    assert {*read_json(Path("run/summary.json"))["before"]["sources"]} == {"sums", "more"}


def test_sources_are_told_apart_by_as_much_of_their_paths_as_it_takes():
    assert labels(["/d/a/train.jsonl.gz", "/d/b/train.csv"]) == ["a/train", "b/train"]
    assert labels(["/d/a/*.parquet", "owner/set@train"]) == ["a", "set@train"]
    assert labels(["a.csv", "a.jsonl"]) == ["a.csv", "a.jsonl"]


@pytest.mark.parametrize(("stored", "read"), [("a.jsonl", ["a.jsonl"]), (None, [])])
def test_rl_data_may_be_one_name(stored, read):
    assert resolve_without_model(None, {"rl": {"data": stored}}).rl.data == read


@pytest.mark.parametrize(
    ("mix", "options", "words"),
    [
        (["countdown", "countdown"], [], ["called countdown", "name"]),
        (MIX, ["--data", "sums.jsonl"], ["rl.data", "`data` in a source"]),
        (MIX, ["--env.max_number", 5], ["env cannot"]),
        ([{"env": {"name": "sudoku", "sise": 4}}], [], ["source sudoku", "env.size"]),
        ([{"name": "chat", "data": "sums.jsonl"}], [], ["source chat", "rewards"]),
        ([{"env": "countdown", "weight": 0}], [], ["mix.0.weight"]),
    ],
)
def test_mistakes_in_a_mix_are_named(mix, options, words):
    command("rl.train", recipe(mix), *options, "--dry-run").refused(*words)
