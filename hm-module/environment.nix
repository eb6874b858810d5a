# The session's variables that move xmsg's or a harness's files. Neither a service nor an activation script is given
# the session's environment, so these are handed to both.
{ config, lib }:
let
  inherit (import ../nix/harnesses.nix lib) descriptions;

  names =
    [ "XDG_CONFIG_HOME" "XDG_STATE_HOME" "XMSG_CONFIG" "XMSG_SESSIONS_DIR" "XMSG_SOCKET" "XMSG_STATE_DIR" ]
    ++ builtins.catAttrs "variable" (lib.attrValues descriptions);

  # A shell would expand these.
  known = {
    HOME = config.home.homeDirectory;
    XDG_CONFIG_HOME = config.xdg.configHome;
    XDG_DATA_HOME = config.xdg.dataHome;
    XDG_STATE_HOME = config.xdg.stateHome;
  };
  expand =
    value:
    lib.replaceStrings
      (lib.concatMap (name: [ ("$" + name) "\${${name}}" ]) (lib.attrNames known))
      (lib.concatMap (folder: [ (toString folder) (toString folder) ]) (lib.attrValues known))
      (toString value);
  isPlainPath = value: builtins.match "/[^$]*" value != null;

  isSet = name: (config.home.sessionVariables.${name} or null) != null;
  variables = lib.genAttrs (lib.filter isSet names) (name: expand config.home.sessionVariables.${name});
in
{
  inherit variables;

  path = lib.filter isPlainPath (map expand (config.home.sessionPath or [ ]));

  assertions = lib.mapAttrsToList (name: value: {
    assertion = isPlainPath value;
    message = ''
      xmsg's service needs `home.sessionVariables.${name}`, but cannot work out "${value}". Set it to an absolute path.
    '';
  }) variables;
}
