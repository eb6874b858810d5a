# programs.xmsg.harnesses: each harness's pieces, put in place while it is enabled and taken back afterwards.
{ config, options, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  inherit (import ../nix/harnesses.nix lib) descriptions render;
  inherit (import ./environment.nix { inherit config lib; }) variables;
  routes = lib.mapAttrs (import ./routes.nix { inherit config options lib; }) descriptions;

  cfg = config.programs.xmsg;
  command = lib.getExe cfg.package;

  harnessOptions = name: harness: {
    enable = lib.mkEnableOption "xmsg in ${harness.title}";
    replyOnly = mkOption {
      type = types.bool;
      default = false;
      example = true;
      description = "Whether ${harness.title} may only answer messages, and not send its own.";
    };
    skip = mkOption {
      type = types.listOf (types.enum (lib.attrNames harness.pieces));
      default = [ ];
      example = [ "skill" ];
      description = "Pieces to leave out, or to put in place yourself.";
    };
    pieces = mkOption {
      type = types.attrsOf types.anything;
      readOnly = true;
      default = lib.mapAttrs (_: render { inherit command; inherit (cfg.harnesses.${name}) replyOnly; }) harness.pieces;
      defaultText = lib.literalMD "what `xmsg install ${name}` adds";
      description = "The content of each piece, for merging into a file that you write yourself.";
    };
  };

  exports = lib.mapAttrsToList (key: value: "export ${key}=${lib.escapeShellArg value}\n") variables;
  script =
    action: arguments:
    pkgs.writeShellScript "xmsg-${action}" ''
      ${lib.concatStrings exports}exec ${command} ${action} ${lib.escapeShellArgs arguments}
    '';

  tooOld =
    harness:
    let
      module = config.programs.${harness.module or ""} or { };
      # A harness that names its packages shares its module with another, whose package the module may hold.
      isFromModule = !harness ? packages && module.enable or false && module.package != null;
      names = harness.packages or [ harness.module or null ];
      packages =
        lib.optional isFromModule module.package
        ++ lib.filter (package: lib.elem (package.pname or "") names) config.home.packages;
      isOld = version: lib.versionOlder version (harness.min_version or version);
    in
    map (version: ''
      xmsg needs ${harness.title} ${harness.min_version} or later, and your configuration installs ${version}.
      Take it from a newer nixpkgs.
    '') (lib.filter isOld (lib.unique (builtins.catAttrs "version" packages)));

  enabled = lib.mapAttrsToList (name: route: {
    inherit (route) assertions;
    # Moving the harness's folder changes this, and so cleans the old one.
    id = "${name}-${builtins.substring 0 8 (builtins.hashString "sha256" route.folder)}";
    install = script "install" (
      [ name "--command" command (if cfg.harnesses.${name}.replyOnly then "--reply-only" else "--no-reply-only") ]
      ++ lib.concatMap (piece: [ "--skip" piece ]) route.installerSkips
    );
    uninstall = script "uninstall" [ name ];
    vacate = lib.optional (route.linked != [ ]) (script "vacate" ([ name ] ++ route.linked));
    warnings = tooOld descriptions.${name};
  }) (lib.filterAttrs (name: _: cfg.harnesses.${name}.enable) routes);

  uninstallers = ".local/share/xmsg/uninstall";
  orWarn = ''|| warnEcho "xmsg could not do it all; see above."'';
  runAll = lib.concatMapStrings (it: "run ${it} ${orWarn}\n");
in
{
  options.programs.xmsg.harnesses = lib.mapAttrs harnessOptions descriptions;

  config = {
    programs = lib.mkMerge (map (route: route.programs) (lib.attrValues routes));

    assertions = lib.concatMap (harness: harness.assertions) enabled;
    warnings = lib.concatMap (harness: harness.warnings) enabled;

    # Each generation carries what undoes it, so the next can do without the package.
    home.file = lib.mkMerge (map (it: { "${uninstallers}/${it.id}".source = it.uninstall; }) enabled);

    home.activation = {
      # A file that only xmsg wrote must not stop the link that now takes its place, so this cannot wait for the checks.
      xmsgVacate = lib.hm.dag.entryBefore [ "checkLinkTargets" ] (runAll (lib.concatMap (it: it.vacate) enabled));

      xmsgUninstall = lib.hm.dag.entryBetween [ "linkGeneration" ] [ "writeBoundary" ] ''
        for xmsgScript in "$HOME"/${uninstallers}/*; do
          if [[ -x $xmsgScript && " ${toString (map (it: it.id) enabled)} " != *" ''${xmsgScript##*/} "* ]]; then
            run "$xmsgScript" ${orWarn}
          fi
        done
      '';

      # After the service's restart, as these replace an old daemon that is still there.
      xmsgInstall = lib.mkIf cfg.enable (
        lib.hm.dag.entryAfter [ "linkGeneration" "reloadSystemd" "setupLaunchAgents" ] (
          runAll (if enabled == [ ] then [ (script "refresh" [ ]) ] else map (it: it.install) enabled)
        )
      );
    };
  };
}
