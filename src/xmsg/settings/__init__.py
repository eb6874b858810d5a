"""config.toml: what it may say, and how it is read."""

from xmsg.settings.model import Settings
from xmsg.settings.reading import load

__all__ = ["Settings", "load"]
