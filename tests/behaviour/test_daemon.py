"""One daemon for each user: how it starts, is found and ends."""

import os
import signal
import socket
import sqlite3
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from tests.rig import standin_claude
from tests.rig.node import Refused, only, refused
from tests.rig.world import wait


def daemons(world):
    found = []
    for process in world.processes():
        with suppress(psutil.NoSuchProcess):
            if "serve" in process.cmdline():
                found.append(process)
    return found


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_it_is_private_and_opens_no_port(node):
    node.send("user", "hello", from_="script")
    assert mode(node.socket.parent) == 0o700
    assert {mode(path) for path in node.state.glob("xmsg.db*")} == {0o600}
    assert psutil.Process(node.process.pid).net_connections("inet") == []


def test_a_second_daemon_names_the_first(node):
    second = node.run("serve", env={"XMSG_SOCKET": str(node.world.root / "other.sock")})
    assert second.returncode != 0
    assert str(node.socket) in second.stderr
    assert node.answers()


def test_sigterm_ends_it_cleanly_even_with_clients(node, a):
    node.send("user", "kept", from_="script")
    with node.connect() as waiting:
        waiting.write({"action": "inbox", "wait": 100, "from": "script"})
        assert node.stop() == 0
    assert only(node.start().call("inbox")["messages"])["text"] == "kept"


def test_without_autostart_a_client_exits_with_3(cold_node):
    done = cold_node.run("list")
    assert done.returncode == 3
    assert "xmsg serve" in done.stderr
    assert daemons(cold_node.world) == []


@pytest.mark.settings(autostart=True)
def test_clients_start_one_daemon_without_the_harnesses_secrets(cold_node):
    secrets = {"CLAUDE_CODE_MESSAGING_TOKEN": "secret", "OPENAI_API_KEY": "secret", "ANTHROPIC_API_KEY": "secret"}
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: cold_node.run("list", env=secrets), range(3)))
    assert [done.returncode for done in runs] == [0, 0, 0]

    wait(lambda: len(daemons(cold_node.world)) == 1, what="the losers of the race to exit")
    daemon = only(daemons(cold_node.world))
    assert "secret" not in daemon.environ().values()
    assert os.getsid(daemon.pid) != os.getsid(0)


@pytest.mark.settings(autostart=True)
def test_a_daemon_that_a_session_started_is_not_its_child(cold_node):
    session = standin_claude.StandIn(cold_node)
    assert session.call("list")["you"] == session.address
    daemon = only(daemons(cold_node.world))
    assert session.pid not in [parent.pid for parent in daemon.parents()]
    assert not [name for name in daemon.environ() if name.startswith(("CLAUDECODE", "CLAUDE_CODE_SESSION"))]
    session.kill()
    cold_node.wait_status(session.id, "parked")


@pytest.mark.settings(autostart=True)
def test_a_relay_restarts_a_daemon_that_died_with_mail_open(node):
    session, _ = standin_claude.start(node), standin_claude.start(node)
    session.call("list")
    for text in ("after one death", "after another"):
        with session.busy():
            node.send(session.id, text)
            os.kill(node.call("status")["pid"], signal.SIGKILL)
        assert session.got(text)
        session.call("list")


@pytest.mark.settings(autostart=True)
@pytest.mark.parametrize("end", ["signal", "shutdown", "shutdown after a crash", "crash with bad settings"])
def test_a_daemon_stays_down_if_ended_on_purpose_or_unable_to_start(node, end):
    relay, running = node.mcp("--name", "editor"), node.socket.with_name("agent.sock.running")
    relay.call("list")  # it may have answered `initialize` before it reached the daemon
    relay.process.send_signal(signal.SIGSTOP)  # so that it sees only the outcome
    os.utime(running, (0, 0))  # as if long ago
    if "crash" in end:
        node.kill()
    if end == "signal":
        node.stop()
    elif "shutdown" in end:
        node.cli("shutdown")
    else:
        node.configure(pases=3)
    relay.process.send_signal(signal.SIGCONT)
    if "settings" in end:
        wait(lambda: running.stat().st_mtime, what="its one try")
        relay.request("server/discover")  # answered once that is over
        wait(lambda: not daemons(node.world))
        os.utime(running, (0, 0))
    for _ in range(3):  # each makes it look again, and needs no daemon
        assert "error" in relay.request("server/discover")
    assert not running.exists() or running.stat().st_mtime == 0
    assert daemons(node.world) == []


@pytest.mark.settings(autostart=True)
def test_a_sandbox_is_not_taken_for_a_dead_daemon(node):
    (node.world.root / "sitecustomize.py").write_text(
        "import sys\n"
        "def forbid(event, args):\n"
        "    if event == 'socket.connect':\n"
        "        raise PermissionError(1, 'Operation not permitted')\n"
        "sys.addaudithook(forbid)\n"
    )
    node.kill()  # its socket stays, so a client that ignored the error would have every reason to replace it
    before = node.socket.stat().st_ino

    done = node.run("list", env={"PYTHONPATH": str(node.world.root)})

    assert done.returncode != 0
    assert "sandbox" in done.stderr
    assert node.socket.stat().st_ino == before
    assert daemons(node.world) == []


def test_a_client_without_the_runtime_folder_finds_it(node):
    assert node.cli("whoami", env={"XDG_RUNTIME_DIR": None})["address"] == "user@here"


@pytest.mark.settings(autostart=True)
def test_a_client_with_another_runtime_folder_starts_no_second_daemon(node):
    other = node.world.root / "other"
    other.mkdir(0o700)
    assert node.cli("whoami", env={"XDG_RUNTIME_DIR": str(other)})["address"] == "user@here"
    assert only(daemons(node.world)).pid == node.process.pid


def test_a_path_too_long_for_a_socket_works(cold_node):
    runtime = cold_node.world.root / ("données-日本語-" * 7)
    runtime.mkdir(0o700)
    assert len(os.fsencode(runtime)) > 120
    env = {"XDG_RUNTIME_DIR": str(runtime)}
    cold_node.world.spawn("xmsg", "serve", env=env, log=cold_node.log_path)

    wait(lambda: cold_node.run("whoami", env=env).returncode == 0, what="the daemon")
    cold_node.mcp("--name", "tool", env=env).call("send", to="user", text="over a long path")
    assert only(cold_node.cli("inbox", env={"XDG_RUNTIME_DIR": None})["messages"])["text"] == "over a long path"


def test_the_environment_moves_its_files(cold_node):
    root = cold_node.world.root
    (root / "other.toml").write_text('node = "elsewhere"')
    cold_node.socket = root / "run/moved/x.sock"
    names = {"XMSG_SOCKET": cold_node.socket, "XMSG_STATE_DIR": root / "state", "XMSG_CONFIG": root / "other.toml"}
    cold_node.start(env={name: str(path) for name, path in names.items()})
    assert cold_node.call("whoami")["address"] == "user@elsewhere"
    assert (root / "state/xmsg.db").exists()
    assert not cold_node.state.exists()


def test_socket_activation_serves_the_call_that_woke_it(cold_node):
    world = cold_node.world
    cold_node.socket.parent.mkdir(0o700)
    with socket.socket(socket.AF_UNIX) as listener, cold_node.log_path.open("ab") as log:
        listener.bind(str(cold_node.socket))
        listener.listen()
        with cold_node.connect() as early:
            early.write({"action": "whoami"})
            script = "LISTEN_PID=$$ LISTEN_FDS=1 exec xmsg serve 3<&0 </dev/null"
            daemon = subprocess.Popen(["sh", "-c", script], stdin=listener, stderr=log, env=world.env)
            cold_node.process = world.adopt(daemon)
            assert early.read()["address"] == "user@here"
        assert cold_node.stop() == 0
        assert cold_node.socket.exists()  # it is systemd's


def test_a_newer_database_is_refused_and_left_alone(node):
    node.stop()
    database = node.state / "xmsg.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA user_version = 9999")
    before = database.read_bytes()

    done = node.run("serve")

    assert done.returncode != 0
    assert str(database) in done.stderr
    assert "newer" in done.stderr
    assert database.read_bytes() == before


def test_a_file_that_is_no_database_is_named_and_left_alone(cold_node):
    cold_node.state.mkdir(0o700)
    database = cold_node.state / "xmsg.db"
    database.write_text("someone's notes\n" * 100)
    done = cold_node.run("serve")
    assert done.returncode != 0
    assert str(database) in done.stderr
    assert database.read_text() == "someone's notes\n" * 100


@pytest.fixture
def small_disk(cold_node):
    cold_node.state.mkdir()
    cold_node.world.run("mount", "-n", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", str(cold_node.state))
    yield
    cold_node.world.run("umount", "-n", "-l", str(cold_node.state))


@pytest.mark.root
def test_a_full_disk_refuses_and_loses_nothing(small_disk, node):
    accepted = []
    (node.state / "ballast").write_bytes(bytes(3_000_000))
    with refused("unavailable"):
        accepted.extend(node.send("user", "x" * 50_000, from_="script") for _ in range(200))
    assert accepted
    assert node.answers()

    (node.state / "ballast").unlink()
    accepted.append(node.send("user", "room again", from_="script"))
    node.restart()
    taken = []
    while messages := node.call("inbox")["messages"]:
        taken += [message["message_id"] for message in messages]
    assert taken == accepted


# Settings


def too_large(node, text):
    try:
        node.send("user", text, from_="script")
    except Refused as refusal:
        return refusal.code == "too_large"
    return False


@pytest.mark.settings(sends_per_minute=0, max_queue=0)
def test_settings_reload_and_a_bad_file_keeps_the_old_ones(node):
    node.configure(max_text_bytes=5)
    wait(lambda: too_large(node, "six..."), what="the new limit")

    node.configure(max_text_bytes=500, passes="many")
    wait(lambda: "passes" in node.log, what="the log to name the key")
    assert too_large(node, "six...")

    node.configure(passes=3)
    wait(lambda: not too_large(node, "six..."), what="the mended file to be read")


@pytest.mark.parametrize(
    ("text", "named"),
    [("passes = -1", "passes"), ('reply_ttl = "soon"', "reply_ttl"), ("pases = 3", "pases"), ("node = ", "line 1")],
)
def test_a_bad_settings_file_is_explained_at_the_start(cold_node, text, named):
    cold_node.write_config(text + "\n")
    done = cold_node.run("serve")
    assert done.returncode != 0
    assert named in done.stderr
    assert str(cold_node.config) in done.stderr


def test_the_users_settings_beat_the_machines(cold_node):
    machine = cold_node.world.root / "etc/xmsg/config.toml"
    machine.parent.mkdir(parents=True)
    machine.write_text('node = "machine"\nmax_text_bytes = 5\n')
    assert cold_node.start().call("whoami")["address"] == "user@here"
    assert too_large(cold_node, "six...")
