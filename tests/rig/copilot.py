"""Driver for the real GitHub Copilot CLI terminal UI, in its offline mode."""

from __future__ import annotations

import json
import uuid

from tests.rig.keyed import KeyedSession
from tests.rig.model import Step, call
from tests.rig.world import World

UNPACKED = "/tmp/copilot-unpacked"  # in the sandbox's own /tmp. Each World would unpack 235 MB anew


def prepare(world: World) -> None:
    """Name the scripted model, and answer the trust dialog."""
    world.allow_harnesses()
    world.env |= {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{world.model.url}/v1",
        "COPILOT_PROVIDER_MAX_PROMPT_TOKENS": "2000000",
        "COPILOT_MODEL": "mock-model",
        "COPILOT_CACHE_HOME": UNPACKED,
    }
    if not (path := world.home / ".copilot/config.json").exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"trustedFolders": [str(world.work)]}))


def start(world: World, *args: str, session_id: str = "") -> Copilot:
    """Its extensions may still be loading."""
    prepare(world)
    session_id = session_id or str(uuid.uuid4())
    return Copilot.open(world, ["copilot", "--session-id", session_id, *args], session_id)


def shell(command: str) -> Step:
    return call("bash", {"command": command, "description": "Run it"})


class Copilot(KeyedSession):
    key_variable = "COPILOT_PROVIDER_API_KEY"

    def interrupt(self) -> None:
        self.keys("C-c")

    def resume(self) -> Copilot:
        return start(self.world, session_id=self.id)
