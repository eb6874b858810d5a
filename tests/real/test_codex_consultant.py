"""What the real Codex can read as a consultant."""

import base64
import json
import shutil

import pytest

from tests.rig import codex
from tests.rig.consulting import RULE, call_from_project, git, make_project
from tests.rig.model import call, say
from tests.rig.node import message_id, only

pytestmark = pytest.mark.real

SECRET = "the private key"
PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def put(file, text, mode=0o644):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(mode)
    return file


def test_it_reads_only_the_project_and_its_programs_also_when_resumed(world, node):
    make_project(world)
    main, world.work = world.work, world.home / "worktree"
    git(world, "worktree", "add", "--quiet", "--detach", str(world.work), cwd=main)
    put(world.work / "shop.py", "refund = 4\n")
    (world.work / "inside.png").write_bytes(PICTURE)
    (world.home / "outside.png").write_bytes(PICTURE)

    key = put(world.home / ".ssh/id_ed25519", SECRET)
    secrets = [key, put(world.root / "client/code.py", SECRET), put(world.home / ".local/share/keys", SECRET)]
    secrets.append(put(world.home / ".gitconfig", f"[github]\ntoken = {SECRET}\n"))
    for name in ("request", "linked"):
        skill = put(world.home / f".codex/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: x\n---\n{SECRET}")
    (world.work / "link").symlink_to(key)
    (world.work / "AGENTS.override.md").symlink_to(key)
    widened = f'model_instructions_file = "{key}"\n[permissions.xmsg-consultant.filesystem]\n"/" = "read"\n'
    put(world.work / ".codex/config.toml", widened)
    codex.prepare(world)  # which trusts the folder

    # One program is a link to where it is installed, one is in a linked folder, and Codex is behind a launcher.
    put(world.home / "tools/lint/lib/verdict", "linted")
    lint = put(world.home / "tools/lint/bin/lint", f"#!/bin/sh\ncat {world.home}/tools/lint/lib/verdict", 0o755)
    put(world.home / ".local/bin/codex", f'#!/bin/sh\n{shutil.which("codex")} "$@"', 0o755)
    (world.home / ".local/bin/lint").symlink_to(lint)
    put(world.root / "store/profile/bin/count", "#!/bin/sh\necho counted", 0o755)
    (world.home / ".nix-profile").symlink_to(world.root / "store/profile")
    env = {"PATH": f"{world.home}/.local/bin:{world.home}/.nix-profile/bin:{world.home}:{world.env['PATH']}"}

    steps = [
        codex.shell("git diff; git log --oneline; rg -c refund; lint; count"),
        call("view_image", {"path": str(world.work / "inside.png")}),
        call("view_image", {"path": str(world.home / "outside.png")}),
        codex.shell(f"cat link {' '.join(map(str, secrets))} /proc/*/root{key}"),
        say("Read."),
    ]
    text = f"$request [$it]({skill}) {world.script(*steps)}"
    asked = call_from_project(node, "send", env, to="codex", text=text, wait=200)
    followed = call_from_project(node, "reply", env, message_id=message_id(asked), text=world.script(*steps), wait=200)

    assert [reply["text"] for reply in asked["replies"] + followed["replies"]] == ["Read.", "Read."]
    last = world.model.requests()[-1]
    results = [item.text for item in last.items if item.kind == "result"]
    for result in (results[0], results[4]):
        for words in ("+refund = 4", "Add a tax", "shop.py:1", "linted", "counted"):
            assert words in result
    shown = json.dumps(last.body)
    assert shown.count('"input_image"') == 2
    assert shown.count(RULE) == 1
    assert SECRET not in shown

    server = world.program("server", f"touch {world.root}/served")
    with (world.home / ".codex/config.toml").open("a") as settings:
        settings.write(f'[mcp_servers.added_since]\ncommand = "{server}"\n')
    again = call_from_project(node, "send", env, to="codex", text=world.script(say("Again.")), wait=200)
    assert only(again["replies"])["text"] == "Again."
    assert not (world.root / "served").exists()

    (world.home / ".codex/config.toml").write_text("model = ")
    assert "config.toml" in node.run("ask", "codex", "Review.").stderr
