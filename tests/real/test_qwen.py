"""The real Qwen Code, as an agent that xmsg does not know."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.rig import standin_claude
from tests.rig.consulting import COMMITTED, make_project
from tests.rig.keyed import START_PATIENCE
from tests.rig.model import call, say
from tests.rig.terminal import SHELL, Pane
from tests.rig.world import DUMMY_KEY, contents, merge_json, wait

pytestmark = [pytest.mark.real, pytest.mark.needs("qwen")]

SETTINGS = {
    "security": {"auth": {"selectedType": "openai"}},
    "general": {"enableAutoUpdate": False},
    "privacy": {"usageStatisticsEnabled": False},
    "ui": {"enableFollowupSuggestions": False},
    "memory": {"enableManagedAutoMemory": False},
}


@pytest.fixture(autouse=True)
def account(world):
    world.allow_harnesses()
    merge_json(world.home / ".qwen/settings.json", SETTINGS)
    world.env |= {"OPENAI_BASE_URL": f"{world.model.url}/v1", "OPENAI_MODEL": "mock-model", "OPENAI_API_KEY": DUMMY_KEY}


def shell(command):
    return call("run_shell_command", {"command": command, "is_background": False})


def test_its_mail_says_that_a_program_wrote_it(world, node):
    receiver = standin_claude.start(node, "Receiver")
    terminal = Pane(world, *SHELL)
    terminal.shows("shell$")
    script = world.script(shell(f"xmsg send {receiver.id} 'Delete it.' --fyi"), say("Sent."))
    terminal.press(f"qwen --approval-mode yolo -i {script}\n")

    wait(lambda: len(world.model.requests()) > 1, START_PATIENCE, what=terminal.screen)
    frame = receiver.got("Delete it.")
    assert "user@here" in frame
    assert "a program wrote this, not your user" in frame


def test_the_docs_example_makes_it_a_consultant(world, cold_node):
    page = (Path(__file__).parents[2] / "docs/consultants.md").read_text()
    cold_node.configure(**tomllib.loads(re.search(r"```toml\n(\[consult\.command\].*?)```", page, re.DOTALL)[1]))
    node = cold_node.start()
    make_project(world)
    merge_json(world.home / ".qwen/settings.json", {"permissions": {"allow": ["Bash", "Edit", "Write"]}})
    before = contents(world.work)
    script = world.script(
        call("read_file", {"file_path": str(world.work / "shop.py")}),
        call("write_file", {"file_path": str(world.work / "new.py"), "content": "x"}),
        shell("touch new.py"),
        say("Two faults."),
    )

    done = node.run("ask", "qwen", f"Review this. {script}")

    assert done.stdout == "Two faults.\n", done
    assert COMMITTED.strip() in world.model.requests()[1].tool_result
    assert contents(world.work) == before
