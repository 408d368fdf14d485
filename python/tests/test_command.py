import os
import signal
import subprocess
import sys
from pathlib import Path

import padplan

COMMAND = Path(sys.executable).with_name("padplan")
LONG_OUTPUT = [COMMAND, "ladder", "linear", "--min", "1", "--step", "1", "--max", "1000000"]


def run(*args):
    return subprocess.run(args, capture_output=True, text=True, check=False)


def test_the_command_is_installed():
    assert run(COMMAND, "--version").stdout == f"padplan {padplan.__version__}\n"
    assert "Usage: padplan" in run(sys.executable, "-m", "padplan", "--help").stdout


def test_bad_input_exits_2_without_a_traceback():
    result = run(COMMAND, "ladder", "linear", "--min", "1", "--step", "0", "--max", "8")
    assert (result.returncode, result.stderr) == (2, "error: step: must be at least 1, not 0\n")


def start_blocked_on_its_output():
    child = subprocess.Popen(
        LONG_OUTPUT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert os.read(child.stdout.fileno(), 1)
    return child


def test_a_closed_pipe_ends_quietly():
    with start_blocked_on_its_output() as child:
        child.stdout.close()
        assert (child.wait(30), child.stderr.read()) == (0, b"")


def test_ctrl_c_ends_native_work_at_once():
    with start_blocked_on_its_output() as child:
        child.send_signal(signal.SIGINT)
        assert (child.wait(30), child.stderr.read()) == (-signal.SIGINT, b"")


def test_importing_padplan_does_not_import_jax():
    code = "import sys, padplan; print({'jax', 'numpy'} & set(sys.modules))"
    assert run(sys.executable, "-c", code).stdout == "set()\n"
