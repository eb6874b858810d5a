"""Runs nix, and does with an evaluated module what Home Manager would."""

import json
import os
import platform
import shutil
import subprocess
from functools import cache
from pathlib import Path

RIG = Path(__file__).parent / "rig"
TOP = Path(os.environ["XMSG_NIX"])
PROJECT = TOP / "project"
FLAKE = (f"path:{PROJECT}", "--override-input", "nixpkgs", f"path:{TOP}/nixpkgs", "--no-write-lock-file")
SYSTEM = f"{platform.machine()}-linux"


class NixError(Exception):
    pass


def nix_command(*args):
    return [str(RIG / "jail"), "nix", "--offline", *args]


def nix(*args):
    done = subprocess.run(nix_command(*args), capture_output=True, text=True, check=False)
    if done.returncode:
        raise NixError(" ".join(done.stderr.split()))
    return done.stdout


@cache
def package():
    return Path(nix("build", *FLAKE, "--no-link", "--print-out-paths").strip())


@cache
def upgraded():
    """A module's `package` option, set to other code of the same version."""
    project = shutil.copytree(PROJECT, TOP / f"upgraded-{os.getpid()}")
    (project / "src/xmsg/change.py").touch()
    return f"package = pkgs.callPackage {project}/nix/package.nix {{ }};"


def evaluate(kind, configuration, system=SYSTEM):
    """The merged configuration, with everything that it names built."""
    arguments = dict(project=PROJECT, nixpkgs=TOP / "nixpkgs", kind=kind, system=system, configuration=configuration)  # noqa: C408
    flags = [word for name, value in arguments.items() for word in ("--argstr", name, str(value))]
    built = nix("build", "-f", str(RIG / "hosts.nix"), *flags, "--no-link", "--print-out-paths")
    return json.loads(Path(built.strip()).read_text())


def switch(world, configuration):
    """`home-manager switch` in the World's home. Returns the configuration."""
    config = evaluate("home", f'home.homeDirectory = "{world.home}"; {configuration}')
    steps = config["home"]["activation"].values()

    def activate(side, of):
        prelude = 'set -euo pipefail; run() { "$@"; }; warnEcho() { echo "$*" >&2; exit 1; }\n'
        for step in steps:
            if of in step[side]:
                world.run("bash", "-c", prelude + step["data"], env={"PATH": "/usr/bin:/bin"})

    activate("before", "checkLinkTargets")
    links = [path for path in world.home.rglob("*") if path.is_symlink() and path.readlink().is_relative_to(TOP)]
    for file in config["home"]["file"].values():
        if (path := world.home / file["target"]).exists() and path not in links:
            raise NixError(f"{path} would be clobbered")
    activate("before", "linkGeneration")
    for path in links:
        path.unlink()
    for file in config["home"]["file"].values():
        link = world.home / file["target"]
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file["source"])
    activate("after", "linkGeneration")
    return config
