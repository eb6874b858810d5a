# A stand-in for nixpkgs whose builders use the host's tools. ../make-nixpkgs lays ./host.json beside this file.
# A name that is not here fails the evaluation.
{ system ? "x86_64-linux", overlays ? [ ], ... }:
let
  lib = import ./lib;
  host = lib.importJSON ./host.json;

  runCommand = name: env: buildCommand:
    derivation (removeAttrs env [ "meta" ] // {
      inherit name buildCommand;
      inherit (host) system; # a darwin evaluation is still realised on this host
      builder = "/bin/bash";
      PATH = "/usr/bin:/bin";
      passAsFile = env.passAsFile or [ ] ++ [ "buildCommand" ];
      args = [ "-ec" "set -o pipefail; source $buildCommandPath" ];
    }) // { meta = env.meta or { }; };

  write = mode: name: text: runCommand name { inherit text; passAsFile = [ "text" ]; } "install -m${mode} $textPath $out";
  hosted = name: runCommand name { } "mkdir $out; ln -s /usr/bin $out/bin";

  format = scalars: convert: _: rec {
    type = with lib.types; oneOf (scalars ++ [ bool int float str path (attrsOf type) (listOf type) ]);
    generate = name: value: runCommand name { value = builtins.toJSON value; passAsFile = [ "value" ]; }
      "${host.python} -c 'import json, sys, tomlkit; print(${convert}(json.load(sys.stdin)))' < $valuePath > $out";
  };

  buildPythonApplication = args:
    let names = packages: toString (map (package: package.pname) packages); in
    runCommand "${args.pname}-${args.version}" {
      inherit (args) src version meta;
      buildSystem = names args.build-system;
      dependencies = names args.dependencies;
      broken = args.broken or ""; # a test's own: a dependency that is to be there in name only
      importsCheck = toString args.pythonImportsCheck;
    } ''
      export deps=$out/deps
      ${host.python} ${./build_python.py}
      source ${./wrap.sh}
      ${lib.optionalString (!args.dontWrapPythonPrograms or false) "wrapPythonPrograms"}
      ${args.postFixup or ""}
    '' // args.passthru or { };

  base = pkgs: lib.genAttrs [ "deadnix" "git" "libnotify" "python3" "statix" "tmux" ] hosted // {
    inherit lib runCommand;
    callPackage = lib.callPackageWith pkgs;
    stdenv.hostPlatform = lib.systems.elaborate system;
    writeText = write "644";
    writeShellScript = name: text: write "755" name "#!/bin/bash\n${text}";
    mkShell = { packages }: runCommand "nix-shell" { inherit packages; } "touch $out";
    formats = { json = format [ (lib.types.enum [ null ]) ] "json.dumps"; toml = format [ ] "tomlkit.dumps"; };
    python3Packages = lib.mapAttrs (pname: version: { inherit pname version; }) host.pythonPackages // { inherit buildPythonApplication; };
  };
in
lib.fix (lib.foldl' (f: overlay: lib.extends overlay f) base overlays)
