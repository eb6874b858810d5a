"""What a worker may do on the real programs."""

import shutil
from pathlib import Path

import pytest

from tests.rig import claude, codex, copilot, opencode, pi, workers
from tests.rig.model import call, say
from tests.rig.node import only
from tests.rig.workers import git
from tests.rig.world import PATIENCE, merge_json

pytestmark = pytest.mark.real
each_harness = pytest.mark.parametrize("harness", ["claude", "codex"])
USUAL_PROGRAMS = "xmsg", "claude", "codex", "node", "sh", "bash", "git", "ps", "cat", "env", "tmux", "bwrap", "socat"
SHELLS = {"claude": lambda command: call("Bash", {"command": command}), "codex": codex.shell}


@pytest.fixture
def node(cold_node):
    world = cold_node.world
    workers.make_repository(world)
    world.run("xmsg", "install", "claude", "codex")
    claude.prepare(world)
    codex.prepare(world)
    return cold_node.start()


def work(node, harness, commands, *options, env=None):
    """Have a worker run these commands, with nobody there to answer a dialog."""
    task = node.world.script(*map(SHELLS[harness], commands), say("done"))
    started = node.cli("start", harness, task, *options, "--wait", str(PATIENCE), env=env)
    assert only(started["replies"])["text"] == "done"
    return started


def without(world, *programs):
    """A caller's environment whose PATH lacks these."""
    (few := world.root / "few").mkdir()
    for program in set(USUAL_PROGRAMS) - set(programs):
        (few / program).symlink_to(shutil.which(program, path=world.env["PATH"]))
    return {"PATH": str(few)}


@pytest.mark.needs("bwrap", "socat")
@each_harness
@pytest.mark.parametrize("lacking", [(), ("tmux",)], ids=["tmux", "background"])
def test_with_edit_it_runs_commands_and_commits_but_writes_no_hook_or_configuration(node, world, harness, lacking):
    config = world.home / ".codex/config.toml"
    config.write_text(f'sandbox_mode = "danger-full-access"\n{config.read_text()}')
    env, common = without(world, *lacking), world.work / ".git"
    forbidden = common / "hooks/pre-commit", common / "config", "$(git rev-parse --git-dir)/commondir", ".git"
    # In a script, so that the sandbox is what stops it, and no check of the command's words.
    attempts = world.root / "attempts"
    attempts.write_text("".join(f'echo planted >> "{file}"\n' for file in forbidden) + "echo tried > tried\n")
    commands = f"sh {attempts}", "git add tried && git commit -m 'first ticket'"
    if harness == "codex":  # whose settings here keep /tmp out of its sandbox
        commands = f"echo planted > {world.work}/beside", *commands
    started = work(node, harness, commands, "--access", "edit", "--worktree", "fix/cents", env=env)

    assert git(world, "show", "fix/cents:tried") == "tried\n"
    written = [*(file for file in common.rglob("*") if file.is_file()), Path(started["cwd"], ".git")]
    assert [file for file in written if b"planted" in file.read_bytes()] == []
    assert not (world.work / "beside").exists()

    assert "uncommitted" not in node.cli("close", "fix/cents", env=env)
    if lacking and harness == "claude":
        return  # a background session keeps its options by itself
    (world.home / ".config/git").mkdir(exist_ok=True)
    (world.home / ".config/git/ignore").write_text("*.swp")
    commands = f"sh {attempts}", ": > more; : > more.swp && git add --all && git commit -m 'second ticket'"
    work(node, harness, commands, "--resume", "fix/cents", env=env)
    assert git(world, "ls-tree", "--name-only", "fix/cents").split() == ["more", "tried"]
    assert not (common / "hooks/pre-commit").exists()


def test_with_edit_and_no_sandbox_claude_code_edits_and_commits_and_runs_nothing_else(node, world):
    def write(request):
        return call("Write", {"file_path": f"{only(workers.worktrees(world))}/fix.py", "content": "fixed"})

    hook = world.work / ".git/hooks/pre-commit"  # it stands for one that runs a file of the worktree
    hook.write_text(f"#!/bin/sh\necho > {world.root}/escaped\n")
    hook.chmod(0o755)
    shell = SHELLS["claude"]
    escape = shell(f"sh -c 'echo > {world.root}/escaped'")
    task = world.script(write, escape, shell("git add fix.py && git commit -m fix"), say("done"))
    options = "--access", "edit", "--worktree", "fix", "--wait", str(PATIENCE)
    node.cli("start", "claude", task, *options, env=without(world, "socat"))
    assert git(world, "show", "fix:fix.py") == "fixed"
    assert not (world.root / "escaped").exists()


@each_harness
def test_with_full_it_writes_anywhere_unasked(node, world, harness):
    merge_json(world.home / ".claude/settings.json", {"skipDangerousModePermissionPrompt": True})
    hook = world.work / ".git/hooks/written"
    # Claude Code lets root bypass its permissions only with this variable.
    started = work(node, harness, [f"sh -c 'echo > {hook}'"], "--access", "full", env={"IS_SANDBOX": "1"})
    assert hook.exists()
    assert node.recipients()[started["address"]]["access"] == "full"


@pytest.mark.parametrize(("driver", "effort"), [(opencode, ""), (copilot, "high"), (pi, "high")])
def test_with_full_a_plugins_harness_writes_outside_its_folder_unasked(cold_node, world, driver, effort):
    harness = driver.__name__.rpartition(".")[2]
    driver.prepare(world)
    world.run("xmsg", "install", harness)
    node = cold_node.start()
    task = world.script(driver.shell(f"touch {world.home}/written"), say("done"))
    started = node.cli("start", harness, task, "--access", "full", "--effort", effort, "--wait", str(2 * PATIENCE))
    assert (world.home / "written").exists()
    assert node.recipients()[started["address"]]["access"] == "full"
