"""Driver for the real opencode terminal UI."""

from __future__ import annotations

from tests.rig.keyed import START_PATIENCE, KeyedSession
from tests.rig.model import Request, Step, call
from tests.rig.world import World, merge_json

TITLE = "Mock title"  # it asks the model for one
_SESSION_HEADER = "x-session-affinity"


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


def use_version_2(world: World) -> None:
    """Its command is `opencode` too."""
    world.program("opencode", 'exec opencode2 "$@"')
    # Its server has a fixed port. This one is the World's alone, and lies below those that the system hands out.
    port = int(world.model.url.rpartition(":")[2]) - 30_000
    merge_json(world.home / ".config/opencode/service.json", {"port": port})


def start(world: World, *args: str) -> Opencode:
    """There is no session before the first prompt, so this gives one."""
    prepare(world)
    greeting = f"good morning, {world.unique('window')}."
    session = Opencode(world, ["opencode", "--prompt", greeting, *args], world.work, None, {})
    first = session.wait(lambda: world.model.requests(greeting), START_PATIENCE, "the first prompt")[0]
    session.first_id = first.headers[_SESSION_HEADER]
    return session


def shell(command: str) -> Step:
    return call("bash", {"command": command, "description": "Run it"})


def shell_2(command: str, **options: object) -> Step:
    """The same tool in version 2."""
    return call("shell", {"command": command, **options})


class Opencode(KeyedSession):
    def requests(self, text: str = "") -> list[Request]:
        """Not by key: in version 2 one server, with the first window's key, makes the requests of all."""
        return [one for one in self.world.model.requests(text) if one.headers.get(_SESSION_HEADER) == self.id]

    def interrupt(self) -> None:
        """It takes Escape twice."""
        self.keys("Escape")
        self.wait_for("again to interrupt")
        self.keys("Escape")

    def resume(self) -> Opencode:
        return Opencode.open(self.world, ["opencode", "--session", self.id], self.id)
