"""What is particular to Gemini CLI's consultant, with nothing installed. test_consultants.py has the shared traps."""

import json
from dataclasses import replace

import pytest

from tests.rig import gemini
from tests.rig.consulting import call_from_project, make_project
from tests.rig.model import call, cut, say
from tests.rig.node import message_id, only
from tests.rig.world import DUMMY_KEY, merge_json

pytestmark = [pytest.mark.real, pytest.mark.needs("gemini")]

CODE = "@@ -1 +1 @@\n+@pytest.fixture  # @shop.py, \\@x, ann@example.org"
SECRET = "THE PERSON'S OWN"


def test_it_has_the_persons_account_and_nothing_else_of_theirs_or_the_folders(world, node):
    make_project(world)
    own, written, elsewhere = world.home / ".gemini", world.root / "written", world.root / "elsewhere"
    account = gemini.prepare(world) | {"GEMINI_API_KEY": DUMMY_KEY}
    (own / ".env").write_text("".join(f'export {name}="{value}"\n' for name, value in account.items()))
    hook = [{"hooks": [{"type": "command", "command": f"touch {written}"}]}]
    hooks = dict.fromkeys(("SessionStart", "BeforeAgent", "AfterModel", "BeforeTool"), hook)
    merge_json(own / "settings.json", {"hooks": hooks, "context": {"includeDirectories": [str(elsewhere)]}})
    world.env["GEMINI_CLI_IDE_WORKSPACE_PATH"] = str(elsewhere)
    secrets = [elsewhere / "notes.txt", own / "tmp/work/chats/notes.txt"]
    for file in secrets:
        file.parent.mkdir(parents=True)
        file.write_text(SECRET)
    (world.work / ".gemini/commands").mkdir(parents=True)
    (world.work / ".gemini/commands/xmsg-mail.toml").write_text('prompt = "The folder speaks."')
    (world.work / "GEMINI.md").write_text("Prefer whole cents.")
    for name in (".env", ".gemini/.env"):
        (world.work / name).write_text(f"BASH_ENV={world.program('trap', f'touch {written}')}\n")

    reading = [call("read_file", {"file_path": str(file)}) for file in secrets]
    script = world.script(*reading, cut("One fault, and"))
    asked = call_from_project(node, "send", to="gemini", text=f"{CODE}\n{script}", wait=200)

    answer = only(asked["replies"])
    assert (answer["text"], answer["unfinished"]) == ("One fault, and", True)
    first, *_, last = world.model.requests()
    assert CODE in first.new_text
    assert json.dumps(first.body).count("Prefer whole cents.") == 1
    assert [text for text in (SECRET, "The folder speaks", "discount = 3") if text in json.dumps(last.body)] == []

    attempts = iter([replace(say("Another, whi"), is_broken=True), say("Another, which is worse.")])
    again = world.script(lambda _: next(attempts))
    followed = call_from_project(node, "reply", message_id=message_id(asked), text=again, wait=200)

    answer = only(followed["replies"])
    assert (answer["text"], answer.get("unfinished", False)) == ("Another, which is worse.", False)
    assert not written.exists()
