import ctypes
import os
import random
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import dask
import numpy as np
import pytest

from restart_dask.api.exec import execute, restart_after
from restart_dask.formats.attempts import Attempt
from restart_dask.runner import journal as journals
from tests.runner.rig import COUNT, NOTE_PID, STRAGGLER, alive, first_try, lines, pids, ran, until

EXEC = ("-m", "restart_dask", "exec", "--job=x")


def test_output_and_exit_status_pass_through(cli):
    command = f"echo try $RESTART_DASK_TRY; {first_try('sleep 600', 'echo oops >&2; exit 7')}"
    outcome = cli("exec", "--restart-after", "0.5s,1m", "--", "sh", "-c", command)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (7, "try 2\n", "try 1\noops\n")


def test_arguments_pass_through_untouched(cli):
    arguments = ["--help", "--", "--version", "$HOME *", "", "-h"]
    assert cli("exec", "--", "printf", "%s|", *arguments).stdout == "|".join([*arguments, ""])


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["no-such-command"], 127),
        (["/"], 126),
        (["sh", "-c", "kill -9 $PPID"], 125),
        (["sh", "-c", "kill -9 $$"], 137),
    ],
)
def test_exit_status_is_a_shells(cli, command, status):
    assert cli("exec", "--", *command).status == status


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--restart-after=5x", "--", "true"], "--restart-after: '5x' is not a duration"),
        (["--restart-after=1s,0", "--", "true"], "above 0"),
        (["--restart-after=auto", "--", "true"], "needs --state"),
        (["--restart-after=1s"], "there is no command"),
    ],
)
def test_bad_options(cli, arguments, message):
    assert message in cli("exec", *arguments).error


@pytest.mark.parametrize("kind", ["pipe", "file"])
def test_every_try_gets_the_whole_input(kind):
    data = random.Random(0).randbytes(1_000_000)
    Path("input").write_bytes(data)
    command = first_try("head -c 200000 > /dev/null; sleep 600", "cat")
    with Path("input").open("rb") as file:
        done = subprocess.run(
            [sys.executable, *EXEC, "--restart-after=0.5", "--", "sh", "-c", command],
            stdout=subprocess.PIPE,
            **({"input": data} if kind == "pipe" else {"stdin": file}),
        )
    assert done.stdout == data


def test_a_command_that_enlarges_its_pipe_gets_each_byte_once():
    script = (
        "import fcntl, sys, time; fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 16); time.sleep(0.2);"
        "sys.stdout.buffer.write(sys.stdin.buffer.read())"
    )
    data, command = random.randbytes(200_000), [sys.executable, "-c", script]
    wrapper = [sys.executable, "-m", "restart_dask", "exec", "--retries=1", "--"]
    assert subprocess.check_output([*wrapper, *command], input=data, timeout=60) == data


def shell(script):
    """Run a script in which `x` stands for ``restart-dask exec``."""
    program = f'x() {{ "{sys.executable}" -m restart_dask exec "$@"; }}; {script}'
    return subprocess.run(["bash", "-c", program], capture_output=True, text=True, input="")


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_input_that_the_command_does_not_read_is_left_to_the_caller(kind):
    source, sink = os.pipe() if kind == "pipe" else [it.detach() for it in socket.socketpair()]
    os.write(sink, b"a\nb\nc\n")
    os.close(sink)
    command = f"read line; {first_try('exit 1', 'read next; echo $line$next')}"
    with os.fdopen(source) as caller:
        arguments = [sys.executable, *EXEC, "--retries=1", "--", "sh", "-c", command]
        assert subprocess.check_output(arguments, stdin=caller, text=True) == "ab\n"
        assert caller.read() == "c\n"


def test_a_command_that_reads_nothing_does_not_wait_for_input():
    assert shell("x --retries 1 -- echo done < <(exec sleep 5 2>&-)").stdout == "done\n"


@pytest.mark.parametrize(
    ("options", "stdout", "stderr"), [([], "2\n", "1\n"), (["--stream"], "1\n2\n", "")]
)
def test_only_the_last_try_writes_to_standard_output(options, stdout, stderr):
    command = f"echo $RESTART_DASK_TRY >> /dev/stdout; {first_try('exit 1')}"
    done = shell(f"x --retries 2 {' '.join(options)} -- sh -c '{command}'")
    assert (done.returncode, done.stdout, done.stderr) == (0, stdout, stderr)


@pytest.mark.parametrize("where", ["terminal", "last try"])
def test_output_is_not_held_where_it_need_not_be(where):
    ours, theirs = os.openpty() if where == "terminal" else os.pipe()
    speak = "echo here; sleep 600"
    command = speak if where == "terminal" else first_try("exit 1", speak)
    arguments = [sys.executable, *EXEC, "--retries=1", "--", "sh", "-c", command]
    with subprocess.Popen(arguments, stdout=theirs) as process:
        os.close(theirs)
        heard = os.read(ours, 4)
        process.kill()
    os.close(ours)
    assert heard == b"here"


def test_open_descriptors_reach_the_command():
    done = shell("x --restart-after 1h -- sh -c 'cat $0; echo 4 >&4; cat <&7' <(echo a) 4>&1 7<<<b")
    assert sorted(done.stdout.split()) == ["4", "a", "b"]


def test_every_try_gets_the_whole_of_other_inputs():
    script = "cat $0 - <&7; test $RESTART_DASK_TRY = 2"
    done = shell(f"echo b > file; x --retries 1 -- sh -c '{script}' <(echo a) 7<file")
    assert (done.returncode, done.stdout.split()) == (0, ["a", "b"])


def test_a_script_as_people_write_it_keeps_all_its_output():
    Path("script").write_text("exec bash -c 'exec > >(sleep 0.2; cat); echo rows'")
    assert shell("chmod +x script; x --retries 1 --grace 30s -- ./script").stdout == "rows\n"


def test_lost_output_changes_the_exit_status():
    done = shell("x --restart-after 1h -- echo rows > /dev/full")
    assert (done.returncode, "No space left" in done.stderr) == (125, True)


def test_trouble_in_the_journal_does_not_change_the_exit_status(cli):
    Path("state").write_text("not a folder")
    outcome = cli("exec", "--restart-after=auto", "--state=state", "--", "sh", "-c", "exit 3")
    assert (outcome.status, "not recorded" in outcome.stderr) == (3, True)


def test_a_command_line_in_another_encoding_is_journalled():
    assert execute(["true", os.fsdecode(b"caf\xe9")], state="state").exit_status == 0
    with journals.writing(Path("state")) as journal:
        assert len(journal.attempts_of("true 'caf\\udce9'")) == 1


@pytest.mark.parametrize("name", ["TERM", "INT", "USR1"])
def test_signals_reach_the_command_once(spawn, name):
    command = f"trap 'echo got; sleep 0.2; exit 5' {name}; {COUNT}; {NOTE_PID}; sleep 600 & wait"
    retries = 0 if name == "USR1" else 2
    process = spawn(*EXEC, f"--retries={retries}", "--", "sh", "-c", command)
    until(lambda: pids("x"))
    os.killpg(process.pid, signal.Signals[f"SIG{name}"])
    assert process.communicate(timeout=60) == ("got\n", "")
    assert (process.returncode, ran("x")) == (5, [1])


def test_nothing_outlives_a_killed_exec(spawn):
    process = spawn(*EXEC, "--restart-after=1h", "--", "sh", "-c", STRAGGLER["command"])
    until(lambda: len(pids("x")) == 2)
    os.killpg(process.pid, signal.SIGKILL)
    until(lambda: not alive("x"), seconds=10)
    assert ran("x") == [1]


def test_no_try_follows_one_that_cannot_be_killed(spawn):
    """Nothing resists the KILL of a test, so here the supervisor's signals go nowhere."""
    script = f"""
from multiprocessing import Pipe
from restart_dask.restarting.policy import Policy
from restart_dask.runner.worker import orders
from restart_dask.runner.worker import processes
from restart_dask.runner import rules
from restart_dask.runner.worker import supervisor
processes.send, supervisor.STUCK_AFTER = lambda *_: None, 0.1
work = orders.Command.in_shell({f"{COUNT}; {first_try(f'{NOTE_PID}; exec sleep 600')}"!r})
order = orders.Order("x", work, rules.Rules(True, Policy((0.3,)), grace=0))
tether = Pipe()
supervisor.Supervisor(order, tether[0], (0, 1, 2)).run()
"""
    process = spawn("-c", script)
    assert "survive KILL" in process.stderr.readline()
    until(lambda: pids("x"))
    assert ran("x") == [1]
    os.kill(pids("x")[0], signal.SIGKILL)
    assert (process.wait(60), ran("x")) == (0, [1, 2])


def test_auto_learns_from_the_journal_of_its_own_job():
    draws = np.where(np.random.default_rng(0).random(200) < 0.8, 0.3, 60.0)
    with journals.writing(Path("state")) as journal:
        for day, seconds in enumerate(draws.tolist(), start=1):
            attempt = Attempt(1, "success", 86400.0 * day, 86400.0 * day + seconds, 0)
            journal.record(journal.begin(None), "x", attempt)
        journal.commit()
    command = ["sh", "-c", first_try("sleep 600")]
    execution = execute(command, restart_after="auto", state="state", job="x")
    assert 0.3 < execution.policy.limits[0] < 3
    assert (execution.attempts[0].status, execution.exit_status) == ("restarted", 0)
    with journals.writing(Path("state")) as journal:
        assert tuple(journal.attempts_of("x")[200:]) == execution.attempts
    assert not execute(["true"], restart_after="auto", state="state").policy


def test_supervisors_carry_no_heavy_library(spawn):
    code = "import sys, restart_dask.runner.worker.launcher; print(*sys.modules)"
    assert not {"numpy", "pydantic", "dask"} & set(spawn("-c", code).communicate()[0].split())


@restart_after("0.5s")
def hangs_in_c_at_first(x):
    if os.environ["RESTART_DASK_TRY"] == "1":
        ctypes.PyDLL(None).sleep(600)  # Holds the interpreter's lock.
    return 2 * x, os.environ["RESTART_DASK_TRY"]


def test_function_that_hangs_in_c_is_restarted_in_any_graph(client):
    graph = dask.delayed(hangs_in_c_at_first)(21)
    assert graph.compute(scheduler="threads") == client.compute(graph).result() == (42, "2")
    assert graph.key.startswith("hangs_in_c_at_first")


def test_each_try_draws_other_random_numbers():
    @restart_after(retries=2)
    def draw(generator=np.random.default_rng):
        with Path("draws").open("a") as file:
            print(random.random(), np.random.random(), generator().random(), file=file)
        raise KeyError("unlucky")

    with pytest.raises(KeyError, match="unlucky") as caught:
        draw()
    assert "in draw" in caught.value.__notes__[0]
    assert len(set(lines("draws"))) == 9


def test_large_arguments_and_results():
    numbers = np.arange(2_000_000)
    assert (restart_after("1m", "2m")(np.negative)(numbers) == -numbers).all()


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda: os._exit(0), ChildProcessError, "exit code 0"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), ChildProcessError, "exit code -9"),
        (lambda: threading.Lock(), TypeError, "cannot pickle"),
    ],
)
def test_call_without_a_result_raises(function, error, message):
    with pytest.raises(error, match=message):
        restart_after("1m")(function)()


def test_decorator_without_limits_says_so():
    with pytest.raises(TypeError, match="needs its limits"):
        restart_after(print)
