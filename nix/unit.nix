# The systemd user units, shared by both modules. They have one name, so a user's own shadows the machine's.
#
# The service has no sandboxing directives. In a user unit, those that use a namespace (PrivateTmp, ProtectSystem and
# the like) hide other processes' files under /proc and Codex's socket in /tmp, and so end discovery. The rest
# (NoNewPrivileges, SystemCallFilter and the like) would pass to each agent that xmsg starts, and break its own sandbox.
{ pkgs, command }:
{
  description = "Messages between coding-agent sessions";

  service = {
    ExecStart = "${command} serve";
    Restart = "on-failure";
    RestartSec = 1;
    KillMode = "process"; # agents that xmsg started outlive it
  };

  socket = {
    SocketMode = "0600";
    DirectoryMode = "0700";
  };
  socketPath = "%t/xmsg/agent.sock";

  # Where the daemon looks for tmux, git, systemd-run and the harnesses. Each gets "/bin" added.
  prefixes = { home, user }: [
    "${home}/.local"
    "${home}/.nix-profile"
    "/run/wrappers"
    "/etc/profiles/per-user/${user}"
    "/run/current-system/sw"
  ];

  # For a system that has neither tmux nor notify-send. They come last, as the user's own tmux must match their server.
  fallbacks = [ pkgs.tmux ] ++ pkgs.lib.optional pkgs.stdenv.hostPlatform.isLinux pkgs.libnotify;
}
