"""An upgrade reaches the daemon, and the daemon can be ended."""

import json
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

import xmsg
from tests.rig import dsh, standin_claude
from tests.rig.mcp_client import McpClient, unwrap
from tests.rig.node import message_id, only, refused
from tests.rig.world import PATIENCE, alive, wait
from xmsg.core.errors import Refusal
from xmsg.install import daemon

on_demand = pytest.mark.settings(autostart=True)

PROGRAM = """#!{python}
import os, sys
if source := {source!r}:
    sys.path[0] = os.environ["PYTHONPATH"] = source
from xmsg.__main__ import main
main()
"""


def install(world, source=""):
    """From now on `xmsg` in this World runs that source, or without one the tested package."""
    program = world.bin / "xmsg"
    program.write_text(PROGRAM.format(python=sys.executable, source=str(source)))
    program.chmod(0o755)


def install_copy(world, name="old"):
    """From now on `xmsg` is a copy of the package, with a change of its own."""
    source = world.root / name
    shutil.copytree(Path(xmsg.__file__).parent, source / "xmsg")
    (source / "xmsg/change.py").write_text(f"# {name}")
    install(world, source)
    return source


def daemon_faults(node):
    checks = json.loads(node.run("doctor", "--json").stdout)["checks"]
    return [check for check in checks if check["subject"] == "daemon" and not check["ok"]]


@on_demand
@pytest.mark.parametrize("way", ["in place", "beside the old"])
def test_install_replaces_the_daemon_under_a_waiting_session(world, cold_node, way):
    """Beside the old package, the session's relay starts that again the moment the daemon goes."""
    node, source = cold_node, install_copy(world)
    old = node.cli("status")
    session, relay = standin_claude.start(node), node.mcp("--name", "editor")
    waiting = relay.begin_call("send", {"to": "user", "text": "a question", "wait": 100})
    asked = only(node.call("inbox", wait=PATIENCE)["messages"])["message_id"]
    unread = node.send("user", "sent before", from_="script")
    assert daemon_faults(node) == []

    if way == "in place":
        (source / "xmsg/change.py").write_text("# new")
    else:
        install_copy(world, "new")
    assert old["build"] in only(daemon_faults(node))["detail"]
    assert "replaced" in node.cli("install", "claude", "--dry-run")["daemon"]
    assert alive(old["pid"])
    assert "is replaced" in node.run("install", "claude").stdout

    new = node.call("status")
    assert (new["version"], alive(old["pid"]), daemon_faults(node)) == (old["version"], False, [])
    assert new["build"] != old["build"]
    node.call("reply", message_id=asked, text="an answer")
    assert only(unwrap(relay.finish(waiting)["result"])["replies"])["text"] == "an answer"
    assert only(node.call("inbox")["messages"])["message_id"] == unread
    node.wait_state(message_id(relay.call("send", to=session.id, text="sent after")))
    assert node.run("install", "claude").stdout == "Nothing to change.\n"
    assert node.call("status")["pid"] == new["pid"]


def test_the_same_code_elsewhere_is_the_same_build(world, node):
    (install_copy(world) / "xmsg/change.py").unlink()
    assert node.cli("refresh") == {"replaced": False}


def test_the_new_daemon_keeps_the_old_one_s_flags_and_folders(world, cold_node):
    install_copy(world)
    cold_node.start("--reply-ttl", "2h", env={"CODEX_HOME": "/chosen"})
    install_copy(world, "new")
    assert cold_node.cli("refresh", env={"CODEX_HOME": "/other"}) == {"replaced": True}
    assert cold_node.process.wait(PATIENCE) == 0
    new = psutil.Process(cold_node.call("status")["pid"])
    assert "--reply-ttl 2h" in " ".join(new.cmdline())
    assert new.environ()["CODEX_HOME"] == "/chosen"


def test_a_daemon_stays_if_the_new_one_cannot_start(world, node):
    install_copy(world, "new")
    node.configure(pases=3)
    with refused("unavailable") as caught:
        node.cli("refresh")
    assert "`pases`" in caught.value.detail
    assert "could not be replaced" in node.cli("install", "claude")["daemon"]
    assert node.call("status")["pid"] == node.process.pid


def test_serve_can_take_over(world, node):
    second = world.spawn("xmsg", "serve", "--replace", log=node.log_path)
    assert node.process.wait(PATIENCE) == 0
    wait(node.answers)
    assert node.call("status")["pid"] == second.pid


@on_demand
@pytest.mark.parametrize("client", ["relay", "command"])
def test_a_daemon_whose_package_has_gone_hands_over(world, cold_node, client):
    source = install_copy(world)
    cold_node.start()
    shutil.rmtree(source)
    install(world)
    if client == "relay":
        assert "send" in cold_node.mcp("--name", "editor").tools()
    else:
        assert cold_node.cli("whoami")["address"] == "user@here"
    assert cold_node.process.wait(PATIENCE) == 0


def test_a_daemon_that_cannot_load_the_sdk_says_so(world, cold_node):
    source = install_copy(world)
    cold_node.start()
    (source / "xmsg/api/sdk.py").unlink()
    relay = McpClient(["xmsg", "mcp"], env=world.env)
    relay.initialize()
    with refused("unavailable") as caught:
        relay.call("list")
    assert "xmsg shutdown" in caught.value.remedy
    assert relay.close() == 0


def answer_once_and_hang_up(node, answer):
    script = """if True:
        import socket, sys
        listener = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
        while connection := listener.accept()[0]:
            with connection, connection.makefile() as lines:
                lines.readline(), connection.send(sys.argv[2].encode() + b"\\n"), lines.readline()
    """
    node.socket.parent.mkdir()
    node.world.spawn("python3", "-c", script, str(node.socket), json.dumps(answer))
    wait(node.answers)


def test_the_other_xmsg_on_the_socket_is_named(cold_node):
    answer_once_and_hang_up(cold_node, {"status": "error", "error": "bad_request", "detail": "unknown field"})
    assert "another program named xmsg" in cold_node.run("list").stderr
    assert "another program named xmsg" in only(daemon_faults(cold_node))["fix"]


def test_a_relay_gives_up_on_a_daemon_that_only_hangs_up(world, cold_node):
    answer_once_and_hang_up(cold_node, {"status": "ok", "socket": str(cold_node.socket)})
    relay = McpClient(["xmsg", "mcp"], env=world.env)
    relay.initialize()
    with refused("unavailable") as caught:
        relay.call("list")
    assert "The daemon hung up" in caught.value.detail
    assert relay.close() == 0


@on_demand
def test_a_relay_whose_package_has_gone_says_so_and_takes_the_next_daemon(world, node):
    source = install_copy(world)
    relay = node.mcp("--name", "editor")
    shutil.rmtree(source)
    install(world)
    node.stop()
    with refused("unavailable") as caught:
        relay.call("list")
    assert "`xmsg status`" in caught.value.remedy
    node.cli("status")
    assert relay.call("list")["you"] == "editor@here"


@pytest.mark.real
def test_dsh_keeps_its_plugin_when_the_package_that_installed_it_has_gone(world, node):
    source = install_copy(world)
    node.cli("install", "dsh")
    shutil.rmtree(source)
    install(world)
    node.cli("refresh")
    node.wait_status(dsh.start(world).id, "idle")


def test_shutdown_ends_the_daemon_and_keeps_the_mail(node):
    node.send("user", "kept", from_="script")
    assert node.cli("shutdown") == {"ended": True}
    assert node.process.poll() == 0
    assert node.run("shutdown").stdout == "No daemon is running.\n"
    assert only(node.start().call("inbox")["messages"])["text"] == "kept"


def test_shutdown_names_a_daemon_that_does_not_end(node, monkeypatch):
    monkeypatch.setenv("XMSG_STATE_DIR", str(node.state))
    monkeypatch.setattr(daemon, "TIMEOUT", 0.1)
    node.process.send_signal(signal.SIGSTOP)
    with pytest.raises(Refusal) as caught:
        daemon.shut_down()
    assert f"`kill -9 {node.process.pid}`" in caught.value.remedy


@on_demand
def test_uninstalling_the_last_harness_ends_a_daemon_started_on_demand(cold_node):
    cold_node.cli("install", "claude", "codex")
    pid = cold_node.cli("status")["pid"]
    cold_node.cli("uninstall", "claude")
    cold_node.cli("uninstall", "codex", "--dry-run")
    assert alive(pid)
    assert "the daemon has been shut down" in cold_node.run("uninstall", "codex").stdout
    assert not alive(pid)


def test_uninstalling_leaves_a_daemon_that_someone_runs(node):
    node.cli("install", "claude")
    assert node.cli("uninstall")["daemon"] is None
    assert node.answers()


def test_an_old_sqlite_is_named(world, cold_node):
    older = "import sqlite3; sqlite3.sqlite_version, sqlite3.sqlite_version_info = '3.34.1', (3, 34, 1)"
    (world.work / "sitecustomize.py").write_text(older)
    assert "SQLite 3.34.1, and xmsg needs 3.35" in cold_node.run("serve", env={"PYTHONPATH": str(world.work)}).stderr
    assert not (cold_node.state / "xmsg.db").exists()
