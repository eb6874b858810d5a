"""GitHub Copilot CLI. Its way in is `plugin.mjs`, on the plugin protocol."""
