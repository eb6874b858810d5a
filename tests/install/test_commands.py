"""install and uninstall, from the command line."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.node import refused

XMSG = Path(sys.executable).with_name("xmsg")
NO_HARNESSES = {"PATH": str(XMSG.parent)}


def harnesses(result):
    return list(dict.fromkeys(change["harness"] for change in result["changes"]))


def command(world):
    return json.loads((world.home / ".claude.json").read_text())["mcpServers"]["xmsg"]["command"]


def test_install_wires_what_it_finds_and_uninstall_takes_it_all_back(world, cold_node):
    with refused("not_found"):
        cold_node.cli("install", env=NO_HARNESSES)
    world.program("claude", "exit 1")
    (world.home / ".codex").mkdir()
    env = {"PATH": f"{world.bin}:{XMSG.parent}"}
    assert harnesses(cold_node.cli("install", "--dry-run", env=env)) == ["claude", "codex"]
    assert not (world.home / ".claude").exists()
    assert "added" in cold_node.run("install", env=env).stdout
    assert Path(command(world)).samefile(XMSG)
    assert cold_node.run("install", env=env).stdout == "Nothing to change.\n"
    assert cold_node.run("uninstall", env=NO_HARNESSES).returncode == 0
    assert sorted(path.name for path in world.home.iterdir()) == [".cache", ".codex", ".config", ".local"]


def test_harnesses_may_be_named_as_people_write_them(cold_node):
    result = cold_node.cli("install", "Claude-Code,agy, ", "DSH", "claude", "--dry-run")
    assert harnesses(result) == ["claude", "antigravity", "dsh"]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [(["cursor"], "claude, codex"), (["--skip", "hook"], "hooks, rules"), (["--command", "/bin/sh"], "--command")],
)
def test_a_wrong_request_changes_nothing(world, cold_node, arguments, remedy):
    with refused("not_found") as caught:
        cold_node.cli("install", "claude", *arguments)
    assert remedy in caught.value.remedy
    assert not (world.home / ".claude").exists()


def test_a_file_left_alone_gives_a_snippet_and_status_1(world, cold_node):
    (world.home / ".claude.json").write_text("{")
    done = cold_node.run("install", "claude")
    assert done.returncode == 1
    assert '"mcpServers"' in done.stdout
    assert ".claude.json was left alone: it is not valid JSON" in done.stderr
    with refused("conflict") as caught:
        cold_node.cli("install", "claude")
    assert [change["outcome"] for change in caught.value.error["changes"]] == ["left_alone", *["unchanged"] * 3]


def test_a_state_folder_that_cannot_be_written_is_named(world, cold_node):
    (world.work / "file").touch()
    with refused("unavailable"):
        cold_node.cli("install", "codex", "--reply-only", env={"XMSG_STATE_DIR": str(world.work / "file/state")})
    assert not (world.home / ".codex").exists()


def test_a_link_on_path_is_preferred_since_it_outlasts_an_upgrade(world):
    (world.bin / "xmsg").symlink_to(XMSG)
    world.run(str(XMSG), "install", "claude", env={"PATH": f"{XMSG.parent}:{world.bin}"})
    assert command(world) == str(world.bin / "xmsg")


@pytest.fixture
def checkout(world):
    """With a stand-in for the environment, whose xmsg prints its arguments."""
    checkout = world.work / "my checkout"
    shutil.copytree(Path(__file__).parents[2] / "scripts", checkout / "scripts")
    (checkout / "pyproject.toml").write_text("first")
    (programs := checkout / ".venv/bin").mkdir(parents=True)
    for name in ("python", "xmsg"):
        (programs / name).symlink_to(world.program(f"echo-{name}", 'echo "$@"'))
    world.program("uv", "exit 0")
    return checkout


def test_the_script_makes_its_environment_once_and_again_after_a_failure(world, checkout):
    (world.bin / "xmsg").symlink_to(checkout / "scripts/xmsg")

    def run(uv_status):
        world.program("uv", f"exit {uv_status}")
        done = subprocess.run(["xmsg", "list"], env=world.env, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout, "setting up" in done.stderr

    assert [run(1), run(0), run(1)] == [(1, "", True), (0, "list\n", True), (0, "list\n", False)]
    (checkout / "pyproject.toml").write_text("second")
    assert run(0) == (0, "list\n", True)


def script_says(world, checkout, *arguments, path=""):
    env = world.environ({"PATH": f"{world.bin}:{path}:/usr/bin:/bin"})
    done = subprocess.run([checkout / "scripts/xmsg", *arguments], env=env, capture_output=True, text=True, check=True)
    assert done.stdout == " ".join(arguments) + "\n"
    return done.stderr


def test_the_script_s_install_puts_it_on_path(world, checkout):
    link = world.home / ".local/bin/xmsg"
    for arguments in (["list"], ["install", "--dry-run"], ["install", "--help"], ["send", "bot", "install"]):
        script_says(world, checkout, *arguments)
    assert not link.is_symlink()
    for _ in range(2):
        assert f"add {link.parent} to your PATH" in script_says(world, checkout, "install")
    assert script_says(world, checkout, "install", "claude", path=link.parent) == ""
    assert world.run("xmsg", "list", env={"PATH": f"{link.parent}:/usr/bin:/bin"}) == "list\n"


@pytest.mark.parametrize("other", ["file", "broken link", "elsewhere on PATH"])
def test_the_script_leaves_another_xmsg_its_name_and_says_so_each_time(world, checkout, other):
    (link := world.home / ".local/bin/xmsg").parent.mkdir()
    if other == "file":
        link.write_text("theirs")
    elif other == "broken link":
        link.symlink_to("gone")
    else:
        world.program("xmsg", "exit 1")
    for _ in range(2):
        assert f"link {checkout}/scripts/xmsg into a folder on PATH" in script_says(world, checkout, "install")
    assert link.resolve() != checkout / "scripts/xmsg"
