"""Driver for the real Gemini CLI terminal UI, with a dummy API key."""

from __future__ import annotations

import uuid

from tests.rig.keyed import START_PATIENCE, KeyedSession
from tests.rig.model import Json, Step, call
from tests.rig.world import World, alive, merge_json

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "model": {"name": "mock-model"},
}


def prepare(world: World) -> dict[str, str]:
    """Answer the sign-in and trust dialogs. Returns the variables that lead it to the scripted model."""
    world.allow_harnesses()
    merge_json(world.home / ".gemini/settings.json", SETTINGS)
    merge_json(world.home / ".gemini/trustedFolders.json", {str(world.work): "TRUST_FOLDER"})
    return {"GOOGLE_GEMINI_BASE_URL": world.model.url}


def start(world: World, *wrapper: str, resume: str = "") -> Gemini:
    """Start `WRAPPER gemini` and wait for its prompt."""
    conversation = resume or str(uuid.uuid4())
    argv = [*wrapper, "gemini", "--resume" if resume else "--session-id", conversation]
    session = Gemini(world, argv, world.work, None, prepare(world))
    session.first_id, session.wrapper = conversation, wrapper

    def is_ready() -> bool:
        if "Type your message" in (screen := session.screen()) or not alive(session.pid):
            return True
        if "mock-model" in screen:  # when starved, it takes the terminal's late reports for typing
            session.keys("C-u")
        return False

    session.wait(is_ready, START_PATIENCE)
    assert alive(session.pid), world.tmux("capture-pane", "-p", "-S", "-", "-t", f"={session.pane}:").strip()
    return session


def add_hook(world: World) -> None:
    """Give the person an AfterAgent hook of their own, which does nothing until block_once()."""
    block = """echo '{"decision": "deny", "reason": "Run the linter."}'"""
    hook = world.program("lint", f"cat >/dev/null; rm {world.root}/unlinted 2>/dev/null && {block}; exit 0")
    hooks = {"AfterAgent": [{"hooks": [{"type": "command", "command": str(hook)}]}]}
    merge_json(world.home / ".gemini/settings.json", {"hooks": hooks})


def block_once(world: World) -> None:
    (world.root / "unlinted").touch()


def shell(command: str) -> Step:
    return call("run_shell_command", {"command": command})


def tool(name: str, arguments: Json) -> Step:
    return call(f"mcp_xmsg_{name}", arguments)


class Gemini(KeyedSession):
    key_variable = "GEMINI_API_KEY"
    wrapper: tuple[str, ...]

    def resume(self) -> Gemini:
        return start(self.world, *self.wrapper, resume=self.id)
