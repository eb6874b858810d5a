import json
import re
import tomllib
from pathlib import Path

import psutil
import pytest

from tests.nix.driver import NixError, evaluate, package, switch, upgraded
from xmsg.install import descriptions, formats

ALL = "programs.xmsg.harnesses = lib.genAttrs %s (_: { enable = true; replyOnly = %%s; });" % (  # noqa: UP031
    json.dumps(list(descriptions())).replace(",", "")
)
CLAUDE = "programs.xmsg.harnesses.claude.enable = true;"
CODEX = "programs.xmsg.harnesses.codex.enable = true;"
ANTIGRAVITY = "programs.xmsg.harnesses.antigravity.enable = true;"
MODULES_ON = "programs.claude-code.enable = true; programs.codex.enable = true; programs.antigravity-cli.enable = true;"
MODULES_IN_USE = f"""{MODULES_ON}
  programs.claude-code.settings.mine = 1;
  programs.codex.settings.mine = 1;
  programs.antigravity-cli.settings.mine = 1;
  programs.antigravity-cli.mcpServers.mine.command = "mine";
"""
PLUGIN_SERVERS = ".claude/skills/claude-code-home-manager/.mcp.json"


def without_mine(value):
    return (
        {key: without_mine(part) for key, part in value.items() if key != "mine"} if isinstance(value, dict) else value
    )


def pieces(world):
    """Each file that a harness reads, as data. Where the package's own folder lies is left out."""
    found = {}
    for harness in descriptions().values():
        for piece in harness.pieces.values():
            path = harness.root(world.env, piece) / piece.file
            if piece.plugin and (world.home / PLUGIN_SERVERS).exists():
                assert not path.exists()
                path = world.home / PLUGIN_SERVERS
            if path.exists():
                text = re.sub(r'[^"\s]*xmsg/harnesses/', "PACKAGE/harnesses/", path.read_text())
                found[harness.name, piece.file] = (
                    text if piece.is_whole_file else without_mine(formats.parse(path, text))
                )
    return found


def doctor(world):
    checks = json.loads(world.run(str(package() / "bin/xmsg"), "doctor", "--json", check=False))["checks"]
    return [check for check in checks if not check["ok"]]


@pytest.mark.parametrize(
    ("modules", "reply_only", "links"),
    [("", False, 0), (MODULES_ON, False, 0), (MODULES_IN_USE, False, 4), (MODULES_IN_USE, True, 4), ("", True, 0)],
    ids=["alone", "modules-unused", "modules-in-use", "modules-in-use-reply-only", "alone-reply-only"],
)
def test_the_pieces_equal_the_installer_s_and_go_when_switched_off(new_world, modules, reply_only, links):
    managed, plain = new_world(), new_world()
    plain.run(str(package() / "bin/xmsg"), "install", *descriptions(), *["--reply-only"] * reply_only)
    config = switch(managed, modules + ALL % json.dumps(reply_only))

    assert pieces(managed) == pieces(plain)
    assert len(pieces(plain)) == len({(it.name, p.file) for it in descriptions().values() for p in it.pieces.values()})
    assert sum((descriptions()[name].root(managed.env) / file).is_symlink() for name, file in pieces(plain)) == links
    assert config["home"]["packages"] == [str(package())]
    assert doctor(managed) == []

    switch(managed, modules)
    assert "xmsg" not in str(pieces(managed).values())


def test_the_pieces_option_holds_what_the_installer_adds(world):
    config = evaluate("home", ALL % "false")
    world.run(str(package() / "bin/xmsg"), "install", *descriptions())
    for (name, file), content in pieces(world).items():
        offered = config["programs"]["xmsg"]["harnesses"][name]["pieces"]
        parts = [offered[piece] for piece, it in descriptions()[name].pieces.items() if it.file == file]
        whole = parts[0] if len(parts) == 1 else {key: value for part in parts for key, value in part.items()}
        assert json.loads(re.sub(r'[^"\s]*xmsg/harnesses/', "PACKAGE/harnesses/", json.dumps(whole))) == content


def test_nothing_is_installed_until_it_is_switched_on():
    config = evaluate("home", MODULES_ON)
    assert (config["home"]["packages"], config["home"]["file"]) == ([], {})
    assert config["systemd"]["user"] == {"services": {}, "sockets": {}}
    assert str(package()) not in str(config["home"])


def test_a_writable_codex_config_stays_writable(world):
    path = world.home / ".codex/config.toml"
    path.parent.mkdir()
    path.write_text(mine := '# mine\nmodel = "o"\n')
    switch(world, CODEX + CLAUDE + "programs.codex = { enable = true; settings = null; };")
    assert not path.is_symlink()
    assert tomllib.loads(path.read_text()).keys() == {"model", "mcp_servers"}
    switch(world, CLAUDE)
    assert path.read_text() == mine
    assert (world.home / ".claude/skills/xmsg/SKILL.md").exists()


@pytest.mark.parametrize("priority", ["lib.id", "lib.mkDefault", "lib.mkForce"])
def test_the_user_s_own_rules_and_hooks_stay_at_any_priority(priority):
    config = evaluate(
        "home",
        f"""{CLAUDE} programs.claude-code = {{
          enable = true;
          settings = {priority} {{
            permissions.allow = [ "Read" "mcp__xmsg__list" ];
            hooks.PreToolUse = [ {{ mine = 1; }} ];
          }};
          mcpServers.xmsg = {{ args = [ "mcp" ]; env.A = "1"; }};
        }};""",
    )["programs"]["claude-code"]
    rules, hooks = config["settings"]["permissions"]["allow"], config["settings"]["hooks"]["PreToolUse"]
    assert (rules[0], len(rules), hooks[0], len(hooks)) == ("Read", 19, {"mine": 1}, 2)
    assert config["mcpServers"]["xmsg"].items() >= {"args": ["mcp"], "env": {"A": "1"}, "type": "stdio"}.items()


@pytest.mark.parametrize("option", ["permissions", "settings.permissions"])
def test_antigravity_s_rules_join_whichever_option_the_user_fills(world, option):
    switch(
        world, f'{ANTIGRAVITY} programs.antigravity-cli = {{ enable = true; {option}.allow = [ "command(git)" ]; }};'
    )
    rules = json.loads((world.home / ".gemini/antigravity-cli/settings.json").read_text())["permissions"]["allow"]
    assert rules[:2] == ["command(git)", "mcp(xmsg/list)"]


def test_opencode_s_and_gemini_s_pieces_join_the_settings_that_their_modules_write(world):
    harnesses = 'programs.xmsg.harnesses = lib.genAttrs [ "opencode" "gemini" "antigravity" ] (_: { enable = true; });'
    switch(world, harnesses)
    before = pieces(world)
    modules = """
      programs.opencode = { enable = true; tui.mine = 1; };
      programs.antigravity-cli = { enable = true; useLegacyGeminiConfig = true; settings.mine = 1; };"""
    switch(world, harnesses + modules)
    assert pieces(world) == before
    for file in (".config/opencode/tui.json", ".gemini/settings.json"):
        assert (world.home / file).is_symlink()
        assert json.loads((world.home / file).read_text())["mine"] == 1


def test_without_a_claude_code_package_the_server_needs_no_plugin(world):
    switch(world, CLAUDE + "programs.claude-code = { enable = true; package = null; };")
    assert "xmsg" in json.loads((world.home / ".claude.json").read_text())["mcpServers"]


def test_a_piece_can_move_from_the_installer_to_the_module_and_back(world):
    switch(world, CLAUDE + CODEX + ANTIGRAVITY)
    before = pieces(world)
    switch(world, CLAUDE + CODEX + ANTIGRAVITY + MODULES_IN_USE)
    assert (world.home / ".claude/settings.json").is_symlink()
    assert (world.home / ".codex/config.toml").is_symlink()
    assert pieces(world) == before
    switch(world, CLAUDE + CODEX + ANTIGRAVITY)
    assert pieces(world) == before


@pytest.mark.parametrize("addition", ["# a note\n", '[projects."/work"]\ntrust_level = "trusted"\n'])
def test_a_file_that_holds_more_than_xmsg_wrote_stops_the_switch_and_stays_whole(world, addition):
    switch(world, CODEX)
    path = world.home / ".codex/config.toml"
    path.write_text(text := addition + path.read_text())
    with pytest.raises(NixError, match="clobbered"):
        switch(world, CODEX + MODULES_IN_USE)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("installed", "is_old"),
    [
        ('programs.codex = { enable = true; package = codex "0.146.0"; };', True),
        ('home.packages = [ (codex "0.146.0") ];', True),
        ('programs.codex = { enable = true; package = codex "0.177.3"; };', False),
        ('programs.codex.package = codex "0.146.0";', False),
        ("programs.codex = { enable = true; package = null; };", False),
    ],
)
def test_a_harness_that_is_too_old_gets_a_warning(installed, is_old):
    codex = 'codex = version: pkgs.git // { pname = "codex"; inherit version; };'
    warnings = evaluate("home", f"{CODEX} imports = let {codex} in [ {{ {installed} }} ];")["warnings"]
    needs = f"needs Codex {descriptions()['codex'].min_version} or later, and your configuration installs 0.146.0"
    assert [needs in warning for warning in warnings] == [True] * is_old


@pytest.mark.parametrize(
    ("harness", "name", "module", "is_old"),
    [
        ("opencode", "opencode", "opencode", True),
        ("pi", "pi-coding-agent", "pi-coding-agent", True),
        ("copilot", "github-copilot-cli", "github-copilot-cli", True),
        ("gemini", "gemini-cli", None, True),
        ("gemini", "antigravity-cli", "antigravity-cli", False),  # the module that they share holds the other's package
    ],
)
def test_so_does_any_other(harness, name, module, is_old):
    old = f'pkgs.git // {{ pname = "{name}"; version = "0.1"; }}'
    installed = (
        f"programs.{module} = {{ enable = true; package = {old}; }};" if module else f"home.packages = [ ({old}) ];"
    )
    warnings = evaluate("home", f"programs.xmsg.harnesses.{harness}.enable = true; {installed}")["warnings"]
    assert [f"needs {descriptions()[harness].title}" in warning for warning in warnings] == [True] * is_old


@pytest.mark.settings(autostart=True)
@pytest.mark.parametrize("harness", [CLAUDE, ""])
def test_a_switch_replaces_a_daemon_that_no_service_runs(world, cold_node, harness):
    common = f"{harness} programs.xmsg.enable = true; programs.xmsg.service.enable = false;"
    switch(world, common)
    world.run(str(package() / "bin/xmsg"), "send", "user", "sent before", "--from", "script")
    (new,) = switch(world, f"{common} programs.xmsg.{upgraded()}")["home"]["packages"]
    assert f"{new}/bin/xmsg" in psutil.Process(cold_node.call("status")["pid"]).cmdline()
    assert cold_node.call("inbox")["messages"][0]["text"] == "sent before"


def test_a_moved_folder_reaches_the_installer_and_the_service(world):
    switch(world, CODEX)
    config = switch(world, CODEX + 'home.sessionVariables.CODEX_HOME = "$HOME/my 100% codex";')
    assert (world.home / "my 100% codex/config.toml").exists()
    assert not (world.home / ".codex").exists()
    variables = config["systemd"]["user"]["services"]["xmsg"]["Service"]["Environment"]
    assert f'"CODEX_HOME={world.home}/my 100%% codex"' in variables


def test_a_link_out_of_the_store_is_edited_through(world):
    (dotfile := world.work / "settings.json").write_text("{}")
    link = f'pkgs.runCommand "link" {{ }} "ln -s {dotfile} $out"'
    switch(world, f'{CLAUDE} programs.claude-code.enable = true; home.file.".claude/settings.json".source = {link};')
    assert json.loads(dotfile.read_text()).keys() == {"permissions", "hooks"}


def test_a_file_of_the_user_s_own_can_take_a_piece(world):
    source = 'pkgs.writeText "patch" (builtins.toJSON config.programs.xmsg.harnesses.dsh.pieces.plugin)'
    own = f'home.file.".dsh/cordis.patch.yml".source = {source};'
    switch(world, own + 'programs.xmsg.harnesses.dsh = { enable = true; skip = [ "plugin" ]; };')
    (row,) = json.loads((world.home / ".dsh/cordis.patch.yml").read_text())[0]["insert"]
    assert Path(row["name"]).is_file()


def test_macos_gets_a_launchd_agent_and_its_own_settings_folder():
    config = evaluate("home", CLAUDE + "programs.xmsg.settings.passes = 3;", "aarch64-darwin")
    agent = config["launchd"]["agents"]["xmsg"]
    assert agent["enable"]
    assert agent["config"]["ProgramArguments"] == [config["home"]["packages"][0] + "/bin/xmsg", "serve", "--replace"]
    assert agent["config"]["AbandonProcessGroup"]
    assert agent["config"]["ProcessType"] == "Interactive"
    assert agent["config"]["StandardErrorPath"] == "/home/tester/Library/Logs/xmsg.log"
    assert "Library/Application Support/xmsg/config.toml" in config["home"]["file"]


def test_the_service_can_be_left_out():
    config = evaluate("home", CLAUDE + "programs.xmsg.service.enable = false;")
    assert (config["systemd"]["user"]["services"], config["launchd"]["agents"]) == ({}, {})


@pytest.mark.parametrize(
    ("configuration", "message"),
    [
        ("programs.xmsg.harnesses.cursor.enable = true;", "`programs.xmsg.harnesses.cursor' does not exist"),
        (CLAUDE + 'programs.xmsg.harnesses.claude.skip = [ "hook" ];', "programs.xmsg.harnesses.claude.skip"),
        (CLAUDE + "programs.xmsg.enable = false;", "Remove `programs.xmsg.enable = false`"),
        (CODEX + 'home.sessionVariables.CODEX_HOME = "$(pwd)";', "Set it to an absolute path"),
        (CODEX + 'home.file.".codex/config.toml".source = pkgs.git;', 'Add "server" to'),
        (CODEX + MODULES_ON + 'home.file.".codex/config.toml".source = pkgs.git;', 'Add "server" to'),
        (CLAUDE + 'home.file.".claude/skills".source = pkgs.git;', 'Add "skill" to'),
    ],
)
def test_a_wrong_configuration_says_what_to_set(configuration, message):
    with pytest.raises(NixError, match=re.escape(message)):
        evaluate("home", configuration)
