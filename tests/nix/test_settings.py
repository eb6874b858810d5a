"""The typed `settings` option, held to the settings that the daemon reads."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel

from tests.nix.driver import PROJECT, NixError, evaluate
from xmsg import settings
from xmsg.settings.federation import Permission

ON = "programs.xmsg.enable = true;"


def test_every_setting_has_an_option():
    def keys(model):
        tables = {name: it.default for name, it in model.model_fields.items() if isinstance(it.default, BaseModel)}
        return dict.fromkeys(model.model_fields) | {name: keys(type(table)) for name, table in tables.items()}

    assert evaluate("home", ON)["programs"]["xmsg"]["settings"] == keys(settings.Settings)


def test_only_what_is_set_is_written_and_the_user_s_settings_beat_the_machine_s(monkeypatch):
    machine = evaluate("nixos", "services.xmsg = { enable = true; settings = { passes = 3; start.limit = 1; }; };")
    chosen = '{ passes = 20; reply_ttl = "2h"; receive.codex = false; start.command.claude = [ "c" "-x" ]; }'
    user = evaluate("home", f"{ON} programs.xmsg.settings = {chosen};")
    system_file = machine["environment"]["etc"]["xmsg/config.toml"]["source"]
    assert tomllib.loads(Path(system_file).read_text()) == {"passes": 3, "start": {"limit": 1}}

    monkeypatch.setenv("XMSG_SYSTEM_CONFIG", system_file)
    monkeypatch.setenv("XMSG_CONFIG", user["home"]["file"][".config/xmsg/config.toml"]["source"])
    loaded = settings.load({"node": "here"})
    assert (loaded.passes, loaded.reply_ttl, loaded.receives("codex")) == (20, 7200, False)
    assert (loaded.start.limit, loaded.start.command_for("claude")) == (1, ("c", "-x"))


def test_federation_is_written_as_the_daemon_reads_it(cold_node):
    cold_node.configure(federation={"listen": "127.0.0.1:7777"})
    card = cold_node.run("peer", "card").stdout.strip()
    peers = f'{{ card = {json.dumps(card)}; allow = [ "reply" ]; }} {{ via = "ssh desk"; name = "desk"; own = true; }}'
    chosen = f'{{ key_file = "/run/secrets/key"; peers = [ {peers} ]; }}'
    config = evaluate("home", f"{ON} programs.xmsg.settings.federation = {chosen};")
    written = tomllib.loads(Path(config["home"]["file"][".config/xmsg/config.toml"]["source"]).read_text())
    peer, desk = settings.Settings.model_validate(written).federation.peers
    assert (peer.own, set(peer.allow)) == (False, {"reply"})
    assert (desk.via, desk.name, desk.own) == ("ssh desk", "desk", True)


def test_every_permission_of_a_peer_can_be_given():
    allow = " ".join(f'"{permission}"' for permission in Permission)
    peers = f'[ {{ via = "ssh desk"; name = "desk"; allow = [ {allow} ]; }} ]'
    config = evaluate("home", f"{ON} programs.xmsg.settings.federation.peers = {peers};")
    assert config["programs"]["xmsg"]["settings"]["federation"]["peers"][0]["allow"] == list(Permission)


def test_nats_with_a_package_that_lacks_it_fails_the_evaluation():
    package = f"programs.xmsg.package = pkgs.callPackage {PROJECT}/nix/package.nix {{ withNats = false; }};"
    with pytest.raises(NixError, match="has no NATS"):
        evaluate("home", f'{ON} {package} programs.xmsg.settings.federation.nats = "nats://host";')


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("pases = 3", "`programs.xmsg.settings.pases' does not exist"),
        ("passes = -1", "programs.xmsg.settings.passes"),
        ('reply_ttl = "a week"', "programs.xmsg.settings.reply_ttl"),
        ('federation.listen = "7777"', "programs.xmsg.settings.federation.listen"),
        ("federation.key_file = /etc/hostname", "programs.xmsg.settings.federation.key_file"),
        ('federation.key_file = "${pkgs.writeText "key" "secret"}"', "is in the Nix store"),
        ('federation.nats_secret_file = "${pkgs.writeText "key" "secret"}"', "is in the Nix store"),
        ('federation.nats = "nats://me:secret@host"', "holds a password"),
        ('federation.peers = [ { via = "ssh desk"; } ]', "a `via` and a `name`"),
    ],
)
def test_a_wrong_setting_or_a_secret_fails_the_evaluation(setting, message):
    with pytest.raises(NixError, match=re.escape(message)):
        evaluate("home", f"{ON} programs.xmsg.settings.{setting};")
