import re

import pytest

from tests.nix.driver import NixError, evaluate, package

ON = 'services.xmsg.enable = true; users.users = lib.genAttrs [ "ann" "bo" ] (_: { isNormalUser = true; });'
ONE_USER = ON + 'services.xmsg.users = [ "ann" ];'


def test_nothing_is_installed_until_it_is_switched_on():
    config = evaluate("nixos", "")
    assert config["environment"] == {"systemPackages": [], "etc": {}}
    assert config["systemd"]["user"] == {"services": {}, "sockets": {}}


@pytest.mark.parametrize(("users", "condition"), [("", ["!@system"]), ('"ann" "bo"', ["|ann", "|bo"])])
def test_both_units_run_for_the_same_users(users, condition):
    config = evaluate("nixos", f"{ON} services.xmsg.users = [ {users} ];")
    for units in config["systemd"]["user"].values():
        assert units["xmsg"]["unitConfig"] == {"ConditionUser": condition}
    assert config["environment"] == {"systemPackages": [str(package())], "etc": {}}
    assert config["warnings"] == []


def test_a_login_screen_s_user_gets_no_daemon():
    config = evaluate("nixos", ON + "imports = [ { users.users = { gdm-greeter.uid = 60578; sshd.uid = 74; }; } ];")
    for units in config["systemd"]["user"].values():
        assert units["xmsg"]["unitConfig"] == {"ConditionUser": ["!@system", "!gdm-greeter"]}


def test_the_service_finds_notify_send_on_a_system_without_it():
    path = evaluate("nixos", ON)["systemd"]["user"]["services"]["xmsg"]["path"]
    assert path[-1].endswith("-libnotify")


def test_an_unknown_user_gets_a_warning():
    (warning,) = evaluate("nixos", ON + 'services.xmsg.users = [ "anne" ];')["warnings"]
    assert "anne" in warning


@pytest.mark.parametrize(("wanted", "ports"), [("true", [7777]), ("false", [])])
def test_the_firewall_opens_only_when_asked(wanted, ports):
    settings = f'services.xmsg.openFirewall = {wanted}; services.xmsg.settings.federation.listen = "[::]:7777";'
    assert evaluate("nixos", ONE_USER + settings)["networking"]["firewall"]["allowedTCPPorts"] == ports


@pytest.mark.parametrize(
    ("configuration", "message"),
    [
        (ON + "services.xmsg.openFirewall = true;", "Set `services.xmsg.settings.federation.listen`"),
        (
            ONE_USER + 'services.xmsg.openFirewall = true; services.xmsg.settings.federation.listen = "127.0.0.1:1";',
            "that other machines can reach",
        ),
        (ON + 'services.xmsg.settings.federation.listen = "0.0.0.0:7777";', "Set `services.xmsg.users` to one"),
    ],
)
def test_a_wrong_configuration_says_what_to_set(configuration, message):
    with pytest.raises(NixError, match=re.escape(message)):
        evaluate("nixos", configuration)
