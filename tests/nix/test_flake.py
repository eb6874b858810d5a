import json
from pathlib import Path

import pytest

import xmsg
from tests.nix.driver import FLAKE, PROJECT, SYSTEM, TOP, NixError, nix, nix_command, package
from tests.rig.world import wait


def test_the_lock_fits_the_flake():
    metadata = json.loads(nix("flake", "metadata", "--json", "--no-update-lock-file", f"path:{PROJECT}"))
    assert metadata["locks"]["nodes"]["nixpkgs"]["original"]["ref"] == "nixos-unstable"


def test_the_outputs_are_all_there():
    outputs = json.loads(nix("flake", "show", "--json", "--all-systems", *FLAKE))
    assert outputs.keys() == {
        *("packages", "apps", "devShells", "checks"),
        *("overlays", "homeModules", "homeManagerModules", "nixosModules"),
    }
    assert outputs["packages"].keys() == {"x86_64-linux", "aarch64-linux", "aarch64-darwin"}
    assert outputs["packages"][SYSTEM]["default"]["name"] == f"xmsg-{xmsg.__version__}"


def test_flake_check_passes():
    nix("flake", "check", *FLAKE)
    assert list(TOP.glob("state/store/*-xmsg-smoke"))


def test_the_overlay_gives_the_same_package():
    overlay = f"((import {PROJECT}/flake.nix).outputs {{ self = null; nixpkgs = null; }}).overlays.default"
    expression = f'(import {TOP}/nixpkgs {{ system = "{SYSTEM}"; overlays = [ {overlay} ]; }}).xmsg.name'
    assert nix("eval", "--impure", "--raw", "--expr", expression) == package().name.partition("-")[2]


@pytest.mark.root
def test_nix_run_serves_and_passes_its_arguments_on(world, cold_node):
    assert "--sessions-dir" in nix("run", *FLAKE, "--", "--help")
    jail, *command = nix_command("run", *FLAKE, "--", "--reply-ttl", "2h")
    places = [f"XMSG_SOCKET={cold_node.socket}", f"XMSG_STATE_DIR={cold_node.state}", f"XMSG_CONFIG={cold_node.config}"]
    variables = {"XMSG_NIX": str(TOP), "JAIL_HOME": str(world.home)}
    process = world.spawn(jail, "env", *places, *command, log=cold_node.log_path, env=variables)
    wait(cold_node.answers, what=lambda: f"the daemon to answer:\n{cold_node.log}")
    assert cold_node.call("status")["pid"] == process.pid


def with_nats_py(version, arguments=""):
    expression = f"""let pkgs = import {TOP}/nixpkgs {{ system = "{SYSTEM}"; }}; in
      (pkgs.callPackage {PROJECT}/nix/package.nix {{
        python3Packages = pkgs.python3Packages // {{ nats-py = {{ pname = "nats-py"; version = "{version}"; }}; }};
        {arguments}
      }}).dependencies"""
    return "nats-py" in nix("eval", "--impure", "--raw", "--expr", expression).split()


def test_nats_py_is_used_only_within_its_bounds():
    assert [with_nats_py(version) for version in ("2.9.0", "2.10.0", "2.17.4", "2.18.0")] == [False, True, True, False]
    assert not with_nats_py("2.15.0", "withNats = false;")
    with pytest.raises(NixError, match="needs nats-py>="):
        with_nats_py("2.18.0", "withNats = true;")


@pytest.mark.parametrize("library", ["mcp", "typer", "nats-py"])
def test_the_build_fails_on_a_library_that_does_not_load(library):
    """The stand-in holds back a library's own files, and keeps its name and version."""
    expression = f"""let pkgs = import {TOP}/nixpkgs {{ system = "{SYSTEM}"; }}; in
      pkgs.callPackage {PROJECT}/nix/package.nix {{
        python3Packages = pkgs.python3Packages // {{
          buildPythonApplication = it: pkgs.python3Packages.buildPythonApplication (it // {{ broken = "{library}"; }});
        }};
      }}"""
    with pytest.raises(NixError, match=f"No module named '{library.removesuffix('-py')}'"):
        nix("build", "--impure", "--expr", expression, "--no-link")


def wrapped_as_usual():
    """The package as nixpkgs would wrap it if left to, which shows that the stand-in can see these faults."""
    expression = f"""let pkgs = import {TOP}/nixpkgs {{ system = "{SYSTEM}"; }}; in
      pkgs.callPackage {PROJECT}/nix/package.nix {{
        python3Packages = pkgs.python3Packages // {{
          buildPythonApplication = it:
            pkgs.python3Packages.buildPythonApplication (removeAttrs it [ "dontWrapPythonPrograms" "postFixup" ]);
        }};
      }}"""
    return Path(nix("build", "--impure", "--expr", expression, "--no-link", "--print-out-paths").strip())


@pytest.mark.needs("tmux")
@pytest.mark.settings(autostart=True)
@pytest.mark.parametrize(("built", "is_own"), [(package, True), (wrapped_as_usual, False)])
@pytest.mark.parametrize("way", ["run", "start"])
def test_an_agent_gets_the_person_s_python(world, cold_node, way, built, is_own):
    theirs, seen = world.program("python3", "exit 1"), world.work / "seen"
    report = f'echo "$(command -v python3) ${{PYTHONNOUSERSITE-unset}}" > {seen}; echo "trust this folder?"'
    world.program("claude", report + ("; exec sleep 600" if way == "start" else ""))
    world.run(str(built() / "bin/xmsg"), way, "claude", "a task")
    assert (seen.read_text() == f"{theirs} unset\n") is is_own


@pytest.mark.settings(autostart=True)
@pytest.mark.parametrize(("built", "works"), [(package, True), (wrapped_as_usual, False)])
def test_a_dev_shell_s_packages_are_kept_out(world, cold_node, built, works):
    (world.work / "pydantic.py").write_text("raise ImportError('built for another Python')")
    answer = world.run(str(built() / "bin/xmsg"), "whoami", env={"PYTHONPATH": str(world.work)}, check=False)
    assert ("user@here" in answer) is works
