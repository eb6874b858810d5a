# The built package wires up every harness, starts its daemon on demand and passes a message.
{ lib, runCommand, xmsg }:
runCommand "xmsg-smoke" { } ''
  export HOME=$PWD XMSG_SYSTEM_CONFIG=$PWD/none PATH=${xmsg}/bin:$PATH
  xmsg install ${toString (lib.attrNames (import ./harnesses.nix lib).descriptions)}
  printf 'notify = false\n' > config.toml
  export XMSG_CONFIG=$PWD/config.toml

  xmsg send user "hello from the store" --from smoke
  xmsg inbox --json | grep "hello from the store"
  xmsg doctor
  xmsg shutdown
  touch $out
''
