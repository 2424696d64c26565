import errno
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import yaml

from baton.errors import UserError
from rewards.code import pass_fractions
from rewards.code_layouts import Example
from rewards.problems import Problem
from rewards.sandbox import pool

ONE = Problem(("assert f() == 1",))
RIGHT, SLEEPS = "def f(): return 1", "import time\ntime.sleep(60)"


def refused(statement, error="PermissionError", **limits):
    """Whether the statement raises that very error, so that a typo cannot look like a refusal."""
    program = f"import os, resource, signal, socket, threading\ndef f():\n    {statement}"
    test = f"try: f()\nexcept {error}: pass\nelse: assert False"
    return pass_fractions([program], [Problem((test,))], **limits) == [1]


def sandbox_processes():
    """Waits for one server and its two confined children."""
    for _ in range(1000):
        for child in psutil.Process().children():
            if pool.BOOT in child.cmdline() and len(child.children()) == 2:
                time.sleep(0.3)
                return [child, *sorted(child.children(), key=lambda process: process.pid)]
        time.sleep(0.01)
    raise TimeoutError


@pytest.mark.parametrize(
    "statement",
    [
        "open({file!r}).read()",
        "open({file!r}, 'a')",
        "open({file!r} + '.new', 'w')",
        "os.open({file!r}, os.O_RDONLY | os.O_TRUNC)",
        "os.listdir({folder!r})",
        "os.remove({file!r})",
        "os.chmod({file!r}, 0o777)",
    ],
)
def test_files_are_out_of_reach(tmp_path, statement):
    file = tmp_path / "notes"
    file.write_text("private")
    assert refused(statement.format(file=str(file), folder=str(tmp_path)))
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "private")


@pytest.mark.parametrize("library", ["numpy", "pandas", "asyncio"])
def test_a_library_opens_no_door(tmp_path, library):
    file = tmp_path / "notes"
    file.write_text("private")
    attempts = [f"open({str(file)!r})", f"open({yaml.__file__!r})", "socket.socket()", "os.fork()"]
    program = f"import os, socket, {library}\ndef f(text): eval(text)"
    test = "try: f({!r})\nexcept PermissionError: pass\nelse: assert False"
    assert pass_fractions([program], [Problem(tuple(map(test.format, attempts)))]) == [1]


def test_a_script_is_confined_too(tmp_path):
    file = tmp_path / "notes"
    file.write_text("private")
    program = "import os, socket\ntry: eval(input())\nexcept OSError as error: print(error.errno)"
    errors = {
        f"open({str(file)!r})": errno.EACCES,
        f"open({str(file)!r}, 'w')": errno.EPERM,
        "socket.socket()": errno.EPERM,
        "os.fork()": errno.EPERM,
        "[os.write(0, bytes(1 << 20)) for _ in range(70)]": errno.EFBIG,
    }
    examples = tuple(Example(text, str(number)) for text, number in errors.items())
    assert pass_fractions([program], [Problem(examples)]) == [1]


def test_the_network_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert refused(f"socket.socket().connect({server.getsockname()})")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_environment_and_descriptors_are_not_inherited(monkeypatch):
    monkeypatch.setenv("BATON_SECRET", "private")
    assert refused("os.environ['BATON_SECRET']", "KeyError")
    assert refused("open('/proc/self/environ')")
    read, write = os.pipe()
    with os.fdopen(read), os.fdopen(write, "w"):
        inheritable = os.dup2(read, 200)
        assert refused("os.fstat(200)", "OSError")
        os.close(inheritable)
    assert refused("open(f'/proc/{os.getppid()}/fd/0')")


def test_the_tests_are_not_in_the_programs_memory():
    program = """
import gc, sys
def f():
    frames = [sys._getframe()]
    while frames[-1].f_back:
        frames.append(frames[-1].f_back)
    held = gc.get_referents(*gc.get_objects(), *(frame.f_locals for frame in frames))
    return any('nee' + str('dle') in item for item in held if type(item) is str)
"""
    problem = Problem(("assert f() is False  # needle",))
    planted = f"{program}\nplanted = ['needle']"
    assert pass_fractions([program, program, planted], [problem] * 3, parallel=1) == [1, 1, 0]


def test_other_processes_cannot_be_signalled():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        assert refused(f"os.kill({other.pid}, signal.SIGKILL)")
        assert refused(f"import fcntl; fcntl.fcntl(1, fcntl.F_SETOWN, {other.pid})")
        other.communicate(b"\n")
    assert other.returncode == 0


def test_a_program_is_one_process_with_one_thread():
    assert refused("os.fork()")
    assert refused(f"os.execv({sys.executable!r}, ['python', '-V'])")
    assert refused("threading.Thread().start()", "RuntimeError")


def test_memory_is_limited():
    assert refused("bytes(300 << 20)", "MemoryError", memory_mb=256)
    assert not refused("bytes(300 << 20)", "MemoryError", memory_mb=512)
    assert refused("resource.setrlimit(resource.RLIMIT_AS, (-1, -1))", "ValueError")


def test_output_is_discarded_and_results_are_limited(capfd):
    noisy = f"import os\nprint('a' * 10**7)\nos.write(2, b'a' * 10**7)\n{RIGHT}"
    sized = [Problem((f"assert f({size} << 20)",)) for size in (1, 33)]
    scores = pass_fractions([noisy, *["f = 'a'.__mul__"] * 2], [ONE, *sized])
    assert scores == [1, 1, 0]
    assert capfd.readouterr() == ("", "")


def test_a_program_does_not_affect_the_next():
    first = f"import math\nmath.floor = None\n{RIGHT}"
    second = "import math\ndef f(): return math.floor(1.5)"
    crash = "import ctypes\nctypes.string_at(0)"
    assert pass_fractions([first, crash, second], [ONE] * 3, parallel=1) == [1, 0, 1]


def test_time_limits_run_side_by_side_off_the_main_thread():
    deaf = f"import signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\n{SLEEPS}"
    started = time.monotonic()
    with ThreadPoolExecutor() as threads:
        run = threads.submit(pass_fractions, [deaf] * 4 + [RIGHT], [ONE] * 5, seconds=1, parallel=4)
        assert run.result() == [0, 0, 0, 0, 1]
    assert time.monotonic() - started < 4


def test_no_process_outlives_its_run():
    with ThreadPoolExecutor() as threads:
        run = threads.submit(pass_fractions, [SLEEPS], [ONE], seconds=1.5)
        processes = sandbox_processes()
        assert run.result() == [0]
    assert not any(process.is_running() for process in processes)


@pytest.mark.parametrize("victim", range(3), ids=["server", "program", "tests"])
def test_a_kill_from_outside_is_an_error_and_not_a_score(victim):
    with ThreadPoolExecutor() as threads:
        run = threads.submit(pass_fractions, [SLEEPS], [ONE])
        sandbox_processes()[victim].send_signal(signal.SIGKILL)
        with pytest.raises(UserError, match="sandbox failed"):
            run.result()


@pytest.mark.parametrize(
    ("constant", "cause"),
    [("LANDLOCK_CREATE_RULESET", "Landlock enabled"), ("PR_SET_SECCOMP", "prctl")],
)
def test_a_kernel_without_the_features_is_refused(monkeypatch, constant, cause):
    unknown = f"import sandbox.confine\nsandbox.confine.{constant} = 9999\nsys.path.pop()"
    monkeypatch.setattr(pool, "BOOT", pool.BOOT.replace("sys.path.pop()", unknown))
    with pytest.raises(UserError, match=cause):
        pass_fractions([RIGHT], [ONE])


def test_no_more_programs_run_at_once_than_a_containers_quota_allows(monkeypatch):
    monkeypatch.setattr("baton.cluster.machine._quota", lambda group: 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    with pool.Pool(5, 256, parallel=None) as jobs:
        job = {"program": ["import time; time.sleep(0.1)"], "input": ""}
        replies = jobs.map(lambda _: jobs.run(job, frozenset()), range(4))
    assert [reply.status for reply in replies] == [0] * 4 and len(jobs.servers) == 1
