"""docs/study.md, run as written, with a smaller model and fewer steps."""

import re
import shlex
import subprocess

from tests.support import ROOT, command, rows
from tests.test_docs import BLOCK

TINY = """
scratch: {width: 16, layers: 2, heads: 2}
sft: {steps: 4, batch_size: 4}
rl.steps: 2
rl.tasks_per_step: 4
rl.group_size: 4
eval: {examples: 8}
"""


def test_the_study_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _, title, text in BLOCK.findall((ROOT / "docs/study.md").read_text()):
        if title:
            (tmp_path / title).write_text(text + TINY)
            continue
        # The shell expands the loops, and the commands run here, where torch is already loaded.
        script = f'python() {{ shift; echo "$@"; }}\n{text}'
        for line in subprocess.check_output(["bash", "-c", script], text=True).splitlines():
            command(*shlex.split(line)).ok()
    assert [len(rows(run / "evaluations.jsonl")) for run in tmp_path.glob("runs/*")] == [4] * 6
    page = (tmp_path / "study.html").read_text()
    table = re.findall(r'(?s)<table id="benchmarks".*?</table>', page)[0]
    assert table.count("carry.kind=registers") == table.count("carry.kind=text") == 2
    assert "test tasks: puzzles" in table and "test tasks: sums" in table
    assert "of 3 seeds" not in table and table.count("±") == 16
