"""Runs nix, and does with an evaluated module what Home Manager would."""

import json
import os
import platform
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

    def activate(side):
        prelude = 'set -euo pipefail; run() { "$@"; }; warnEcho() { echo "$*" >&2; exit 1; }\n'
        for step in steps:
            if "linkGeneration" in step[side]:
                world.run("bash", "-c", prelude + step["data"], env={"PATH": "/usr/bin:/bin"})

    activate("before")
    for path in list(world.home.rglob("*")):
        if path.is_symlink() and path.readlink().is_relative_to(TOP):
            path.unlink()
    for file in config["home"]["file"].values():
        link = world.home / file["target"]
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file["source"])
    activate("after")
    return config
