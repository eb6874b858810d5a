"""Driver for the real GitHub Copilot CLI terminal UI, by default in its offline mode."""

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


def start_logged_in(world: World) -> Copilot:
    """With a dummy token, and the scripted model in the place of GitHub. It then speaks the Responses API."""
    prepare(world)
    for name in ("COPILOT_OFFLINE", "COPILOT_PROVIDER_BASE_URL"):
        del world.env[name]
    api = f"{world.model.url}/v1"
    world.env |= {"COPILOT_API_URL": api, "COPILOT_DEBUG_GITHUB_API_URL": api, "COPILOT_GITHUB_TOKEN": "gho_dummy"}
    capabilities = {
        "family": "mock-model",
        "type": "chat",
        "limits": {"max_context_window_tokens": 200_000, "max_prompt_tokens": 128_000, "max_output_tokens": 4096},
        "supports": {"streaming": True, "tool_calls": True},
    }
    model = {"id": "mock-model", "name": "mock-model", "model_picker_enabled": True, "capabilities": capabilities}
    user = {"login": "dummy", "copilot_plan": "individual", "chat_enabled": True, "endpoints": {"api": api}}
    world.model.pages["/v1/copilot_internal/user"] = user
    world.model.pages["/v1/models"] = {"data": [model | {"supported_endpoints": ["/responses"]}]}
    session_id = str(uuid.uuid4())
    return Copilot.open(world, ["copilot", "--session-id", session_id], session_id)


def shell(command: str) -> Step:
    return call("bash", {"command": command, "description": "Run it"})


class Copilot(KeyedSession):
    key_variable = "COPILOT_PROVIDER_API_KEY"

    def interrupt(self) -> None:
        self.keys("C-c")

    def resume(self) -> Copilot:
        return start(self.world, session_id=self.id)
