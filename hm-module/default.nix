# programs.xmsg: the package, its settings and its service. harnesses.nix wires up the harnesses.
{ config, lib, pkgs, ... }:
let
  cfg = config.programs.xmsg;
  home = config.home.homeDirectory;
  command = lib.getExe cfg.package;
  environment = import ./environment.nix { inherit config lib; };
  inherit (environment) variables;
  settings = import ../nix/settings.nix { inherit lib pkgs; } "programs.xmsg" cfg;
  unit = import ../nix/unit.nix { inherit pkgs command; };

  enabledHarnesses = lib.attrNames (lib.filterAttrs (_: harness: harness.enable) cfg.harnesses);

  configHome =
    if pkgs.stdenv.hostPlatform.isDarwin then "${home}/Library/Application Support" else config.xdg.configHome;
  configFile = variables.XMSG_CONFIG or "${variables.XDG_CONFIG_HOME or configHome}/xmsg/config.toml";

  prefixes =
    [ config.home.profileDirectory ]
    ++ unit.prefixes { inherit home; user = config.home.username; }
    ++ [ "/opt/homebrew" "/usr/local" "/usr" "" ]
    ++ unit.fallbacks;
  serviceVariables = variables // {
    PATH = lib.concatStringsSep ":" (environment.path ++ lib.unique (map (prefix: "${prefix}/bin") prefixes));
  };
  assignment = name: value: builtins.toJSON "${name}=${lib.replaceStrings [ "%" ] [ "%%" ] value}";
in
{
  imports = [ ./harnesses.nix ];

  options.programs.xmsg = {
    enable = lib.mkOption {
      type = lib.types.bool;
      default = enabledHarnesses != [ ];
      defaultText = lib.literalMD "whether any of `programs.xmsg.harnesses` is enabled";
      example = true;
      description = "Whether to install xmsg, which passes messages between coding-agent sessions.";
    };

    package = lib.mkOption {
      type = lib.types.package;
      default = pkgs.callPackage ../nix/package.nix { };
      defaultText = lib.literalMD "xmsg, built with your nixpkgs";
      example = lib.literalExpression "inputs.xmsg.packages.x86_64-linux.default";
      description = "The xmsg package.";
    };

    settings = settings.option;

    service.enable = lib.mkOption {
      type = lib.types.bool;
      default = true;
      example = false;
      description = "Whether to run the daemon under systemd or launchd. Otherwise its first client starts it.";
    };
  };

  config = lib.mkMerge [
    {
      assertions = map (name: {
        assertion = cfg.enable;
        message = ''
          `programs.xmsg.harnesses.${name}.enable` needs xmsg itself. Remove `programs.xmsg.enable = false`, or switch
          the harness off too.
        '';
      }) enabledHarnesses;
    }

    (lib.mkIf cfg.enable {
      assertions = settings.assertions ++ environment.assertions;
      home.packages = [ cfg.package ];
      home.file = lib.optionalAttrs settings.any { ${lib.removePrefix "${home}/" configFile}.source = settings.file; };
    })

    # Home Manager applies each of these only on its own platform.
    (lib.mkIf (cfg.enable && cfg.service.enable) {
      systemd.user.sockets.xmsg = {
        Unit.Description = unit.description;
        Socket = unit.socket // { ListenStream = variables.XMSG_SOCKET or unit.socketPath; };
        Install.WantedBy = [ "sockets.target" ];
      };

      systemd.user.services.xmsg = {
        Unit = {
          Description = unit.description;
          Requires = [ "xmsg.socket" ];
          After = [ "xmsg.socket" ];
          X-Restart-Triggers = [ "${settings.file}" ];
          X-SwitchMethod = "restart"; # if stopped before the reload, an open session would start the old one again
        };
        Service = unit.service // {
          Environment = lib.mapAttrsToList assignment serviceVariables;
        };
        Install.WantedBy = [ "default.target" ];
      };

      launchd.agents.xmsg = {
        enable = true;
        config = {
          ProgramArguments = [ command "serve" "--replace" ]; # a client may have started one meanwhile
          EnvironmentVariables = serviceVariables;
          RunAtLoad = true;
          KeepAlive.SuccessfulExit = false;
          AbandonProcessGroup = true; # agents that xmsg started outlive it
          ProcessType = "Interactive"; # or launchd throttles it, and them
          StandardErrorPath = "${home}/Library/Logs/xmsg.log";
        };
      };
    })
  ];
}
