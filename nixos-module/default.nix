# services.xmsg: the daemon as a systemd user unit. Each user then runs `xmsg install`, or uses the Home Manager module.
{ config, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;

  cfg = config.services.xmsg;
  settings = import ../nix/settings.nix { inherit lib pkgs; } "services.xmsg" cfg;
  unit = import ../nix/unit.nix {
    inherit pkgs;
    command = lib.getExe cfg.package;
  };

  usersWho = holds: lib.attrNames (lib.filterAttrs (_: holds) config.users.users);
  ordinaryUsers = usersWho (user: user.isNormalUser);
  served = if cfg.users == [ ] then ordinaryUsers else lib.unique cfg.users;

  # To systemd, "@system" is a uid under 1000. GDM's greeters have higher ones, and a user manager each.
  # Naming those who get no daemon leaves one for users from a directory service.
  notPeople = [ "@system" ] ++ usersWho (user: !user.isNormalUser && user.uid != null && user.uid >= 1000);

  common = {
    inherit (unit) description;
    # All conditions must hold, but of those with a "|", only one.
    unitConfig.ConditionUser =
      if cfg.users == [ ] then map (name: "!${name}") notPeople else map (name: "|${name}") cfg.users;
  };

  inherit (cfg.settings.federation) listen;
  port = lib.toInt (lib.head (builtins.match ".*:([0-9]+)" listen));
  listensOutside = listen != null && builtins.match "(localhost|127[.][0-9.]+|[[]::1]):.*" listen == null;
in
{
  options.services.xmsg = {
    enable = lib.mkEnableOption "xmsg, which passes messages between a user's coding-agent sessions";

    package = mkOption {
      type = types.package;
      default = pkgs.callPackage ../nix/package.nix { };
      defaultText = lib.literalMD "xmsg, built with your nixpkgs";
      example = lib.literalExpression "inputs.xmsg.packages.x86_64-linux.default";
      description = "The xmsg package.";
    };

    users = mkOption {
      type = types.listOf types.nonEmptyStr;
      default = [ ];
      example = [ "builder" ];
      description = "The users to run a daemon for. Empty means every ordinary user.";
    };

    settings = settings.option;

    openFirewall = mkOption {
      type = types.bool;
      default = false;
      example = true;
      description = "Whether to open the TCP port of `settings.federation.listen`.";
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = settings.assertions ++ [
      {
        assertion = cfg.openFirewall -> listensOutside;
        message = ''
          `services.xmsg.openFirewall` has no port to open. Set `services.xmsg.settings.federation.listen` to an address
          that other machines can reach, such as "0.0.0.0:7777".
        '';
      }
      {
        assertion = listen != null -> lib.length served <= 1;
        message = ''
          The daemons of ${lib.concatStringsSep ", " served} cannot share `services.xmsg.settings.federation.listen`.
          Set `services.xmsg.users` to one of them, or give each a port in their own settings.
        '';
      }
    ];

    # Not an assertion: a user may come from a directory service.
    warnings = map (name: "`services.xmsg.users` names ${name}, who is not in `users.users`.") (
      lib.filter (name: !config.users.users ? ${name}) cfg.users
    );

    environment = {
      systemPackages = [ cfg.package ];
      etc."xmsg/config.toml" = lib.mkIf settings.any { source = settings.file; };
    };

    networking.firewall.allowedTCPPorts = lib.optional (cfg.openFirewall && listensOutside) port;

    systemd.user = {
      sockets.xmsg = common // {
        wantedBy = [ "sockets.target" ];
        listenStreams = [ unit.socketPath ];
        socketConfig = unit.socket;
      };

      services.xmsg = common // {
        wantedBy = [ "default.target" ];
        requires = [ "xmsg.socket" ];
        after = [ "xmsg.socket" ];
        restartTriggers = [ settings.file ];
        stopIfChanged = false; # if stopped before the reload, an open session would start the old one again
        path = unit.prefixes { home = "%h"; user = "%u"; } ++ unit.fallbacks;
        serviceConfig = unit.service;
      };
    };
  };
}
