# Evaluates a module of the flake against a small model of Home Manager or NixOS, and builds the merged configuration
# into a JSON file. An option that is missing from the model is an error.
{ project, nixpkgs, kind, system, configuration }: # `configuration` is the user's module, as Nix source
let
  callFlake = folder: inputs:
    let self = (import (folder + "/flake.nix")).outputs (inputs // { inherit self; }); in self;
  standin = callFlake (/. + nixpkgs) { };
  flake = callFlake (/. + project) { nixpkgs = standin; };
  pkgs = standin.legacyPackages.${system};
  inherit (pkgs) lib;
  inherit (lib) types;

  option = type: default: lib.mkOption { inherit type default; };
  json = option (pkgs.formats.json { }).type { };
  flag = option types.bool false;
  list = type: option (types.listOf type) [ ];
  named = options: option (types.attrsOf (types.submodule { inherit options; })) { };

  home = { config, ... }:
    let
      inherit (config.home) homeDirectory;
      inherit (config.programs) claude-code codex antigravity-cli opencode;
      harness = { enable = flag; package = option (types.nullOr types.package) pkgs.git; };
      file = { name, ... }: {
        options = {
          enable = option types.bool true;
          target = option types.str name // { apply = lib.removePrefix "${homeDirectory}/"; };
          source = lib.mkOption { type = types.path; };
          recursive = flag;
        };
      };
      # As in Home Manager, a harness's module writes a file only if it has something to put in it.
      writes = module: format: value: lib.mkIf (module.enable && value != { } && value != null) {
        source = (pkgs.formats.${format} { }).generate "generated" value;
      };
      claudePlugin = "${claude-code.configDir}/skills/claude-code-home-manager";
      # One module serves Antigravity and Gemini CLI, and writes the files of one of them.
      antigravity = antigravity-cli // { enable = antigravity-cli.enable && !antigravity-cli.useLegacyGeminiConfig; };
      gemini = antigravity-cli // { enable = antigravity-cli.enable && antigravity-cli.useLegacyGeminiConfig; };
      googleServers = lib.optionalAttrs (antigravity-cli.mcpServers != { }) { inherit (antigravity-cli) mcpServers; };
      whenServers = value: lib.optionalAttrs (claude-code.mcpServers != { }) value;
    in
    {
      imports = [ flake.homeModules.default ];

      options = {
        programs = {
          claude-code = harness // { settings = json; mcpServers = json; configDir = option types.str "${homeDirectory}/.claude"; };
          codex = harness // { settings = option (types.nullOr (pkgs.formats.toml { }).type) { }; };
          antigravity-cli = harness // {
            settings = json;
            mcpServers = json;
            permissions = json // { default = null; };
            useLegacyGeminiConfig = flag;
          };
          opencode = harness // { tui = json; };
          pi-coding-agent = harness;
          github-copilot-cli = harness;
        };
        home = {
          username = option types.str "tester";
          homeDirectory = option types.path "/home/tester";
          profileDirectory = option types.path "${homeDirectory}/.nix-profile";
          packages = list types.package;
          sessionPath = list types.str;
          sessionVariables = json;
          file = option (types.attrsOf (types.submodule file)) { };
          activation = named { before = list types.str; after = list types.str; data = lib.mkOption { type = types.str; }; };
        };
        xdg = lib.mapAttrs (_: folder: option types.path "${homeDirectory}/${folder}") {
          configHome = ".config";
          dataHome = ".local/share";
          stateHome = ".local/state";
        };
        systemd.user = { services = json; sockets = json; };
        launchd.agents = named { enable = flag; config = json; };
      };

      config.home = {
        sessionVariables.CLAUDE_CONFIG_DIR = lib.mkIf (claude-code.configDir != "${homeDirectory}/.claude") claude-code.configDir;
        file = {
          "${claude-code.configDir}/settings.json" = writes claude-code "json" claude-code.settings;
          "${claudePlugin}/.claude-plugin/plugin.json" = writes claude-code "json" (whenServers { name = "hm"; });
          "${claudePlugin}/.mcp.json" = writes claude-code "json" (whenServers { inherit (claude-code) mcpServers; });
          ".codex/config.toml" = writes codex "toml" codex.settings;
          ".gemini/config/mcp_config.json" = writes antigravity "json" googleServers;
          ".gemini/settings.json" = writes gemini "json" (lib.recursiveUpdate gemini.settings googleServers);
          ".config/opencode/tui.json" = writes opencode "json" opencode.tui;
          ".gemini/antigravity-cli/settings.json" = writes antigravity "json" (lib.recursiveUpdate
            (lib.optionalAttrs (antigravity-cli.permissions != null) { inherit (antigravity-cli) permissions; })
            antigravity-cli.settings);
        };
      };
    };

  unit = { description = option types.str ""; unitConfig = json; }
    // lib.genAttrs [ "wantedBy" "requires" "after" ] (_: list types.str);

  nixos = {
    imports = [ flake.nixosModules.default ];

    options = {
      environment = {
        systemPackages = list types.package;
        etc = named { source = lib.mkOption { type = types.path; }; };
      };
      networking.firewall.allowedTCPPorts = list types.port;
      users.users = named { isNormalUser = flag; uid = option (types.nullOr types.int) null; };
      systemd.user = {
        services = named (unit // {
          serviceConfig = json;
          path = list (types.either types.package types.str);
          restartTriggers = list types.unspecified;
          stopIfChanged = option types.bool true;
        });
        sockets = named (unit // { socketConfig = json; listenStreams = list types.str; });
      };
    };
  };

  dag = rec {
    entryBetween = before: after: data: { inherit before after data; };
    entryAfter = entryBetween [ ];
    entryBefore = before: entryBetween before [ ];
  };

  inherit (lib.evalModules {
    specialArgs = { inherit pkgs; lib = lib // { hm = { inherit dag; }; }; };
    modules = [
      { options = { assertions = list types.unspecified; warnings = list types.str; }; }
      { inherit home nixos; }.${kind}
      (builtins.toFile "configuration.nix" "{ config, lib, pkgs, ... }: { ${configuration} }")
    ];
  }) config;
  failed = map (it: it.message) (lib.filter (it: !it.assertion) config.assertions);
in
if failed == [ ] then pkgs.writeText "config.json" (builtins.toJSON (removeAttrs config [ "assertions" ]))
else throw "Failed assertions: ${lib.concatStrings failed}"
