{
  description = "Messages between the coding-agent sessions you already run";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs =
    { self, nixpkgs }:
    let
      inherit (nixpkgs) lib;
      systems = [ "x86_64-linux" "aarch64-linux" "aarch64-darwin" ];
      eachSystem = f: lib.genAttrs systems (system: f nixpkgs.legacyPackages.${system} self.packages.${system}.default);
    in
    {
      packages = eachSystem (pkgs: _: { default = pkgs.callPackage ./nix/package.nix { }; });

      apps = eachSystem (
        pkgs: xmsg: {
          default = {
            type = "app";
            program = "${pkgs.writeShellScript "xmsg-serve" ''exec ${lib.getExe xmsg} serve "$@"''}";
            meta.description = "Run the xmsg daemon in the foreground";
          };
        }
      );

      overlays.default = final: _: { xmsg = final.callPackage ./nix/package.nix { }; };

      homeModules.default = ./hm-module;
      homeManagerModules = self.homeModules;
      nixosModules.default = ./nixos-module;

      # scripts/xmsg and scripts/test make the Python environment; this has the programs they call.
      devShells = eachSystem (
        pkgs: _: {
          default = pkgs.mkShell { packages = with pkgs; [ python3 git tmux statix deadnix ]; };
        }
      );

      checks = eachSystem (
        pkgs: xmsg: {
          package = xmsg;
          smoke = pkgs.callPackage ./nix/smoke.nix { inherit xmsg; };
        }
      );
    };
}
