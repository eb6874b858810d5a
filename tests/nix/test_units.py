"""The units that each module generates, under a real `systemd --user`."""

import subprocess

import pytest

from tests.nix.driver import RIG, evaluate, package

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


def from_home_manager(world):
    units = evaluate("home", f'programs.xmsg.enable = true; home.homeDirectory = "{world.home}";')["systemd"]["user"]
    return {"xmsg.service": units["services"]["xmsg"], "xmsg.socket": units["sockets"]["xmsg"]}


def from_nixos(_world, users=""):
    units = evaluate("nixos", f"services.xmsg = {{ enable = true; users = [ {users} ]; }};")["systemd"]["user"]
    service, socket = units["services"]["xmsg"], units["sockets"]["xmsg"]

    def common(unit):
        order = {"Description": unit["description"], "Requires": unit["requires"], "After": unit["after"]}
        return {"Unit": order | unit["unitConfig"], "Install": {"WantedBy": unit["wantedBy"]}}

    path = "PATH=" + ":".join(f"{prefix}/bin" for prefix in service["path"])
    return {
        "xmsg.service": common(service) | {"Service": service["serviceConfig"] | {"Environment": path}},
        "xmsg.socket": common(socket) | {"Socket": socket["socketConfig"] | {"ListenStream": socket["listenStreams"]}},
    }


def run_beside(world, units, script):
    folder = world.home / ".config/systemd/user"
    for name, sections in units.items():
        for target in sections["Install"]["WantedBy"]:
            (folder / f"{target}.wants").mkdir(parents=True)
            (folder / f"{target}.wants/{name}").symlink_to(f"../{name}")
        with (folder / name).open("w") as file:
            for section, keys in sections.items():
                file.write(f"[{section}]\n")
                for key, values in keys.items():
                    file.writelines(f"{key}={one}\n" for one in (values if isinstance(values, list) else [values]))
    world.root.chmod(0o755)
    command = ["env", f"PATH={package()}/bin:/usr/bin:/bin", "bash", "-c", PRELUDE + script]
    done = subprocess.run([RIG / "user-systemd", world.home, *command], capture_output=True, text=True, check=False)
    assert done.returncode == 0, (
        f"{done.stderr[-3000:]}\n{done.stdout[-1000:]}\n{(world.home / 'systemd.log').read_text()}"
    )


@pytest.mark.parametrize("units", [from_home_manager, from_nixos])
def test_the_life_of_the_unit(world, units):
    run_beside(world, units(world), LIFE)


def test_a_listed_user_gets_the_unit(world):
    run_beside(world, from_nixos(world, '"other" "tester"'), "until_true unit is-active xmsg.service")


def test_a_user_who_is_not_listed_gets_a_daemon_on_demand(world):
    run_beside(world, from_nixos(world, '"other"'), NOT_LISTED)
