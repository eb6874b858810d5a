"""Running agents' commands, with shell scripts for agents."""

import asyncio
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

import xmsg
from tests.rig import workers
from tests.rig.world import wait
from xmsg.core.errors import Refusal
from xmsg.system import processes
from xmsg.system.launch import Launcher
from xmsg.system.panes import Blocked, Pane

ODD_WORDS = ["$HOME", "${HOME}", "#{pane_pid}", "it's;", ";", "", "two\nlines", "-x"]
needs_tmux = pytest.mark.needs("tmux")


@pytest.fixture
def launcher(world):
    folder = world.root / "a #(touch ran) folder;"
    folder.mkdir()
    (world.home / ".local/state/xmsg").mkdir()
    with mock.patch.dict(os.environ, world.env, clear=True):
        yield Launcher(folder, world.environ({"PATH": f"{world.env['PATH']}:/the/callers", "INVOCATION_ID": "a unit"}))


def in_tmux(launcher, *argv, ready=lambda: None):
    async def run():
        async def look():
            return ready()

        pane = await Pane.open(launcher, "agent")
        await pane.run(argv)
        return pane, await pane.wait(argv[0], look, {"Trust this": "whether to trust the folder"})

    return asyncio.run(run())


@needs_tmux
def test_words_folder_and_path_reach_the_program_as_they_are(world, launcher):
    seen = world.root / "seen"
    world.program("agent", f'printf "%s|" "$PWD" "$PATH" "$INVOCATION_ID" "$@" > {seen}.new; mv {seen}.new {seen}; cat')
    pane, found = in_tmux(launcher, "agent", *ODD_WORDS, ready=lambda: seen.read_text() if seen.exists() else None)

    assert found.split("|")[:-1] == [str(launcher.cwd), launcher.env["PATH"], "", *ODD_WORDS]
    assert os.getpid() not in [process.pid for process in processes.ancestry(pane.process.pid)]
    workers.terminal(world).keys("C-d")
    wait(lambda: not workers.terminals(world), what="the session to end with its program")


@needs_tmux
def test_a_dialog_blocks_and_is_not_answered(world, launcher):
    world.program("agent", "echo 'Trust this folder?'; read answer")
    pane, found = in_tmux(launcher, "agent")
    assert found == Blocked("it is asking whether to trust the folder")
    assert processes.is_alive(pane.process)


@needs_tmux
@pytest.mark.parametrize(
    ("setting", "server"),
    [
        ("destroy-unattached on", "default"),
        ("remain-on-exit on", "default"),
        ("default-shell /bin/false", "default"),
        ("default-command false", "default"),
        ("base-index 1", "default"),
        ("exit-unattached on", "xmsg"),
    ],
)
def test_the_persons_tmux_settings_do_not_stop_it(world, launcher, setting, server):
    world.tmux("new-session", "-d", "-s", "theirs", "sleep 600")
    world.tmux("-L", "outer", "new-session", "-d", "env -u TMUX tmux attach -t theirs")
    wait(lambda: world.tmux("list-clients"))
    world.tmux("set-option", "-g", *setting.split())
    world.program("agent", "echo 'Trust this folder?'; read answer")
    in_tmux(launcher, "agent")
    # Any command's end has tmux look for sessions to destroy. Version 3.3 can crash if a detach destroys one.
    world.tmux(*(["list-sessions"] if "destroy" in setting else ["detach-client", "-s", "theirs"]))

    assert workers.terminal(world).server == server
    workers.terminal(world).keys("Enter")
    wait(lambda: not workers.terminals(world), what="the session to end with its program")


@needs_tmux
def test_it_joins_the_server_that_the_caller_is_in(world, launcher):
    socket = world.tmux("-L", "work", "new-session", "-d", "-P", "-F", "#{socket_path}").strip()
    world.program("agent", "echo 'Trust this folder?'; read answer")
    pane, _ = in_tmux(launcher._replace(env={**launcher.env, "TMUX": f"{socket},1,0"}), "agent")
    assert pane.terminal.socket == socket


@needs_tmux
def test_a_program_that_ends_at_once_is_refused_with_its_last_words(world, launcher):
    world.program("agent", "echo 'unknown option --frob' >&2; exit 2")
    with pytest.raises(Refusal, match="agent did not start: 'unknown option --frob'"):
        in_tmux(launcher, "agent")
    assert not workers.terminals(world)


@needs_tmux
def test_a_program_that_takes_ctrl_c_keeps_its_pane(world, launcher):
    world.program("agent", "trap 'echo caught' INT; echo 'Trust this folder?'; while :; do sleep 0.1; done")
    pane, _ = in_tmux(launcher, "agent")
    for count in (1, 2):
        workers.terminal(world).keys("C-c")
        wait(lambda count=count: workers.terminal(world).screen().count("caught") == count)
    assert processes.is_alive(pane.process)


def test_a_missing_program_is_refused(launcher):
    with pytest.raises(Refusal, match="no program 'no-such-agent'"):
        asyncio.run(launcher.run(["no-such-agent"]))


def test_a_background_command_returns_while_its_service_runs_on(world, launcher):
    world.program("agent", "sleep 600 & echo $!")
    assert processes.find(int(asyncio.run(launcher.run(["agent"])).text))


@pytest.mark.parametrize(("systemd_run", "scope"), [('shift 5; SCOPE=own exec "$@"', "own"), ("exit 1", "")])
def test_it_gets_a_scope_of_its_own_where_systemd_gives_one(world, launcher, systemd_run, scope):
    world.program("systemd-run", systemd_run)
    assert asyncio.run(launcher.run(["sh", "-c", 'printf "$SCOPE"'])) == (0, scope)


DAEMON = """
import asyncio, os, pathlib, time
from xmsg.system.launch import Launcher
from xmsg.system.panes import Pane
os.environ["XMSG_STATE_DIR"] = str(pathlib.Path.home())
pane = asyncio.run(Pane.open(Launcher(pathlib.Path.home(), os.environ), "agent"))
asyncio.run(pane.run(["sleep", "600"]))
pathlib.Path.home().joinpath("pid").write_text(str(pane.process.pid))
time.sleep(600)
"""


@pytest.mark.root
@pytest.mark.needs("tmux", "systemd-run", "/usr/bin/python3")
def test_it_outlives_the_systemd_unit_that_started_it(world):
    home = world.root / "tester"
    world.root.chmod(0o755)
    shutil.copytree(Path(xmsg.__file__).parent, home / "xmsg")
    (home / "daemon.py").write_text(DAEMON)
    (units := home / ".config/systemd/user").mkdir(parents=True)
    (units / "daemon.service").write_text("[Service]\nExecStart=/usr/bin/python3 %h/daemon.py\n")
    script = """
        systemctl --user start daemon
        until [ -s pid ]; do systemctl --user --quiet is-active daemon; sleep 0.1; done
        systemctl --user stop daemon
        cat /proc/$(cat pid)/cgroup
    """
    user_systemd = Path(__file__).parents[1] / "nix/rig/user-systemd"
    assert ".scope" in world.run(str(user_systemd), str(home), "sh", "-ec", script)
