"""Stand-in for buildPythonApplication: build the wheel from the flake's own (filtered) source and run it
with only the dependencies the Nix expression declares, taken from the virtual environment running this."""

import compileall
import importlib.metadata as md
import os
import py_compile
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name as canon


def expose(names, into):
    """Link the distributions `names`, and what they require, into one folder."""
    into.mkdir(parents=True, exist_ok=True)
    seen, todo = set(), [(canon(n), "") for n in names]
    while todo:
        name, extra = item = todo.pop()
        if item in seen:
            continue
        seen.add(item)
        dist = md.distribution(name)
        for top in {f.parts[0] for f in dist.files} - {"..", "__pycache__"}:
            if not (into / top).exists():
                (into / top).symlink_to(dist.locate_file(top))
        for req in map(Requirement, dist.requires or []):
            if not req.marker or req.marker.evaluate({"extra": extra}):
                todo += [(canon(req.name), e) for e in ("", *req.extras)]
    return {name for name, _ in seen}


def python(code, path, **kw):
    subprocess.run(
        [sys.executable, "-S", "-c", code], env={"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}, check=True, **kw
    )


env, out = os.environ, Path(os.environ["out"])  # noqa: SIM112 (Nix names it)
shutil.copytree(env["src"], "source")
project = tomllib.loads(Path("source/pyproject.toml").read_text())
expose(env["buildSystem"].split(), Path("backend"))
python(
    f"import {project['build-system']['build-backend']} as b; b.build_wheel('../dist')",
    str(Path("backend").resolve()),
    cwd="source",
)
site, deps = out / "lib/site-packages", Path(env["deps"]) / "lib/site-packages"
zipfile.ZipFile(next(Path("dist").glob("*.whl"))).extractall(site)
present = expose(env["dependencies"].split(), deps)
dist = next(md.distributions(path=[str(site)]))
if dist.version != env["version"]:
    sys.exit(f"version: Nix says {env['version']}, the wheel says {dist.version}")
for req in map(Requirement, dist.requires or []):
    if req.marker and not req.marker.evaluate({"extra": ""}):
        continue
    if canon(req.name) not in present:
        sys.exit(f"{req.name} is in pyproject.toml but not in the Nix expression")
    if md.version(req.name) not in req.specifier:
        sys.exit(f"{req} is not satisfied by {md.version(req.name)}")
(out / "bin").mkdir()
bare_python = Path(sys.executable).resolve()  # outside the virtual environment, and so without its packages
for ep in dist.entry_points.select(group="console_scripts"):
    script = out / "bin" / ep.name
    script.write_text(f"#!{bare_python}\nimport sys\nfrom {ep.module} import {ep.attr}\nsys.exit({ep.attr}())\n")
    script.chmod(0o755)
(out / "nix-support").mkdir()
(out / "nix-support/propagated-build-inputs").write_text(env["deps"])
compileall.compile_dir(site, quiet=1, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
if env["broken"]:
    (deps / env["broken"].removesuffix("-py")).unlink()
python("; ".join(f"import {module}" for module in env["importsCheck"].split()), f"{site}:{deps}")
