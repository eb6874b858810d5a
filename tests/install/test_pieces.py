"""What each harness is given, and that exactly that is taken back."""

import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from xmsg.install import descriptions

each_harness = pytest.mark.parametrize("harness", descriptions())
TOOLS = ["list", "send", "reply", "replies", "inbox"]
PREFIXES = ["mcp__xmsg__", "mcp__plugin_hm_xmsg__", "mcp__plugin_claude-code-home-manager_xmsg__"]
SETTINGS = ".claude/settings.json"


def load(path):
    return json.loads(path.read_text())


def outcomes(changes):
    return {change.outcome for change in changes.values()}


def test_claude_code_gets_the_server_rules_hooks_and_skill(home):
    home.install("claude")
    server = load(home / ".claude.json")["mcpServers"]["xmsg"]
    assert (server["command"], server["args"]) == ("/opt/tools/bin/xmsg", ["mcp"])
    settings = load(home / SETTINGS)
    assert settings["permissions"] == {"allow": [prefix + tool for prefix in PREFIXES for tool in (*TOOLS, "close")]}
    events = {"SubagentStart", "PostToolUse", "PreToolUse", "SubagentStop", "UserPromptSubmit"}
    assert settings["hooks"].keys() == events
    hooks = [hook for groups in settings["hooks"].values() for group in groups for hook in group["hooks"]]
    assert [hook["command"].count("/opt/tools/bin/xmsg register claude --hook") for hook in hooks] == [1] * 5
    matcher = settings["hooks"]["PreToolUse"][0]["matcher"]
    assert all(re.search(matcher, rule) for rule in settings["permissions"]["allow"])
    assert re.search(matcher, "mcp__xmsg__start")  # it is not approved, but a subagent's call must be told apart
    assert (home / ".claude/skills/xmsg/SKILL.md").read_text().startswith("---\nname: xmsg\n")


def test_codex_gets_visible_tools_and_start_still_asks(home):
    home.install("codex")
    server = tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]["xmsg"]
    assert server["tools"].pop("start").keys() == {"output_token_limit"}
    assert {name: tool["approval_mode"] for name, tool in server["tools"].items()} == dict.fromkeys(TOOLS, "approve")
    assert all(4 * server["tools"][name]["output_token_limit"] > 256 * 1024 for name in TOOLS[1:])
    assert "default_tools_approval_mode" not in server
    assert {"XDG_RUNTIME_DIR", "CODEX_HOME", "XMSG_SOCKET"} <= set(server["env_vars"])
    assert server["omit_tools_from"] == ["deferred", "code_mode"]


def test_dsh_gets_the_packaged_plugin(home):
    home.install("dsh", reply_only=True)
    (row,) = load(home / ".dsh/cordis.patch.yml")[0]["insert"]
    assert row["config"] == {"command": ["/opt/tools/bin/xmsg"], "replyOnly": True}
    assert Path(row["name"]).is_file()


def test_antigravity_hooks_name_their_event_and_register_is_granted(home):
    home.install("antigravity")
    hooks = load(home / ".gemini/config/hooks.json")["xmsg"]
    assert {event: hook["command"] for event, (hook,) in hooks.items()} == {
        event: f"/opt/tools/bin/xmsg register antigravity --hook {event}"
        for event in ("SessionStart", "PreInvocation", "Stop")
    }
    rules = load(home / ".gemini/antigravity-cli/settings.json")["permissions"]["allow"]
    assert rules == [*(f"mcp(xmsg/{tool})" for tool in TOOLS), "command(/opt/tools/bin/xmsg register antigravity)"]


@each_harness
def test_a_second_install_writes_nothing(home, harness):
    assert outcomes(home.install(harness)) == {"added"}
    files = {path: path.stat().st_ino for path in home.path.parent.rglob("*")}
    assert outcomes(home.install(harness)) == {"unchanged"}
    assert {path: path.stat().st_ino for path in home.path.parent.rglob("*")} == files


@each_harness
def test_uninstall_leaves_an_empty_home_empty(home, harness):
    home.install(harness)
    assert outcomes(home.uninstall(harness)) == {"removed"}
    assert home.snapshot() == {}
    assert outcomes(home.uninstall(harness)) == {"unchanged"}
    assert not list(home.state.rglob("*.json"))


@each_harness
def test_a_dry_run_says_the_same_and_changes_nothing(home, harness):
    planned = home.install(harness, dry_run=True)
    assert home.snapshot() == {}
    assert not home.state.exists()
    assert home.install(harness) == planned
    installed = home.snapshot()
    planned = home.uninstall(harness, dry_run=True)
    assert home.snapshot() == installed
    assert home.uninstall(harness) == planned


@each_harness
@pytest.mark.parametrize("receipt", ["kept", "lost", "garbled"])
def test_a_moved_xmsg_replaces_the_old_one(home, harness, receipt):
    home.install(harness, "/old place/it's/xmsg")
    if receipt == "lost":
        shutil.rmtree(home.state)
    elif receipt == "garbled":
        next(home.state.rglob("*.json")).write_text('{"pieces": [')
    home.install(harness)
    assert not any(b"old place" in data for data in home.snapshot().values() if data)
    home.uninstall(harness)
    assert not any(b"xmsg" in data for data in home.snapshot().values() if data)


@each_harness
def test_uninstall_needs_no_receipt(home, harness):
    home.install(harness)
    shutil.rmtree(home.state)
    assert outcomes(home.uninstall(harness)) - {"unchanged"} == {"removed"}  # a switch of the harness's stays
    assert not any(b"xmsg" in data for data in home.snapshot().values() if data)


def test_a_path_is_quoted_for_the_shell_but_not_elsewhere(home):
    path = "/home/zoë o'neil/$bin/xmsg"
    home.install("claude", path)
    assert load(home / ".claude.json")["mcpServers"]["xmsg"]["command"] == path
    assert shlex.split(load(home / SETTINGS)["hooks"]["SubagentStop"][0]["hooks"][0]["command"])[0] == path


def test_the_harness_s_variable_moves_its_files(home):
    home.env["CLAUDE_CONFIG_DIR"] = str(home / "work")
    home.install("claude")
    assert {name for name, data in home.snapshot().items() if data} == {
        "work/.claude.json",
        "work/settings.json",
        "work/skills/xmsg/SKILL.md",
    }


def test_reply_only_lasts_until_it_is_switched_off(home):
    for given, args in [(True, ["mcp", "--reply-only"]), (None, ["mcp", "--reply-only"]), (False, ["mcp"])]:
        home.install("claude", reply_only=given)
        assert load(home / ".claude.json")["mcpServers"]["xmsg"]["args"] == args


def test_a_skipped_piece_is_taken_back_and_then_left_to_its_new_owner(home):
    home.install("claude")
    assert home.install("claude", skip=["server"])["server"].outcome == "removed"
    theirs = home.write(".claude.json", '{"mcpServers": {"xmsg": {"command": "xmsg"}}}')
    home.uninstall("claude")
    assert load(theirs) == {"mcpServers": {"xmsg": {"command": "xmsg"}}}


def test_what_the_user_had_in_the_same_places_comes_back(home):
    home.write(SETTINGS, '{"permissions": {"allow": ["mcp__xmsg__list"]}, "hooks": {"PreToolUse": []}}')
    home.write(".claude.json", '{"mcpServers": {"xmsg": {"command": "my-wrapper", "env": {"A": "1"}}}}')
    before = home.snapshot()
    home.install("claude")
    assert load(home / SETTINGS)["permissions"]["allow"].count("mcp__xmsg__list") == 1
    assert load(home / ".claude.json")["mcpServers"]["xmsg"]["env"] == {"A": "1"}
    home.install("claude", "/newer/xmsg")
    home.uninstall("claude")
    assert home.snapshot() == before


def test_what_the_user_adds_later_survives(home):
    home.install("claude")
    settings, mine = load(home / SETTINGS), {"type": "command", "command": "log && xmsg register claude --hook"}
    settings["permissions"]["allow"].append("Bash(ls)")
    settings["hooks"]["SubagentStop"][0]["hooks"].append(mine)
    settings["hooks"]["SubagentStart"][0]["hooks"][0]["timeout"] = 60
    home.write(SETTINGS, json.dumps(settings))
    home.write(".claude/skills/mine/SKILL.md", "mine")
    home.install("claude")
    assert len(load(home / SETTINGS)["hooks"]["SubagentStart"]) == 1
    home.uninstall("claude")
    assert load(home / SETTINGS) == {
        "permissions": {"allow": ["Bash(ls)"]},
        "hooks": {"SubagentStop": [{"hooks": [mine]}]},
    }
    assert [path.name for path in (home / ".claude/skills").iterdir()] == ["mine"]


def test_an_edited_skill_is_kept(home):
    home.install("codex")
    skill = home.write(".codex/skills/xmsg/SKILL.md", "my own words")
    assert home.install("codex")["skill"].outcome == home.uninstall("codex")["skill"].outcome == "kept"
    assert skill.read_text() == "my own words"


def test_what_an_earlier_release_added_is_replaced(home):
    claude = descriptions()["claude"]
    old = {
        "rules": claude.pieces["rules"].model_copy(update={"content": {"permissions": {"allow": ["mcp__xmsg__old"]}}}),
        "skill": claude.pieces["skill"].model_copy(update={"source": None, "text": "old skill"}),
        "gone": claude.pieces["rules"].model_copy(update={"content": {"xmsg": {"on": True}}}),
    }
    installer = home.installer("claude")
    installer.harness = claude.model_copy(update={"pieces": old})
    installer.install(home.command)
    home.install("claude")
    assert "mcp__xmsg__old" not in load(home / SETTINGS)["permissions"]["allow"]
    assert load(home / SETTINGS).keys() == {"permissions", "hooks"}
    assert (home / ".claude/skills/xmsg/SKILL.md").read_text() == claude.pieces["skill"].template


@pytest.mark.parametrize(("folder", "present"), [(".gemini", False), (".gemini/antigravity-cli", True)])
def test_gemini_cli_s_folder_is_not_taken_for_antigravity(home, folder, present):
    (home / folder).mkdir(parents=True)
    assert descriptions()["antigravity"].is_present(home.env) is present
