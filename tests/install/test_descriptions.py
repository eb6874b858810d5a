"""What an install.toml may ask for, on a made-up harness."""

import json

import pytest

from xmsg.cli import setup
from xmsg.install import Description, Installer, descriptions

SWITCH = {"file": "settings.json", "content": {"features": {"plugins": True}}}
BIRD = Description(name="bird", title="Bird", programs=[], folder=".config/bird", pieces={"on": SWITCH})


def installer(home, **env):
    return Installer(BIRD, home.env | env, home.state)


@pytest.mark.parametrize("before", [{"a": 1}, *({"features": {"plugins": it}} for it in (False, True, "no", None))])
def test_a_setting_of_the_harness_s_is_set_and_restored(home, before):
    path = home.write(".config/bird/settings.json", json.dumps(before))
    installer(home).uninstall()
    assert json.loads(path.read_text()) == before
    for _ in range(2):
        installer(home).install(home.command)
    assert json.loads(path.read_text()) == before | SWITCH["content"]
    installer(home).uninstall()
    assert json.loads(path.read_text()) == before


def test_a_setting_that_the_user_has_since_changed_stays(home):
    installer(home).install(home.command)
    path = home.write(".config/bird/settings.json", theirs := '{"features": {"plugins": false}}')
    installer(home).uninstall()
    assert path.read_text() == theirs


def test_a_folder_in_config_follows_xdg(home):
    installer(home, XDG_CONFIG_HOME=str(home / "moved")).install(home.command)
    assert (home / "moved/bird/settings.json").exists()
    installer(home, XDG_CONFIG_HOME=str(home / "moved")).uninstall()
    assert home.snapshot() == {}


def test_a_note_is_printed_when_a_piece_is_added(home, monkeypatch, capsys):
    monkeypatch.setitem(descriptions(), "dsh", descriptions()["dsh"].model_copy(update={"note": "Hello."}))
    monkeypatch.setattr("os.environ", home.env | {"XMSG_STATE_DIR": str(home.state)})
    for is_first in (True, False):
        setup.install(["dsh"])
        assert ("dsh: Hello." in capsys.readouterr().out) is is_first
