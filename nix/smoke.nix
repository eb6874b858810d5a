# The built package wires up every harness, starts its daemon on demand, passes a message over MCP and loads the NATS link.
{ lib, runCommand, xmsg }:
let
  rpc = message: builtins.toJSON (message // { jsonrpc = "2.0"; });
  handshake = { protocolVersion = "2025-06-18"; capabilities = { }; clientInfo = { name = "smoke"; version = "1"; }; };
  send = { name = "send"; arguments = { to = "user"; text = "hello from the store"; fyi = true; }; };
in
runCommand "xmsg-smoke" { } ''
  export HOME=$PWD XMSG_SYSTEM_CONFIG=$PWD/none PATH=${xmsg}/bin:$PATH
  xmsg install ${toString (lib.attrNames (import ./harnesses.nix lib).descriptions)}
  printf 'notify = false\n' > config.toml
  export XMSG_CONFIG=$PWD/config.toml

  coproc xmsg mcp --name smoke
  request() { echo "$1" >&"''${COPROC[1]}"; }
  answer() { read -r -t 120 line <&"''${COPROC[0]}"; echo "$line"; }
  request '${rpc { id = 1; method = "initialize"; params = handshake; }}'
  answer
  request '${rpc { method = "notifications/initialized"; }}'
  request '${rpc { id = 2; method = "tools/call"; params = send; }}'
  until [[ $line == *'"id":2'* || $line == *'"id": 2'* ]]; do answer; done
  kill "$COPROC_PID"
  xmsg inbox --json | grep "hello from the store"
  xmsg doctor

  ${lib.optionalString xmsg.withNats ''
    # A missing secret stops the link once it has loaded, and before it connects.
    printf '[federation]\nnats = "nats://localhost"\nnats_secret_file = "%s/none"\n' "$PWD" >> config.toml
    timeout 120 sh -c 'until xmsg peer list 2>&1 | grep "Cannot read $PWD/none"; do sleep 0.1; done'
  ''}
  xmsg shutdown
  touch $out
''
