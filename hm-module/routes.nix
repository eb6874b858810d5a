# Decides how each of a harness's pieces gets into place. There are two routes:
#
#   the harness's own module   if that already writes the piece's file, which is then a read-only link
#   `xmsg install`             otherwise, at activation, so that a file the harness writes to stays writable
{ config, options, lib }:
let
  inherit (import ../nix/harnesses.nix lib) descriptions;
  inherit (import ./environment.nix { inherit config lib; }) variables;

  # The configuration as it would be without any piece. Asking `config` what the user has set would be circular.
  supposing = module: (config._module.args.extendModules { modules = [ noPieces module ]; }).config;
  noPieces.programs.xmsg.harnesses = lib.mapAttrs (_: harness: {
    skip = lib.mkForce (lib.attrNames harness.pieces);
  }) descriptions;
  without = supposing { };

  inHome =
    path: lib.foldl' (rest: prefix: lib.removePrefix prefix rest) path [ "${config.home.homeDirectory}/" "/" "./" ];
  followingXdg =
    folder:
    if lib.hasPrefix ".config/" folder then
      (variables.XDG_CONFIG_HOME or ".config") + lib.removePrefix ".config" folder
    else
      folder;
  covers = path: file: inHome file.target == path || !file.recursive && lib.hasPrefix "${inHome file.target}/" path;
  leadsOutOfStore = file: lib.hasPrefix "ln -s " (file.source.buildCommand or ""); # as mkOutOfStoreSymlink does
  isReadOnlyIn =
    { home, ... }:
    path: lib.any (file: file.enable && covers path file && !leadsOutOfStore file) (lib.attrValues home.file);

  # Lists are joined, except within xmsg's own entry. Where the user has set a value, it stays.
  merge =
    theirs: ours:
    if theirs == null then
      ours
    else if lib.isAttrs theirs && lib.isAttrs ours then
      theirs // lib.mapAttrs (key: (if key == "xmsg" then overlay else merge) (theirs.${key} or null)) ours
    else if lib.isList theirs && lib.isList ours then
      theirs ++ lib.filter (item: !lib.elem item theirs) ours
    else
      theirs;
  overlay = theirs: ours: if theirs == null then ours else lib.recursiveUpdate ours theirs;
  hasKeysOf =
    ours: theirs:
    lib.isAttrs ours -> lib.all (key: theirs ? ${key} && hasKeysOf ours.${key} theirs.${key}) (lib.attrNames ours);
in
name: harness:
let
  cfg = config.programs.xmsg.harnesses.${name};
  module = harness.module or "";
  theirs = without.programs.${module};
  withoutModule = supposing { programs.${module}.enable = lib.mkForce false; };

  folderOf = piece: variables.${harness.variable or ""} or (followingXdg (piece.folder or harness.folder));
  pathOf = piece: inHome "${folderOf piece}/${piece.file}";
  placesOf = piece: content: map (path: lib.setAttrByPath path content) piece.options;
  optionsOf = piece: lib.concatMap lib.attrNames (placesOf piece piece.content);

  # Setting an option that this release of Home Manager lacks is an error, even under `mkIf false`.
  isDeclared = option: options.programs ? ${module}.${option};
  routable = lib.filterAttrs (_: piece: piece ? options && lib.all isDeclared (optionsOf piece)) harness.pieces;

  moduleTakes =
    piece:
    if piece.plugin or false then
      theirs.package != null # some releases load the plugin by wrapping the package
    else
      isReadOnlyIn without (pathOf piece) && !isReadOnlyIn withoutModule (pathOf piece);
  throughModule = lib.filterAttrs (_: piece: cfg.enable && config.programs.${module}.enable && moduleTakes piece) (
    removeAttrs routable cfg.skip
  );
  throughInstaller = removeAttrs harness.pieces (cfg.skip ++ lib.attrNames throughModule);

  # Of several places, one that the user fills would hide the others.
  choose = places: lib.findFirst (place: hasKeysOf place theirs) (lib.last places) places;
  placed = lib.mapAttrsToList (pieceName: piece: choose (placesOf piece cfg.pieces.${pieceName})) throughModule;

  # The user's own value is part of the definition, so that none of it is lost to mkDefault and no piece to mkForce.
  define =
    option:
    let
      parts = builtins.catAttrs option placed;
    in
    lib.mkIf (parts != [ ]) (lib.mkOverride 40 (lib.foldl' merge theirs.${option} parts));
in
{
  folder = pathOf { file = ""; };

  programs = lib.optionalAttrs (routable != { }) {
    ${module} = lib.genAttrs (lib.concatMap optionsOf (lib.attrValues routable)) define;
  };

  installerSkips = lib.attrNames (removeAttrs harness.pieces (lib.attrNames throughInstaller));

  linked = lib.attrNames (lib.filterAttrs (_: piece: isReadOnlyIn config (pathOf piece)) harness.pieces);

  assertions = lib.mapAttrsToList (pieceName: piece: {
    assertion = !isReadOnlyIn config (pathOf piece);
    message = ''
      Your configuration makes ~/${pathOf piece} read-only, so xmsg cannot add its ${pieceName} there.
      Add "${pieceName}" to `programs.xmsg.harnesses.${name}.skip`, and put
      `config.programs.xmsg.harnesses.${name}.pieces.${pieceName}` into that file yourself.
    '';
  }) throughInstaller;
}
