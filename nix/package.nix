{
  lib,
  python3Packages,
  withNats ? null, # by default, if nixpkgs has a nats-py that xmsg works with
}:
let
  inherit (lib.importTOML ../pyproject.toml) project;
  # "aiohttp>=3.11" names python3Packages.aiohttp.
  packages = map (requirement: python3Packages.${lib.head (builtins.match "([a-z0-9-]+).*" requirement)});

  # nixpkgs checks the bounds of `dependencies`, but not those of an extra.
  natsRequirement = lib.head project.optional-dependencies.nats;
  natsBounds = builtins.match "nats-py>=([0-9.]+),<([0-9.]+)" natsRequirement;
  natsVersion = python3Packages.nats-py.version or "0";
  natsFits = lib.versionAtLeast natsVersion (lib.head natsBounds) && lib.versionOlder natsVersion (lib.last natsBounds);
  hasNats =
    if withNats == null then
      natsFits
    else
      withNats && (natsFits || throw "xmsg's `withNats` needs ${natsRequirement}, which this nixpkgs does not have.");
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
  dependencies = packages (project.dependencies ++ lib.optional hasNats natsRequirement);
  passthru.withNats = hasNats;

  # The usual wrapper would put this Python on the PATH of every agent that xmsg runs. So the script only learns where
  # its packages are, and -I keeps a dev shell's PYTHONPATH out. Nor does a shell that lists xmsg get its Python.
  dontWrapPythonPrograms = true;
  postFixup = ''
    buildPythonPath "$out"
    patchPythonScript "$out/bin/xmsg"
    sed -i '1s/$/ -I/' "$out/bin/xmsg"
    rm "$out/nix-support/propagated-build-inputs"
  '';

  # xmsg loads most libraries only when it needs them, so each is named by a module that does.
  pythonImportsCheck = [
    "xmsg.api.sdk"
    "xmsg.cli.main"
    "xmsg.daemon"
    "xmsg.federation.keys"
    "xmsg.federation.links.https"
    "xmsg.install"
  ]
  ++ lib.optional hasNats "xmsg.federation.links.nats";

  meta = {
    inherit (project) description;
    license = lib.licenses.mit;
    mainProgram = "xmsg";
    platforms = lib.platforms.linux ++ lib.platforms.darwin;
  };
}
