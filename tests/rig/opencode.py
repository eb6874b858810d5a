"""Driver for the real opencode terminal UI."""

from __future__ import annotations

from tests.rig.keyed import START_PATIENCE, KeyedSession
from tests.rig.model import Step, call
from tests.rig.world import World, merge_json

TITLE = "Mock title"  # it asks the model for one


def prepare(world: World) -> None:
    """Name the scripted model and make it the default."""
    world.allow_harnesses()
    world.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "models": {name: {"name": name} for name in ("mock-model", "other-model")},
        "options": {"baseURL": f"{world.model.url}/v1", "apiKey": "{env:MOCK_KEY}"},
    }
    settings = {"autoupdate": False, "model": "mock/mock-model", "provider": {"mock": provider}}
    folder = world.home / ".config/opencode"
    merge_json(folder / "opencode.json", settings)
    # Or each start would spend seconds on an npm install, which fails offline.
    merge_json(folder / "package-lock.json", {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}})
    (folder / "node_modules").mkdir(exist_ok=True)


def start(world: World, *args: str) -> Opencode:
    """There is no session before the first prompt, so this gives one."""
    prepare(world)
    session = Opencode(world, ["opencode", "--prompt", "good morning", *args], world.work, None, {})
    session.first_id = session.saw("good morning", START_PATIENCE).headers["x-session-affinity"]
    return session


def shell(command: str) -> Step:
    return call("bash", {"command": command, "description": "Run it"})


class Opencode(KeyedSession):
    def interrupt(self) -> None:
        """It takes Escape twice."""
        self.keys("Escape")
        self.wait_for("again to interrupt")
        self.keys("Escape")

    def resume(self) -> Opencode:
        return Opencode.open(self.world, ["opencode", "--session", self.id], self.id)
