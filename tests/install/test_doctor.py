"""Each fault is found, has a fix beside it, and is gone once that fix is applied."""

import json
import re
import shlex
import signal
import sys
from pathlib import Path

import pytest

from tests.rig import copilot, standin_claude
from tests.rig.node import only
from tests.rig.world import contents, wait
from xmsg.doctor import daemon, versions
from xmsg.install import descriptions
from xmsg.settings import Settings


def faults(node, **env):
    done = node.run("doctor", "--json", env={"PATH": f"{node.world.bin}:{Path(sys.executable).parent}", **env})
    report = json.loads(done.stdout)
    found = [check for check in report["checks"] if not check["ok"]]
    assert all(check["fix"] for check in found)
    assert (done.returncode, report["ok"]) == ((1, False) if found else (0, True))
    return found


def apply(node, fault):
    node.world.run(*shlex.split(re.search("`(.+?)`", fault["fix"])[1]))


def test_a_healthy_machine(node):
    node.run("install", *descriptions())
    standin_claude.start(node, "Review").call("list")
    standin_claude.start(node, "Batch", entry={"entrypoint": "sdk-cli"})
    done = node.run("doctor")
    assert done.returncode == 0, done.stdout
    assert "claude: server, rules, hooks, skill" in done.stdout
    assert "claude 'Review' is idle" in done.stdout
    assert "claude 'Batch' is unreachable" in done.stdout


def test_a_harness_without_xmsg_is_a_fault_unless_it_is_left_out(world, node):
    (world.home / ".codex").mkdir()
    assert only(faults(node))["detail"] == "xmsg is not installed in it"
    node.configure(receive={"codex": False})
    assert faults(node) == []


def test_a_missing_hook(world, node):
    node.run("install", "claude")
    path = world.home / ".claude/settings.json"
    path.write_text(path.read_text().replace("SubagentStop", "Stop"))
    fault = only(faults(node))
    assert fault["detail"] == "it lacks its hooks"
    apply(node, fault)
    assert faults(node) == []


def test_paths_that_are_gone(world, node):
    (old := world.work / "it's old/xmsg").parent.mkdir()
    old.symlink_to(Path(sys.executable).with_name("xmsg"))
    node.run("install", *descriptions(), "--command", str(old))
    assert faults(node) == []
    old.unlink()
    found = faults(node)
    assert {fault["subject"] for fault in found} == descriptions().keys()
    assert all(f"names {old}, which is gone" in fault["detail"] for fault in found)
    node.run("install", *descriptions())
    assert faults(node) == []


def test_a_piece_provided_elsewhere_is_not_asked_for(node):
    node.run("install", "claude", "--skip", "server")
    assert faults(node) == []


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ('"crossSessionInbound": "hold"', ["holds or refuses"]),
        ('"disableAllHooks": true', ["disableAllHooks"]),
        ('"permissions": {"defaultMode": "bypassPermissions"}', ["bypasses permissions"]),
        ('"permissions": {"defaultMode": "bypassPermissions"}, "crossSessionInbound": "accept"', []),
        ("broken", ["not valid JSON"]),
    ],
)
def test_settings_of_the_harness_that_get_in_the_way(world, node, extra, words):
    (world.home / ".claude").mkdir(exist_ok=True)
    (world.home / ".claude/settings.json").write_text(f"{{{extra}}}")
    node.run("install", "claude")
    for fault, word in zip(faults(node), words, strict=True):
        assert word in fault["detail"]


@pytest.mark.parametrize(
    ("harness", "said", "old"),
    [
        ("codex", "codex-cli 0.146.0", "0.146.0"),
        ("codex", "codex-cli 0.99.0-alpha.2", "0.99.0"),
        ("codex", "codex-cli 1.0.0", None),
        ("codex", "", None),
        ("claude", "2.1.80 (Claude Code)", "2.1.80"),
        ("dsh", "0.1.5-rc.2", "0.1.5"),
        ("dsh", "0.2.1-rc.2", None),
    ],
)
def test_a_harness_that_is_too_old(world, node, harness, said, old):
    world.program(harness, f"echo '{said}'")
    node.run("install", harness)
    detail = f"it is version {old}, and xmsg needs {descriptions()[harness].min_version} or later"
    assert [fault["detail"] for fault in faults(node)] == ([detail] if old else [])


@pytest.mark.parametrize(("version", "is_named"), [("2.9.0", False), ("3.0.1", True)])
def test_a_major_version_that_was_never_tested_is_named(world, node, version, is_named):
    world.program("opencode", f"echo {version}")
    node.run("install", "opencode")
    assert not faults(node)
    remark = f"it is version {version}, and xmsg has been tested with none newer than 2.x"
    assert (remark in node.run("doctor").stdout) == is_named


@pytest.mark.real
def test_each_real_harness_tells_its_version_and_no_file_changes(world, monkeypatch):
    old_key = '{"general": {"disableAutoUpdate": true}}'  # which Gemini CLI would migrate
    for folder in (world.home, world.work):
        (folder / ".gemini").mkdir()
        (folder / ".gemini/settings.json").write_text(old_key)
    for name, value in (world.env | {"COPILOT_CACHE_HOME": copilot.UNPACKED}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(world.work)
    before = contents(world.home) | contents(world.work)
    for harness in descriptions().values():
        if harness.min_version:
            fault = only(list(versions.examine(harness.model_copy(update={"min_version": "99.0"}))))
            assert "needs 99.0" in fault.detail
    assert contents(world.home) | contents(world.work) == before


def test_a_session_without_the_tools(world, node):
    node.run("install", "claude")
    session = standin_claude.start(node, "Early")
    session.call("list")
    only([it for it in world.processes() if it.cmdline()[-1:] == ["mcp"]]).kill()
    fault = only(faults(node))
    assert (fault["subject"], "`xmsg install claude`" in fault["fix"]) == (session.address, True)


def test_a_folder_that_the_daemon_does_not_watch(world, node):
    (folder := world.home / ".claude-my job").mkdir()
    env = {"CLAUDE_CONFIG_DIR": str(folder)}
    node.run("install", "claude")
    node.run("install", "claude", "--dry-run", env=env)
    fault = faults(node, **env)[-1]
    assert fault["detail"] == f"the daemon does not watch {folder}"
    (folder / "sessions").mkdir()
    assert f"does not watch {folder}; if you use" in node.run("doctor").stdout

    world.run("sh", "-c", re.search("`(.+?)`", fault["fix"])[1])
    assert faults(node, **env) == []
    assert "does not watch" not in node.run("doctor").stdout
    node.run("uninstall", "claude", env=env)
    assert "does not watch" in node.run("doctor").stdout
    node.restart(env=env)
    assert "does not watch" not in node.run("doctor").stdout


def test_no_daemon_and_bad_settings(cold_node):
    cold_node.configure(pases=3)
    settings, absent = faults(cold_node)
    assert (settings["subject"], absent["subject"]) == ("settings", "daemon")
    assert "`pases`" in settings["detail"]
    assert "xmsg serve" in absent["fix"]


def test_a_stopped_daemon_and_an_open_socket(node):
    node.call("stop")
    node.socket.chmod(0o666)
    found = faults(node)
    assert [fault["subject"] for fault in found] == ["daemon", "socket"]
    for fault in found:
        apply(node, fault)
    assert faults(node) == []


def test_sessions_that_cannot_take_mail_or_hold_it(node):
    node.run("install", "claude")
    bare = standin_claude.start(node, "Bare", entry={"messagingSocketPath": None})
    careful = standin_claude.start(node, "Careful")
    careful.inbound("hold")
    node.wait_state(node.send("careful", "hello"), "held")
    found = {fault["subject"]: fault["detail"] for fault in faults(node)}
    assert found.keys() == {bare.address, careful.address}
    assert "no inbox socket" in found[bare.address]
    assert "crossSessionInbound" in found[careful.address]
    careful.release()
    bare.kill()
    wait(lambda: not faults(node))


@pytest.fixture
def examine(node, monkeypatch):
    """The daemon's checks, in this process."""
    monkeypatch.setenv("XMSG_SOCKET", str(node.socket))
    monkeypatch.setenv("XMSG_STATE_DIR", str(node.state))
    monkeypatch.setenv("XMSG_CONFIG", str(node.config))
    return lambda: [check for check in daemon.examine(Settings(), []) if not check.ok]


def test_a_frozen_daemon(node, examine, monkeypatch):
    monkeypatch.setattr("xmsg.install.daemon.TIMEOUT", 0.1)
    node.process.send_signal(signal.SIGSTOP)
    assert f"`kill -9 {node.process.pid}`" in only(examine()).fix
