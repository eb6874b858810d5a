"""Bringing a consultant up: the checks, its command, and the start of its keeper."""

import re
import sys
from pathlib import Path

from xmsg.bus.ports import Launch
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.harnesses.consult import catalog, git, keeper
from xmsg.harnesses.consult.consultant import Consultant, Facts, Keeper
from xmsg.harnesses.consult.description import Setup
from xmsg.harnesses.folders import Folders
from xmsg.harnesses.start import check_model
from xmsg.settings.model import Consult
from xmsg.system import processes
from xmsg.system.git import checkout
from xmsg.system.launch import failure


def check(launch: Launch, settings: Consult, label: str) -> None:
    """Raises Refusal."""
    if not settings.enabled:
        remedy = "Only the person can switch them on, with `consult.enabled = true` in xmsg's config.toml."
        raise Refusal(Code.DISABLED, "Consultants are switched off.", remedy)
    own_command = settings.command_for(launch.harness)
    if not (own_command or launch.harness in catalog.shipped()):
        remedy = f"Use one of: {', '.join((*catalog.shipped(), *settings.command))}. `consult.command` adds others."
        remedy += " For a follow-up to an address, leave out `fresh`, `model` and `effort`."
        raise Refusal(Code.BAD_REQUEST, f"xmsg has no consultant for {quoted(launch.harness)}.", remedy)
    check_model(launch)
    if own_command and (launch.model or launch.effort):
        detail = f"xmsg does not know the options of {quoted(own_command[0])}."
        raise Refusal(Code.BAD_REQUEST, detail, "Leave out `model` and `effort`, or put them in `consult.command`.")
    if launch.effort and not catalog.shipped()[launch.harness].takes_effort:
        raise Refusal(Code.BAD_REQUEST, f"{label} has no option for its effort.", "Leave `effort` out.")
    program = own_command[0] if own_command else launch.harness
    if not launch.launcher.which(program):
        detail = f"There is no program {quoted(program)} on the caller's PATH."
        raise Refusal(Code.UNAVAILABLE, detail, "Install it, or ask another harness.")


def facts_for(launch: Launch, settings: Consult, label: str) -> Facts:
    """Of a new consultant."""
    is_shipped = not settings.command_for(launch.harness)
    account = {}
    if is_shipped:
        folders = Folders(launch.harness)
        account = folders.environment(folders.used_by(launch.env, launch.cwd), launch.env)
    worktree = checkout(str(launch.cwd)).worktree
    # A repository of dotfiles would make the whole home, with its keys, the project of every folder in it.
    is_in_project = worktree and not Path.home().resolve().is_relative_to(worktree)
    return Facts(
        harness=launch.harness,
        is_vouched_for=is_shipped,
        cwd=launch.cwd,
        top=Path(worktree) if is_in_project else None,
        title=launch.title or f"{label} consultant",
        account=account,
    )


async def bring_up(consultant: Consultant, launch: Launch, settings: Consult) -> None:
    """Give it a keeper, which waits for an offer. Raises Refusal or OSError."""
    facts = consultant.facts
    facts.model = launch.model or facts.model
    facts.effort = launch.effort or facts.effort
    setup = await _setup(consultant, launch, settings)
    setup.changes.mkdir(parents=True)
    command = await consultant.description.command(setup)
    launcher = setup.launch.launcher
    argv = launcher.resolve(command.argv)

    script = [sys.executable, "-I", "-S", keeper.__file__, str(consultant.folder), str(settings.deadline)]
    output = await launcher.run(script, command.env)
    pid = re.search(r"^keeper=(\d+)$", output.text, re.MULTILINE)
    process = processes.find(int(pid[1])) if pid else None
    if not process:
        raise failure("The consultant", output.text)
    consultant.save()
    consultant.kept_by(Keeper(process=process, argv=argv, resuming=[*command.resuming], ending=[*command.ending]))


async def _setup(consultant: Consultant, given: Launch, settings: Consult) -> Setup:
    """The caller's environment, but with the consultant's own account, and a git that runs no programs."""
    facts = consultant.facts
    launch = given._replace(
        cwd=facts.cwd,
        command=() if facts.is_vouched_for else settings.command_for(facts.harness),
        model=facts.model,
        effort=facts.effort,
    )
    top = facts.top or facts.cwd
    harmless = await git.harmless(launch.launcher, top)
    env = launch.launcher.environ({**facts.account, **harmless})
    home = Folders(facts.harness).used_by(env, facts.cwd) if facts.is_vouched_for else Path.home()
    return Setup(launch._replace(env=env), home, top, consultant.scratch, has_changes=bool(facts.top))
