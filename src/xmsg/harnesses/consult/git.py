"""git, for a consultant. A repository's configuration can name programs, which even `git status` then runs.

Harnesses run git by themselves as they start, outside any sandbox. So the whole run gets an environment in which git
starts no program. A harness with no sandbox gets no shell and no git at all, and reads the changes from files.
"""

import shlex
from pathlib import Path

from xmsg.core.errors import Code, Refusal, quoted
from xmsg.system.launch import Env, Launcher

HIDE = "export GIT_DIR=/dev/null"  # after this, no folder is a repository
CHANGES = "changes"  # the folder of these files, in `Setup.changes`
FILES = {
    "uncommitted.diff": "the tree against HEAD",
    "untracked.txt": "the new files, which that leaves out",
    "branch.diff": "HEAD against the point where it left the main branch",
    "commits.txt": "the latest commits",
}

_HARMLESS = {"core.fsmonitor": "", "core.hooksPath": "/dev/null", "protocol.allow": "never", "log.showSignature": "no"}
# For each that the configuration names. A submodule has a configuration of its own, so git must not look inside it.
_HARMLESS_BY_SECTION = {
    "filter": {"clean": "", "smudge": "", "process": "", "required": "false"},
    "submodule": {"ignore": "dirty"},
}
_PATCH = "-p -M --no-ext-diff --no-textconv --ignore-submodules=dirty"
_MAIN_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


async def harmless(launcher: Launcher, top: Path) -> Env:
    """The changes to the environment. Raises Refusal."""
    settings = {**_HARMLESS, "diff.ignoreSubmodules": "dirty"}
    for name in await _configured(launcher, top):
        section, subject = name.partition(".")[0], name.rpartition(".")[0]
        settings |= {f"{subject}.{key}": value for key, value in _HARMLESS_BY_SECTION.get(section, {}).items()}
    # Not GIT_CONFIG_KEY_<n>: a harness that keeps keys from its shell would take those away, and git would then fail.
    given = (f"{_quoted(name)}={_quoted(value)}" for name, value in settings.items())
    return {
        "GIT_CONFIG_PARAMETERS": " ".join((launcher.env.get("GIT_CONFIG_PARAMETERS", ""), *given)).strip(),
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch what it lacks, through a program of its choice
        "GIT_EXTERNAL_DIFF": None,
    }


def script_for_changes(folder: Path) -> str:
    """Shell commands that write `FILES` side by side, and only then give their folder this name.

    They use plumbing, since `git diff` rewrites the index.
    """
    draft = folder.with_suffix(".draft")
    alternatives = (
        [
            f"git -c core.preloadIndex=false diff-index {_PATCH} HEAD --",  # its 20 threads would slow the harness
            f'git diff-index {_PATCH} "$(git hash-object -t tree /dev/null)" --',  # before the first commit
        ],
        ["git ls-files --others --exclude-standard --full-name :/"],
        [
            *(f"git diff-tree {_PATCH} --merge-base {branch} HEAD --" for branch in _MAIN_BRANCHES),
            "echo 'No main branch was found to compare with.'",
        ],
        ["git log -50 --decorate --no-color --format='%h%d %s'"],
    )
    jobs = (
        " || ".join(f"{command} >{shlex.quote(str(draft / name))} 2>&1" for command in commands)
        for name, commands in zip(FILES, alternatives, strict=True)
    )
    made, whole = shlex.quote(str(draft)), shlex.quote(str(folder))
    return f"mkdir {made}\n" + "".join(f"{job} &\n" for job in jobs) + f"wait\nmv {made} {whole}"


async def _configured(launcher: Launcher, top: Path) -> list[str]:
    """The names of the settings for filters and submodules."""
    if not launcher.which("git"):
        return []
    modules = ["-c", f"include.path={top / '.gitmodules'}"] if (top / ".gitmodules").is_file() else []
    argv = ["git", *modules, "config", "--null", "--name-only", "--get-regexp", r"^(filter|submodule)\..*\."]
    found = await launcher.execute(argv, {"GIT_CONFIG": None, "GIT_TRACE": None})
    if found.status > 1:  # 1 is for no match
        detail = f"git cannot read its configuration in {launcher.cwd}: {quoted(found.text.strip(), 300)}."
        raise Refusal(Code.UNAVAILABLE, detail, "Correct that file, and ask again.")
    return [name.rpartition("\n")[2] for name in found.text.split("\0") if name]  # a warning may come before one


def _quoted(text: str) -> str:
    return "'" + text.replace("'", r"'\''") + "'"
