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

  pythonImportsCheck = [ "xmsg.cli" "xmsg.daemon" "xmsg.install" ];

  meta = {
    inherit (project) description;
    license = lib.licenses.mit;
    mainProgram = "xmsg";
    platforms = lib.platforms.linux ++ lib.platforms.darwin;
  };
}
