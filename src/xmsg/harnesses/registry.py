"""The registry of adapters. Adding a harness takes a folder here and a line below."""

from importlib import import_module

from xmsg.bus.ports import AdapterFactory

# Where two adapters claim a caller equally, the earlier one is believed.
_ADAPTERS = (
    "claude.adapter:ClaudeAdapter",
    "codex.adapter:CodexAdapter",
    "plugin.adapter:PluginAdapter",
    "antigravity.adapter:AntigravityAdapter",
    "terminal.adapter:TerminalAdapter",
)


def factories() -> list[AdapterFactory]:
    places = (entry.split(":") for entry in _ADAPTERS)
    return [getattr(import_module(f"{__package__}.{module}"), name) for module, name in places]
