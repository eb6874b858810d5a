"""The sessions that xmsg starts: their terminals, their repository, and a stand-in Claude Code for it to start."""

from __future__ import annotations

import json
import shlex
import sys
from pathlib import Path

from tests.rig.node import only
from tests.rig.session import TerminalSession
from tests.rig.standin_claude import BOOT
from tests.rig.world import World

_SERVERS = ("default", "xmsg")  # the person's, and the one that xmsg starts if that does not run
_STAND_IN = """\
for word; do
  case $previous in --session-id) id=$word ;; esac
  case $word in --resume=*) id=${{word#*=}} ;; --name=*) name=${{word#*=}} ;; esac
  previous=$word
done
{first}
exec {python} -S -c {boot} "{{\\"session_id\\": \\"$id\\", \\"name\\": \\"${{name:-Worker}}\\", \\"entry\\": {{}},
  \\"mcp_args\\": [], \\"hooks\\": true, \\"lag\\": 0, \\"mode\\": \\"default\\"}}"
"""


def install_stand_in(world: World, first: str = "") -> None:
    """Make `claude` the stand-in, after the shell commands `first`."""
    assert world.model
    world.program("claude", _STAND_IN.format(first=first, python=shlex.quote(sys.executable), boot=shlex.quote(BOOT)))


def git(world: World, *arguments: str) -> str:
    return world.run("git", *arguments)


def make_repository(world: World, folder: Path | None = None) -> None:
    """With one commit, on main. By default it is the World's work folder."""
    (world.home / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.org\n")
    git(world, "init", "--initial-branch=main", str(folder or world.work))
    git(world, "-C", str(folder or world.work), "commit", "--allow-empty", "-m", "first")


def hook(world: World, name: str, script: str) -> None:
    world.program(name, script).rename(world.work / ".git/hooks" / name)


def branches(world: World) -> list[str]:
    return git(world, "branch", "--format=%(refname:short)").split()


def worktrees(world: World) -> list[str]:
    """Those that git knows beside the main one, and any folder that is left of another."""
    listed = git(world, "worktree", "list", "--porcelain").splitlines()
    known = [line.removeprefix("worktree ") for line in listed if line.startswith("worktree ")][1:]
    return sorted({*known, *map(str, world.home.glob(".local/state/xmsg/worktrees/*"))})


class Terminal(TerminalSession):
    """A worker's pane, as the person has it after `xmsg attach`."""

    def __init__(self, world: World, server: str, pane: str, pid: int) -> None:
        self.world, self.server, self.pane, self.pid = world, server, pane, pid

    def screen(self) -> str:
        return self.world.tmux("-L", self.server, "capture-pane", "-p", "-J", "-t", f"={self.pane}:", check=False)

    def keys(self, *keys: str) -> None:
        self.world.tmux("-L", self.server, "send-keys", "-t", f"={self.pane}:", *keys)

    def steer(self, method: str, **params: object) -> None:
        """Act as a stand-in's person, by one of its `do_` functions: steer("type", text="go on")."""
        self.keys("-l", json.dumps({"id": 0, "method": method, "params": params}) + "\n")


def terminals(world: World) -> list[Terminal]:
    found = []
    for server in _SERVERS:
        panes = world.tmux("-L", server, "list-panes", "-a", "-F", "#{session_name} #{pane_pid}", check=False)
        for pane, pid in map(str.split, panes.splitlines()):
            if pane.startswith("xmsg-"):
                found.append(Terminal(world, server, pane, int(pid)))
    return found


def terminal(world: World, harness: str = "") -> Terminal:
    """That of the only worker, or of the only one of this harness."""
    return only([found for found in terminals(world) if found.pane.startswith(f"xmsg-{harness}")])
