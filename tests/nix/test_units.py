"""The units that each module generates, under a real `systemd --user`."""

import subprocess
from pathlib import Path

import pytest

from tests.nix.driver import RIG, evaluate, package, upgraded

pytestmark = pytest.mark.root

PRELUDE = """
set -eux
until_true() (set +x; for _ in $(seq 600); do "$@" && exit; sleep 0.1; done; false)
unit() { systemctl --user "$@"; }
main_pid() { unit show --value -p MainPID xmsg.service; }
answering_pid() { xmsg status --json | sed -E 's/.*"pid": ([0-9]+).*/\\1/'; }
is_served_by_the_unit() { [ "$(answering_pid)" = "$(main_pid)" ]; }
configure() { mkdir -p ~/.config/xmsg; printf '%s\\n' 'notify = false' "$@" > ~/.config/xmsg/config.toml; }
is_gone() { ! grep -qs '^State:.[^Z]' /proc/$1/status; }
until_true unit is-active default.target
"""

LIFE = """
configure 'autostart = false' "start.command.claude = '$HOME/agent'"
systemd-analyze verify --user --recursive-errors=no ~/.config/systemd/user/xmsg.service

: it starts at login, behind a private socket
until_true unit is-active xmsg.service
is_served_by_the_unit
[ "$(stat -c %a $XDG_RUNTIME_DIR/xmsg $XDG_RUNTIME_DIR/xmsg/agent.sock | xargs)" = "700 600" ]

: a connection starts it
unit stop xmsg.service
[ "$(main_pid)" = 0 ]
xmsg send user "sent before the crash" --from test
is_served_by_the_unit

: it comes back after a crash, unasked, and has lost nothing
crashed=$(main_pid)
kill -9 $crashed
has_restarted() { [ "$(main_pid)" != 0 ] && [ "$(main_pid)" != $crashed ]; }
until_true has_restarted
xmsg inbox | grep "sent before the crash"

: there is no second daemon
if xmsg serve 2> second.log; then false; fi
grep "$XDG_RUNTIME_DIR/xmsg/agent.sock" second.log
is_served_by_the_unit

: an agent that it started outlives it
printf '#!/bin/sh\\necho $$ > ~/agent.pid; echo "trust this folder?"; exec sleep 600\\n' > agent
chmod +x agent
xmsg start claude "a task"
unit restart xmsg.service
is_served_by_the_unit
if is_gone $(cat agent.pid); then false; fi

: a client starts the unit rather than a daemon of its own
configure
unit stop xmsg.socket xmsg.service
is_served_by_the_unit

: the unit takes over from a daemon that was started without it
unit stop xmsg.socket xmsg.service
unit reset-failed
configure 'autostart = false'
xmsg serve & stray=$!
until_true xmsg status
unit start xmsg.service
until_true is_gone $stray
until_true is_served_by_the_unit
"""

NOT_LISTED = """
configure
[ "$(answering_pid)" -gt 0 ]
[ "$(main_pid)" = 0 ]
"""


UPGRADE = """
configure
build() { xmsg status --json | sed -E 's/.*"build": "([^"]+)".*/\\1/'; }
old_build=$(build) old_pid=$(main_pid)

: a session is open, and waits for an answer
coproc session { xmsg mcp --name editor; }
request() { echo '{"jsonrpc": "2.0",' $1 '}' >&${session[1]}; }
answer() { read -r -t 110 line <&${session[0]}; [[ $line == *"$1"* ]]; }
request '"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25", "capabilities": {},
  "clientInfo": {"name": "test", "version": "0"}}'
answer serverInfo
request '"method": "notifications/initialized"'
request '"id": 2, "method": "tools/call", "params": {"name": "send",
  "arguments": {"to": "user", "text": "asked before", "wait": 110}}'
is_asked() { xmsg log | grep editor; }
until_true is_asked

: the new xmsg cannot displace the old unit, and says so
PATH=$NEW/bin:$PATH
if xmsg refresh 2> refresh.log; then false; fi
grep "If a service runs it" refresh.log
is_served_by_the_unit

: the switch
cp new/xmsg.service ~/.config/systemd/user
if grep -Ex 'X-SwitchMethod=restart|X-StopIfChanged=False' new/xmsg.service; then
  unit daemon-reload; unit restart xmsg.service
else
  unit stop xmsg.service; until_true unit is-active xmsg.service; unit daemon-reload; unit start xmsg.service
fi
[ "$(build)" != $old_build ]
is_gone $old_pid
is_served_by_the_unit
xmsg refresh | grep "No daemon runs other code"

: the session gets its answer
asked=$(xmsg inbox --json | grep "asked before" | sed -E 's/.*"message_id": "([^"]+)".*/\\1/')
xmsg reply $asked "answered after"
answer "answered after"
"""

TMUX = """
configure "start.command.claude = '$HOME/agent'"
printf '#!/bin/sh\\necho "trust this folder?"; exec sleep 600\\n' > agent
chmod +x agent
export TMUX_TMPDIR=$XDG_RUNTIME_DIR  # as `programs.tmux.enable` has it, for shells and not for services
tmux -f /dev/null new-session -d -s mine sleep 600
xmsg start claude "a task"
tmux list-sessions | grep ^xmsg-
"""


def from_home_manager(world, options=""):
    home = f'home.homeDirectory = "{world.home}";'
    units = evaluate("home", f"programs.xmsg = {{ enable = true; {options} }}; {home}")["systemd"]["user"]
    return {"xmsg.service": units["services"]["xmsg"], "xmsg.socket": units["sockets"]["xmsg"]}


def from_nixos(_world, options=""):
    units = evaluate("nixos", f"services.xmsg = {{ enable = true; {options} }};")["systemd"]["user"]
    service, socket = units["services"]["xmsg"], units["sockets"]["xmsg"]

    def common(unit):
        order = {"Description": unit["description"], "Requires": unit["requires"], "After": unit["after"]}
        return {"Unit": order | unit["unitConfig"], "Install": {"WantedBy": unit["wantedBy"]}}

    path = "PATH=" + ":".join(f"{prefix}/bin" for prefix in service["path"])
    added = {"Environment": path, "X-StopIfChanged": service["stopIfChanged"]}
    return {
        "xmsg.service": common(service) | {"Service": service["serviceConfig"] | added},
        "xmsg.socket": common(socket) | {"Socket": socket["socketConfig"] | {"ListenStream": socket["listenStreams"]}},
    }


def write_units(folder, units):
    for name, sections in units.items():
        for target in sections["Install"]["WantedBy"]:
            (folder / f"{target}.wants").mkdir(parents=True)
            (folder / f"{target}.wants/{name}").symlink_to(f"../{name}")
        with (folder / name).open("w") as file:
            for section, keys in sections.items():
                file.write(f"[{section}]\n")
                for key, values in keys.items():
                    file.writelines(f"{key}={one}\n" for one in (values if isinstance(values, list) else [values]))


def run_beside(world, units, script):
    write_units(world.home / ".config/systemd/user", units)
    world.root.chmod(0o755)
    command = ["env", f"PATH={package()}/bin:/usr/bin:/bin", "bash", "-c", PRELUDE + script]
    done = subprocess.run([RIG / "user-systemd", world.home, *command], capture_output=True, text=True, check=False)
    assert done.returncode == 0, (
        f"{done.stderr[-3000:]}\n{done.stdout[-1000:]}\n{(world.home / 'systemd.log').read_text()}"
    )


@pytest.mark.parametrize("units", [from_home_manager, from_nixos])
def test_the_life_of_the_unit(world, units):
    run_beside(world, units(world), LIFE)


@pytest.mark.parametrize("units", [from_home_manager, from_nixos])
def test_an_upgrade_with_a_session_open(world, units):
    new = units(world, upgraded())
    write_units(world.home / "new", new)
    folder = Path(new["xmsg.service"]["Service"]["ExecStart"].split()[0]).parents[1]
    run_beside(world, units(world), f"NEW={folder}\n{UPGRADE}")


@pytest.mark.parametrize("units", [from_home_manager, from_nixos])
def test_a_started_session_is_in_the_tmux_server_that_shells_use(world, units):
    run_beside(world, units(world), TMUX)


def test_a_listed_user_gets_the_unit(world):
    run_beside(world, from_nixos(world, 'users = [ "other" "tester" ];'), "until_true unit is-active xmsg.service")


def test_a_user_who_is_not_listed_gets_a_daemon_on_demand(world):
    run_beside(world, from_nixos(world, 'users = [ "other" ];'), NOT_LISTED)
