"""`xmsg run` is transparent. No daemon runs in these tests, so they also show that the agent does not need one."""

import hashlib
import os
import signal
import sys
import termios

import psutil
import pytest

from tests.rig.terminal import SHELL, Pty
from tests.rig.world import PATIENCE, alive, wait

pytestmark = pytest.mark.usefixtures("cold_node")


def run(world, code):
    return Pty(world, "xmsg", "run", "--", sys.executable, "-c", f"import os, signal, sys, time, tty\n{code}")


def pid_of_agent(terminal):
    terminal.shows("=pid")
    return int(terminal.screen().partition("=pid")[0].split()[-1])


SLEEP = "print(f'{os.getpid()}=pid'); time.sleep(600)"


def test_output_and_exit_status_pass_through_and_the_terminal_is_restored(world):
    terminal = run(world, "print(*map(os.isatty, (0, 1, 2)), 'x' * 300_000, 'end'); sys.exit(7)")
    assert terminal.process.wait(PATIENCE) == 7
    terminal.shows("end\r\n")
    assert terminal.screen() == f"True True True {'x' * 300_000} end\r\n"
    assert termios.tcgetattr(terminal.master) == terminal.modes


def test_every_byte_reaches_a_raw_agent(world):
    data = bytes(range(256)) * 400 + b"\x1b"
    digest = f"hashlib.sha1(sys.stdin.buffer.read({len(data)})).hexdigest()"
    terminal = run(world, f"import hashlib; tty.setraw(0); print('raw'); print({digest})")
    terminal.shows("raw")
    wait(lambda: not termios.tcgetattr(terminal.master)[3] & termios.ICANON)
    assert os.write(terminal.master, data) == len(data)
    terminal.shows(hashlib.sha1(data).hexdigest())


def test_the_size_follows_the_terminal(world):
    terminal = run(world, "while True: print(*os.get_terminal_size(), 'size'); time.sleep(0.05)")
    terminal.shows("size")
    assert terminal.screen().startswith("100 30 size")
    termios.tcsetwinsize(terminal.master, (41, 133))
    terminal.shows("133 41 size")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1], ids=lambda number: number.name)
def test_a_signal_reaches_the_agent_and_its_death_is_mirrored(world, number):
    terminal = run(world, SLEEP)
    pid = pid_of_agent(terminal)
    terminal.process.send_signal(number)
    assert terminal.process.wait(PATIENCE) == -number
    assert not alive(pid)


def test_ctrl_c_is_the_agents_to_handle(world):
    terminal = run(world, f"signal.signal(signal.SIGINT, lambda *_: sys.exit(42)); {SLEEP}")
    pid_of_agent(terminal)
    terminal.press("\x03")
    assert terminal.process.wait(PATIENCE) == 42


def test_the_agent_does_not_outlive_it(world):
    terminal = run(world, SLEEP)
    pid = pid_of_agent(terminal)
    terminal.process.kill()
    wait(lambda: not alive(pid))


def test_ctrl_z_returns_to_the_shell_and_fg_to_the_agent(world):
    script = world.root / "echo.py"
    script.write_text("import os\nprint(f'{os.getpid()}=pid')\nprint(input().upper())\nraise SystemExit(5)")
    terminal = Pty(world, *SHELL)
    terminal.press(f"xmsg run -- {sys.executable} {script}\r")
    agent = psutil.Process(pid_of_agent(terminal))
    terminal.press("\x1a")
    terminal.shows("Stopped")
    assert agent.status() == psutil.STATUS_STOPPED

    terminal.press("fg; echo status $?\r")
    wait(lambda: agent.status() != psutil.STATUS_STOPPED)
    terminal.press("still here\r")
    terminal.shows("STILL HERE")
    terminal.shows("status 5")


def test_it_works_in_a_pipeline(cold_node):
    done = cold_node.run("run", "sh", "-c", "wc -c; echo trouble >&2", stdin="12345")
    assert (done.returncode, done.stdout.split()[-1][-1], done.stderr) == (0, "5", "trouble\n")


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        (("--", "no-such-agent"), 127, "cannot run no-such-agent"),
        (("--", "/"), 126, "Permission denied"),
        (("--", ""), 2, "empty"),
        ((), 2, "Missing argument"),
        (("--name", "a\nb", "--", "true"), 2, "printable"),
    ],
)
def test_a_bad_command_line_is_explained(cold_node, args, status, said):
    done = cold_node.run("run", *args)
    assert done.returncode == status
    assert said in done.stderr
