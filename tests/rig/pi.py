"""Driver for the real pi terminal UI."""

from __future__ import annotations

import uuid

from tests.rig.keyed import KeyedSession
from tests.rig.model import Step, call
from tests.rig.world import World, merge_json


def prepare(world: World) -> None:
    """Name the scripted model and make it the default."""
    world.allow_harnesses()
    world.env["PI_OFFLINE"] = "1"
    models = [{"id": name, "contextWindow": 2_000_000} for name in ("mock-model", "other-model")]
    provider = {
        "baseUrl": f"{world.model.url}/v1",
        "api": "openai-completions",
        "apiKey": "$MOCK_KEY",
        "models": models,
    }
    merge_json(world.home / ".pi/agent/models.json", {"providers": {"mock": provider}})
    merge_json(world.home / ".pi/agent/settings.json", {"defaultProvider": "mock", "defaultModel": "mock-model"})


def start(world: World, *args: str, session_id: str = "") -> Pi:
    prepare(world)
    session_id = session_id or str(uuid.uuid4())
    return Pi.open(world, ["pi", "--session-id", session_id, *args], session_id)


def shell(command: str) -> Step:
    return call("bash", {"command": command})


class Pi(KeyedSession):
    def resume(self) -> Pi:
        return start(self.world, session_id=self.id)
