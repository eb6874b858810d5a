{
  lib,
  python3Packages,
  withNats ? python3Packages ? nats-py,
}:
let
  inherit (lib.importTOML ../pyproject.toml) project;
  # "aiohttp>=3.11" names python3Packages.aiohttp.
  packages = map (requirement: python3Packages.${lib.head (builtins.match "([a-z0-9-]+).*" requirement)});
in
python3Packages.buildPythonApplication {
  pname = project.name;
  version = lib.head (builtins.match ''.*__version__ = "([^"]+)".*'' (lib.readFile ../src/xmsg/__init__.py));
  pyproject = true;

  src = lib.fileset.toSource {
    root = ../.;
    fileset = lib.fileset.unions [ ../pyproject.toml ../README.md ../LICENSE ../src ];
  };

  build-system = [ python3Packages.hatchling ];
  dependencies = packages (project.dependencies ++ lib.optionals withNats project.optional-dependencies.nats);

  # The usual wrapper would put this Python on the PATH of every agent that xmsg runs. So the script only learns where
  # its packages are, and -I keeps a dev shell's PYTHONPATH out. Nor does a shell that lists xmsg get its Python.
  dontWrapPythonPrograms = true;
  postFixup = ''
    buildPythonPath "$out"
    patchPythonScript "$out/bin/xmsg"
    sed -i '1s/$/ -I/' "$out/bin/xmsg"
    rm "$out/nix-support/propagated-build-inputs"
  '';

  pythonImportsCheck = [ "xmsg.cli" "xmsg.daemon" "xmsg.install" ];

  meta = {
    inherit (project) description;
    license = lib.licenses.mit;
    mainProgram = "xmsg";
    platforms = lib.platforms.linux ++ lib.platforms.darwin;
  };
}
