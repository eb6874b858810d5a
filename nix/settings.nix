# The `settings` option of both modules: config.toml, typed. docs/settings.md has each default.
{ lib, pkgs }:
module: cfg:
let
  inherit (lib) mkOption types;

  at = "${module}.settings";

  setting =
    type: example: description:
    mkOption {
      type = types.nullOr type;
      default = null;
      inherit example description;
    };
  count = setting types.ints.unsigned;
  flag = setting types.bool;
  secret = setting (types.strMatching "~?/.+"); # a string, since Nix would copy a path into the store
  strings = types.listOf types.nonEmptyStr;
  duration = types.either types.ints.positive (types.strMatching "[0-9]+([.][0-9]+)?[smhdw]?");
  nodeName = types.strMatching "[A-Za-z0-9][A-Za-z0-9._-]*";
  hostAndPort = types.strMatching ".*:[0-9]+";

  peer = types.submodule {
    options = {
      card = setting types.nonEmptyStr "xmsg1/desk/…" "The line that `xmsg peer card` prints there. It holds no secret.";
      via = setting types.nonEmptyStr "ssh desk" "In place of a card: the command that leads there.";
      name = setting nodeName "desk" "What to call a peer that has a `via`.";
      own = flag true "Whether it is another machine of yours.";
      allow = setting (types.listOf (types.enum [ "list" "knock" "send" "reply" "urgent" ])) [ "reply" ] "What it may do.";
    };
  };

  options = {
    enabled = flag false "Whether messages pass at all.";
    autostart = flag false "Whether a client that finds no daemon starts one.";
    receive = setting (types.attrsOf types.bool) { codex = false; } "Whether each harness's sessions take mail.";
    open = setting (types.attrsOf types.bool) { pi = true; } "Whether each harness's sessions take mail from agents with less access.";
    node = setting nodeName "laptop" "This machine's name in addresses.";
    passes = count 20 "How often agents may pass a message on before you type again; 0 is no limit.";
    send_as_me = flag true "Whether an agent's text arrives as your own words. Read the manual's warning first.";
    reply_ttl = setting duration "2d" "How long mail waits and records are kept.";
    blocked_after = setting duration "2m" "How long a receiver may be blocked before you and its askers are told.";
    allow_urgent = flag false "Whether a message may join a running turn.";
    keep_text = flag true "Whether delivered text stays in the database.";
    notify = flag false "Whether mail for you raises a desktop notification.";
    notify_command = setting strings [ "curl" "--data-binary" "@-" "https://ntfy.example.org/agents" ] "What runs for each new thing that needs you.";
    reserved_tags = setting strings [ "[Operator]" ] "What no message may start with.";
    max_text_bytes = setting (types.ints.between 1 (1024 * 1024)) 65536 "The size of the largest message.";
    max_queue = count 100 "How many messages may wait for one recipient; 0 is no limit.";
    sends_per_minute = count 60 "How many messages one sender may send in a minute; 0 is no limit.";
    sessions_dir = setting strings [ "~/.claude-work/sessions" ] "Claude Code's session registries.";

    start = {
      limit = count 2 "How many sessions that agents started may run at once.";
      command = setting (types.attrsOf (types.either types.str strings)) {
        claude = "claude --model opus";
      } "The command that starts each harness.";
    };

    consult = {
      enabled = flag false "Whether xmsg may start read-only consultants.";
      deadline = setting duration "1h" "How long a consultant may take over one message.";
      command = setting (types.attrsOf (types.either types.str strings)) {
        qwen = "qwen --approval-mode plan --safe-mode";
      } "More programs to consult. Each reads the question on standard input, and prints its answer.";
    };

    terminal.tiocsti = flag true "Whether xmsg may type into a terminal with TIOCSTI.";

    federation = {
      listen = setting hostAndPort "0.0.0.0:7777" "Where other machines connect to this one.";
      address = setting hostAndPort "laptop.example.org:7777" "The address on this machine's card, if not `listen`.";
      nats = setting (types.strMatching "(nats|tls|wss?)://.+") "tls://example.org:4222" "A NATS server to carry mail.";
      nats_secret_file = secret "/run/secrets/xmsg-nats" "The file with the NATS server's token, or USER:PASSWORD.";
      key_file = secret "/run/secrets/xmsg-key" "The file with this node's private key.";
      peers = setting (types.listOf peer) [ { card = "…"; own = true; } ] "The machines to trust.";
    };
  };

  # TOML has no null, and a key that is left out keeps xmsg's default or the machine's setting.
  prune =
    value:
    if lib.isAttrs value then
      lib.filterAttrs (_: part: part != null && part != { }) (lib.mapAttrs (_: prune) value)
    else if lib.isList value then
      map prune value
    else
      value;
  chosen = prune cfg.settings;
  federation = chosen.federation or { };
in
{
  option = mkOption {
    type = types.submodule { inherit options; };
    default = { };
    example = { passes = 20; receive.codex = false; };
    description = "xmsg's settings. They go into the Nix store, which every user can read.";
  };

  any = chosen != { };
  file = (pkgs.formats.toml { }).generate "xmsg-config.toml" chosen;

  assertions =
    map (key: {
      assertion = !lib.hasPrefix builtins.storeDir (federation.${key} or "");
      message = ''
        `${at}.federation.${key}` is in the Nix store, where every user can read it.
        Set it to a path such as "${options.federation.${key}.example}".
      '';
    }) [ "key_file" "nats_secret_file" ]
    ++ map (entry: {
      assertion = if entry ? via then entry ? name && !entry ? card else entry ? card && !entry ? name;
      message = "Give each of `${at}.federation.peers` either a `card`, or a `via` and a `name`.";
    }) (federation.peers or [ ])
    ++ lib.optional (federation ? nats) {
      assertion = cfg.package.withNats or true;
      message = ''
        `${at}.federation.nats` is set, but `${module}.package` has no NATS: it was switched off, or your nixpkgs has no
        nats-py that xmsg works with. Take the package from xmsg's flake.
      '';
    }
    ++ lib.optional (federation ? nats) {
      assertion = builtins.match ".*@.*" federation.nats == null;
      message = ''
        `${at}.federation.nats` holds a password or token, which every user could read in the Nix store.
        Put that in a file, and set `${at}.federation.nats_secret_file`.
      '';
    };
}
